import itertools
import threading

import numpy as np
import pytest

from terraburn.core import Cancelled, burn, burn_features, zonal_statistics

from helpers import TILED, box, raster, snapshot, sweep, vector

SHORE = {"statistic": "median", "sample": "shoreline", "regions": "regions.gpkg", "tile_size": 16}
JOBS = {
    "tif": lambda **more: burn("dem.tif", "mask.tif", "out.tif", **SHORE, **more),
    "vrt": lambda **more: burn("dem.tif", "mask.tif", "out.vrt", **SHORE, **more),
    "cog": lambda **more: burn_features("dem.tif", "zones.gpkg", "out.cog.tif", **SHORE, **more),
    "zonal": lambda **more: zonal_statistics(
        "dem.tif", "mask.tif", zones="zones.gpkg", statistics="median", output="out.xlsx", tile_size=16, **more
    ),
}


@pytest.fixture(params=JOBS)
def job(request):
    raster("dem.tif", np.random.default_rng(0).random((48, 48)), nodata=-1, options=TILED)
    raster("mask.tif", np.eye(48), "u1")
    vector("zones.gpkg", [box(3, 3, 40, 20)])
    return JOBS[request.param]


def test_progress_rises_to_the_end_on_the_callers_thread(job):
    calls = []
    job(progress=lambda fraction, phase: calls.append((fraction, phase, threading.current_thread())))
    fractions, phases, threads = zip(*calls)
    assert list(fractions) == sorted(fractions)
    assert (fractions[0], fractions[-1], set(threads)) == (0, 1, {threading.current_thread()})
    assert len(set(phases)) >= 5


@pytest.mark.parametrize("nth", [0, sweep(1)])
def test_cancelling_in_any_phase_keeps_the_earlier_output_and_leaves_nothing(job, nth):
    """At the `nth` report of each phase."""
    phases = []
    job(progress=lambda _, phase: phases.append(phase))
    before, threads = snapshot(), threading.active_count()
    for stop_in in dict.fromkeys(phases):
        if phases.count(stop_in) > nth:
            seen = itertools.count()
            with pytest.raises(Cancelled):
                job(progress=lambda _, phase, at=(stop_in, nth), seen=seen: phase != at[0] or next(seen) < at[1])
            assert (snapshot(), threading.active_count()) == (before, threads), stop_in
