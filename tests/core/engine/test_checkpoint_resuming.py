"""A run that is stopped and started again gives what an unbroken run gives, to the bit."""

import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import interruptions
import numpy as np
import pytest
from interruptions import JOBS, cancel

from terraburn.core import Cancelled, burn_features
from terraburn.core.engine import merging, quantiles
from terraburn.core.features import source
from terraburn.core.rasters.gdal_file import GdalRaster

from helpers import read, snapshot, sweep


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    interruptions.write_inputs()


@pytest.fixture
def scheduler(request):
    return request.getfixturevalue("cluster").address if request.param == "cluster" else None


@pytest.fixture
def reads(monkeypatch):
    found, real = [], GdalRaster.read
    monkeypatch.setattr(GdalRaster, "read", lambda self, *more: found.append(self.name) or real(self, *more))
    return found


def everywhere(names, quick_on_cluster):
    """Each job on threads and on a cluster. One that is quick on the cluster is a sweep on threads."""
    quick = {(name, "cluster" if name in quick_on_cluster else "threads") for name in names}
    pairs = [(name, place) for name in names for place in ("threads", "cluster")]
    cases = [pair if pair in quick else sweep(*pair) for pair in pairs]
    return pytest.mark.parametrize(("name", "scheduler"), cases, indirect=["scheduler"])


@everywhere(JOBS, ["overlay", "depressions on Dask", "flow on Dask", "zonal on Dask"])
def test_cancelled_again_and_again(name, scheduler, monkeypatch, caplog):
    monkeypatch.setattr(merging, "BULK_PARTS", 3)
    monkeypatch.setattr("terraburn.core.engine.dask.cluster.BULK_BATCHES", 3)
    job, random = JOBS[name], np.random.default_rng(len(name))
    expected, before = job(scheduler=scheduler), snapshot()
    for at in np.sort(random.uniform(0.02, 1, 2 if scheduler else 4)):
        cancel(job, at, checkpoint="kept", scheduler=scheduler, threads=random.integers(1, 4))
    assert {path: data for path, data in snapshot().items() if not path.startswith("kept")} == before
    assert job(checkpoint="kept", scheduler=scheduler) == expected
    assert not os.listdir("kept")
    assert "afresh" not in caplog.text


@pytest.fixture(scope="module")
def exit_codes(child_environment):
    """`interruptions.run_again_and_again`, in a process that can be forked."""

    def ask(*arguments):
        print(json.dumps([os.getcwd(), *arguments]), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, interruptions.__file__], env=child_environment, **pipes) as process:
        yield ask


@everywhere(["GeoTIFF", "overlay", "rivers", "depressions", "flow", "zonal"], ["GeoTIFF"])
def test_killed_again_and_again(name, scheduler, exit_codes):
    random = np.random.default_rng(len(name))
    moments = [(at, random.uniform(0, 0.003)) for at in np.sort(random.uniform(0.05, 0.8, 4))]
    *killed, last = exit_codes(name, scheduler, [*moments, (2, 0)])
    assert killed.count(-signal.SIGKILL) >= 3
    assert last == 0
    assert "afresh" not in Path("warnings.txt").read_text()
    assert not os.listdir("kept")
    assert not list(Path().glob(".terraburn-*"))
    assert pickle.loads(Path("result").read_bytes()) == JOBS[name](scheduler=scheduler)


@pytest.mark.parametrize("name", [name for name in JOBS if "Dask" not in name])
def test_finished_tiles_are_not_read_again(name, reads):
    cancel(JOBS[name], 1, checkpoint="kept")
    assert reads
    reads.clear()
    JOBS[name](checkpoint="kept")
    assert not reads


@pytest.mark.parametrize(("name", "phase"), [("GeoTIFF", "Burning"), ("zonal", "Summarising")])
def test_a_pass_goes_on_in_its_middle(name, phase, reads):
    options = {"statistics": "sum"} if name == "zonal" else {"statistic": "min", "sample": "interior"}
    starts = {}

    def progress(_, current):
        starts.setdefault(current, len(reads))
        return current != phase or len(reads) < starts[phase] + 10

    JOBS[name](**options)
    unbroken = len(reads)
    reads.clear()
    with pytest.raises(Cancelled):
        JOBS[name](checkpoint="kept", progress=progress, threads=1, **options)
    JOBS[name](checkpoint="kept", **options)
    under_way = 2 * (1 + 2)  # Two rasters for each of a thread's tile and the spare ones.
    assert unbroken <= len(reads) <= unbroken + under_way


def test_many_scans_of_a_median_go_on_in_any_of_them(monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_BINS", 64)
    expected = JOBS["zonal"](statistics="median")
    for at in (0.3, 0.6, 0.8, 0.9, 0.97):
        cancel(JOBS["zonal"], at, checkpoint="kept", statistics="median")
    assert len(list(Path("kept").glob("*/*.result"))) > 2
    assert JOBS["zonal"](checkpoint="kept", statistics="median") == expected


def test_features_in_several_batches_go_on(monkeypatch, caplog):
    def job(**more):
        summary = burn_features("dem.tif", "zones.gpkg", "out.tif", bank_width=3, tile_size=16, **more)
        return summary.cut_m3, summary.region_count, read("out.tif").tobytes()

    expected = job()
    monkeypatch.setattr(source, "USUAL_LIMIT", source.BatchLimit(3, 2**20))
    caplog.set_level("INFO", "terraburn")
    cancel(job, 0.7, checkpoint="kept")
    assert job(checkpoint="kept") == expected
    assert "Going on from" in caplog.text


def test_a_cluster_goes_on_with_more_workers_and_merges_as_before(cluster, caplog):
    options = {"scheduler": cluster.address, "statistics": ["sum", "std"], "tile_size": 7}  # Batches of 2, and then 1.
    expected = JOBS["zonal"](**options)
    cancel(JOBS["zonal"], 0.6, checkpoint="kept", **options)
    caplog.set_level("INFO", "terraburn")
    with cluster.extra_worker():
        assert JOBS["zonal"](checkpoint="kept", **options) == expected
    assert "Going on from" in caplog.text


def test_on_a_cluster_the_tiles_do_not_pass_through_the_client(cluster):
    cancel(JOBS["polygons"], 1, checkpoint="kept", scheduler=cluster.address)
    assert len(list(Path("kept").glob("*/tiles/*"))) > 5


@pytest.mark.parametrize("name", ["GeoTIFF", "polygons", "rivers", "zonal"])
def test_a_run_goes_on_on_a_thread_that_has_looked_up_no_crs(name, reads):
    cancel(JOBS[name], 1, checkpoint="kept")
    reads.clear()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(JOBS[name], checkpoint="kept").result()
    assert not reads
