import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from terraburn.core import Cancelled, TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.engine.dask import cluster as cluster_module
from terraburn.core.feedback import Feedback
from terraburn.core.statistics import STATISTICS

import oracles
from helpers import combinations, raster, read, rows, snapshot, sweep, vector

SHORE = {"statistic": "percentile", "sample": "shoreline", "regions": True, "tile_size": 8}


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    random, shape = np.random.default_rng(0), (26, 30)
    raster("dem.tif", random.normal(100, 10, shape), nodata=-1)
    raster("mask.tif", oracles.random_mask(random, shape, 6), "u1")
    vector("zones.gpkg", [oracles.random_polygon(random, shape) for _ in range(8)])


def burn_mask(output="out.vrt", **more):
    summary = burn("dem.tif", "mask.tif", output, **SHORE, **more)
    return read(output).tobytes(), summary.burned_cells, summary.regions.to_pandas()


def burn_polygons(**more):
    summary = burn_features("dem.tif", "zones.gpkg", "out.tif", **SHORE, **more)
    return read("out.tif").tobytes(), summary.burned_cells, summary.regions.to_pandas()


def burn_on_the_ground(**more):
    dem = raster("polar.tif", read("dem.tif"), nodata=-1, transform=(0, 1000, 0, 0, 0, -1000), crs="EPSG:3413")
    line = vector("line.json", ["LINESTRING (-40 89.8, 40 89.85)"], "EPSG:4326") if not more else "line.json"
    summary = burn_features(dem, line, "out.tif", width=9000, **SHORE, **more)
    return read("out.tif").tobytes(), summary.burned_cells, summary.regions.to_pandas()


def zonal(**more):
    options = {"statistics": list(STATISTICS), "percentiles": 5, "cell_rule": "fraction", "tile_size": 8}
    frame = zonal_statistics("dem.tif", "mask.tif", zones="zones.gpkg", **options, **more).to_pandas()
    return frame[["dem_median", "dem_p5", "dem_variety", "dem_max"]].to_numpy().tobytes(), len(frame), frame


def assert_same(first, second):
    assert first[:2] == second[:2]
    pd.testing.assert_frame_equal(first[2], second[2], rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("job", "given_as"),
    combinations([burn_mask, burn_polygons, burn_on_the_ground, zonal], ["address", "file", "client"]),
)
def test_equals_the_local_result_and_reads_no_pixel_here(job, given_as, cluster, monkeypatch):
    expected = job()
    monkeypatch.setattr(
        "terraburn.core.rasters.gdal_file.GdalRaster.read", lambda *_: pytest.fail("the client read pixels")
    )
    assert_same(job(scheduler=getattr(cluster, given_as)), expected)
    assert cluster.client.status == "running"


@pytest.mark.parametrize(
    ("job", "phase"), [sweep(burn_mask, "Burning"), sweep(burn_polygons, "Measuring"), (zonal, "Summarising")]
)
def test_a_worker_killed_in_mid_run_costs_only_a_retry(job, phase, cluster):
    fractions = set()

    def kill_in_the_middle(fraction, current):
        if current.startswith(phase):
            fractions.add(fraction)
        if len(fractions) == 5:
            victim.kill()

    with cluster.extra_worker() as victim:
        assert_same(job(scheduler=cluster.address, progress=kill_in_the_middle), job())
        assert victim.poll() == -9


def test_through_processing(cluster, processing):
    parameters = {"VALUES": ["dem.tif"], "GROUPERS": ["mask.tif"], "STATISTICS": ["median"], "TILE_SIZE": 16}
    processing.run("terraburn:zonalstatistics", parameters | {"OUTPUT": "./here.csv"})
    processing.run("terraburn:zonalstatistics", parameters | {"OUTPUT": "./there.csv", "SCHEDULER": cluster.address})
    assert rows("there.csv") == rows("here.csv") != []


def test_cancel_and_errors_leave_nothing(cluster):
    before, calls = snapshot(), []
    with pytest.raises(Cancelled):
        burn_mask(
            scheduler=cluster.address, progress=lambda _, phase: calls.append(phase) or calls.count("Burning") < 9
        )
    with pytest.raises(TerraburnError, match="DATA_TYPE"):
        burn_mask(scheduler=cluster.address, method="constant", burn_values=1e300, data_type="float32")
    assert snapshot() == before


def test_the_end_of_a_run_leaves_the_users_client_connected(cluster):
    client = cluster.client
    with cluster_module.cluster_executor(client, [], [], [], Feedback()) as executor:
        held = executor._submit(executor._send(abs), -1)
        last = client.submit(abs, client.submit(abs, held))  # The one between is released, as a merged part is.
        last.result()
    assert client.submit(str, last).result() == "1"


def test_a_run_that_is_over_begins_no_more_tasks(cluster):
    def slowly(folder, item):
        time.sleep(0.5 * bool(item))
        (folder / f"{item}.done").touch()

    with cluster_module.cluster_executor(cluster.client, [], [], [], Feedback()) as executor:
        results = executor.results(partial(slowly, Path.cwd()), range(8), 0)  # All are submitted at once.
        next(results)
    while any(cluster.client.processing().values()):
        time.sleep(0.02)
    assert len(list(Path().glob("*.done"))) < 8


@pytest.mark.parametrize("dying", [0, 1], ids=["scheduler", "last worker"])
def test_a_cluster_that_dies_ends_the_run(dying, bare_cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "IDLE_SECONDS", 0.3)
    monkeypatch.setattr(cluster_module, "CENSUS_SECONDS", 0.1)
    bare_cluster.add_worker()
    options = {"scheduler": bare_cluster.address, "method": "constant", "burn_values": 1, "tile_size": 8}
    before, kill = snapshot(), bare_cluster.processes[dying].kill
    with pytest.raises(TerraburnError, match="cluster"):
        burn("dem.tif", "mask.tif", "out.vrt", progress=lambda _, phase: phase != "Burning" or kill(), **options)
    assert snapshot() == before
