"""Runs that have the same CHECKPOINT at the same time."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import interruptions
import pytest
from interruptions import JOBS, mask_to

from terraburn.core import Cancelled, TerraburnError, burn

from helpers import raster, read, snapshot

REFUSAL = "is in use by another run"


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    interruptions.write_inputs(side=22)


def meanwhile(action, is_due=lambda fraction, _: fraction > 0.6):
    """A progress callback that has another thread do something once, in the middle of the run."""

    def progress(fraction, phase):
        if not progress.outcomes and is_due(fraction, phase):
            with ThreadPoolExecutor(1) as thread:
                progress.outcomes.append(thread.submit(action))

    progress.outcomes = []
    return progress


@pytest.mark.parametrize(("first", "second"), [("GeoTIFF", mask_to("other.tif")), ("zonal", JOBS["zonal"])])
def test_the_same_work_on_another_thread_is_refused(first, second):
    expected = JOBS[first]()
    progress = meanwhile(lambda: second(checkpoint="kept"))
    assert JOBS[first](checkpoint="kept", progress=progress) == expected
    with pytest.raises(TerraburnError, match=REFUSAL):
        progress.outcomes[0].result()
    assert (os.listdir("kept"), os.path.exists("other.tif")) == ([], False)


def test_the_same_work_in_another_process_is_refused(child_environment):
    """It tries twice: in the middle of this run, and after it."""
    code = """
from terraburn.core import TerraburnError, burn
for _ in range(2):
    input()
    try:
        burn("dem.tif", "mask.tif", "other.tif", tile_size=16, checkpoint="kept")
        print("done", flush=True)
    except TerraburnError as error:
        print(error, flush=True)
"""

    def let_it_try():
        print(file=other.stdin, flush=True)
        return other.stdout.readline()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=child_environment, **pipes) as other:
        progress = meanwhile(let_it_try)
        burn("dem.tif", "mask.tif", "out.tif", tile_size=16, checkpoint="kept", progress=progress)
        assert REFUSAL in progress.outcomes[0].result()
        assert let_it_try() == "done\n"
    assert read("other.tif").tobytes() == read("out.tif").tobytes()
    assert os.listdir("kept") == []


def test_the_same_work_is_refused_at_once_after_the_first_has_begun_anew(caplog):
    caplog.set_level("INFO", "terraburn")
    raster("whole.tif", read("dem.tif"), "i2")
    options, phases = {"offset": 0.5, "tile_size": 16, "checkpoint": "kept"}, []
    progress = meanwhile(
        lambda: burn("whole.tif", "mask.tif", "other.tif", progress=lambda _, phase: phases.append(phase), **options),
        is_due=lambda _, phase: phase == "Burning" and "so the output is float32" in caplog.text,
    )
    burn("whole.tif", "mask.tif", "out.tif", progress=progress, **options)
    with pytest.raises(TerraburnError, match=REFUSAL):
        progress.outcomes[0].result()
    assert "Burning" not in phases


@pytest.mark.parametrize("output", ["other.tif", "out.tif"])
def test_other_work_finishes_and_spares_the_run_under_way(output):
    other = mask_to(output, offset=2)
    expected = JOBS["GeoTIFF"](), other()
    progress = meanwhile(lambda: other(checkpoint="kept"))
    assert (JOBS["GeoTIFF"](checkpoint="kept", progress=progress), progress.outcomes[0].result()) == expected
    assert os.listdir("kept") == []


def test_a_refused_run_changes_nothing_of_the_kept_work():
    def progress(fraction, _):
        if fraction > 0.6:
            before = snapshot("kept")
            with pytest.raises(TerraburnError, match=REFUSAL):
                mask_to("other.tif")(checkpoint="kept")
            assert snapshot("kept") == before
            return False

    with pytest.raises(Cancelled):
        JOBS["GeoTIFF"](checkpoint="kept", progress=progress)
    assert len(os.listdir("kept")) == 1
