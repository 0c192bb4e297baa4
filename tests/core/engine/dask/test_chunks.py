"""Rasters on Dask: each chunk is computed once in a pass, kept no longer than needed, and stays on the workers."""

import os
import tempfile
import time
import tracemalloc
import weakref
from pathlib import Path

import dask
import dask.array
import distributed
import geopandas
import numpy as np
import pytest
import shapely
import xarray as xr

from terraburn.core import Cancelled, TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.engine.dask import chunks as chunks_module
from terraburn.core.engine.dask import cluster as cluster_module

from arrays import Counted, columns_of, placed
from helpers import UTM, box, combinations, raster, read, sweep, vector

RANDOM = np.random.default_rng(2)
CUBE = RANDOM.integers(1, 90, (5, 24, 30)).astype("f4")
LABELS = RANDOM.integers(0, 3, (24, 30)).astype("u1")
SUMS = [CUBE[0][label == LABELS].sum() for label in range(3)]


EVERYWHERE = pytest.mark.parametrize("where", ["threads", "cluster"], indirect=True)


def everywhere_with(name, values):
    return pytest.mark.parametrize(("where", name), combinations(["threads", "cluster"], values), indirect=["where"])


@pytest.fixture
def where(request):
    if request.param == "threads":
        return {"threads": 3}
    return {"scheduler": request.getfixturevalue("cluster").address}


def assert_computed(counted, where, times=1):
    assert counted.times == [times] * counted.chunk_count
    assert (os.getpid() in counted.processes) == ("threads" in where)


@everywhere_with("tile_size", [3, 7, None])
def test_unequal_chunks_are_each_computed_once(where, tile_size):
    values = Counted(placed(CUBE)[:, ::-1].transpose("x", "time", "y"), {"x": 11, "time": 2, "y": (5, 9, 10)})
    groupers = Counted(placed(LABELS, "g"), {"x": 8, "y": 12})
    table = zonal_statistics(values.array, groupers.array, tile_size=tile_size, **where)
    assert columns_of(table) == columns_of(zonal_statistics(raster("v.tif", CUBE), raster("g.tif", LABELS)))
    assert_computed(values, where)
    assert_computed(groupers, where)


@EVERYWHERE
def test_an_input_that_is_made_from_another_shares_its_chunks(where):
    values = Counted(placed(CUBE[0]), 10)
    table = zonal_statistics(values.array, [(values.array > 40).rename("high"), values.array], tile_size=4, **where)
    assert table["v_sum"][table["high"] == 1].sum() == CUBE[0][CUBE[0] > 40].sum()
    assert_computed(values, where)


@everywhere_with(
    "derive",
    [
        lambda array: array - array.mean(),
        lambda array: array.chunk({"y": 14, "x": 8}),
        lambda array: array.rolling(x=3, center=True, min_periods=1).max(),
        lambda array: array.cumsum("y"),
    ],
)
def test_what_chunks_have_in_common_is_computed_once(where, derive, monkeypatch):
    monkeypatch.setattr(chunks_module, "SPARE_BYTES", 0)
    values, groupers = Counted(placed(CUBE[0]), 12), placed(LABELS, "g")
    table = zonal_statistics(derive(values.array)[::-1], groupers, tile_size=10, **where)
    expected = derive(placed(CUBE[0]).chunk()).values
    assert table["v_sum"] == pytest.approx([expected[label == LABELS].sum() for label in range(3)], abs=0.01)
    assert_computed(values, where)


@EVERYWHERE
def test_chunks_on_another_grid(where):
    coarse = placed(LABELS[:12, :15], "g")
    groupers = Counted(coarse.assign_coords(x=2 * coarse.x, y=2 * coarse.y), 4)
    table = zonal_statistics(placed(CUBE[0]), groupers.array, align=True, tile_size=5, **where)
    labels = coarse.values.repeat(2, 0).repeat(2, 1)
    assert table["v_sum"].tolist() == [CUBE[0][labels == label].sum() for label in range(3)]
    assert_computed(groupers, where)


@everywhere_with("resampling", ["bilinear", "average", "sum"])
def test_chunks_that_are_resampled(where, resampling):
    coarse = placed(CUBE[:, :12, :15])
    coarse = coarse.assign_coords(x=2 * coarse.x, y=2 * coarse.y)
    values, groupers = Counted(coarse, {"time": 1, "y": 4, "x": 4}), placed(LABELS, "g")
    keywords = {"reference": groupers, "align": True, "resampling": resampling, "bands": "v=4,2", "statistics": "max"}
    table = zonal_statistics(values.array, groupers, tile_size=5, **keywords, **where)
    assert columns_of(table) == columns_of(zonal_statistics(coarse, groupers, **keywords))
    assert values.times == [1] * (values.chunk_count * 2 // 5)
    assert (os.getpid() in values.processes) == ("threads" in where)


@EVERYWHERE
def test_only_the_chunks_under_the_zones_are_computed(where):
    values = Counted(placed(CUBE[0]), 6)
    table = zonal_statistics(values.array, zones=vector("z.gpkg", [box(7, 7, 16, 11)]), tile_size=3, **where)
    assert table["v_sum"].tolist() == [CUBE[0, 7:11, 7:16].sum()]
    assert values.times == [1, 1]


@everywhere_with("output", ["out.tif", "out.vrt"])
def test_a_burn_computes_a_chunk_once_in_each_pass_that_reads_it(where, output):
    dem, mask = Counted(placed(CUBE[0]), {"y": 12, "x": 10}), Counted(placed(np.ones_like(LABELS), "mask"), 18)
    burn(dem.array, mask.array, output, tile_size=8, **where)
    assert (read(output) == CUBE[0].min()).all()
    assert_computed(mask, where, times=3)  # To survey, to measure and to paint.
    assert_computed(dem, where, times=2)


def test_a_stack_too_deep_to_hand_to_a_worker(cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "MOST_STACK_BYTES", 0)
    where = {"scheduler": cluster.client}
    values = Counted(placed(CUBE), {"time": 1, "y": 12})
    assert zonal_statistics(values.array, placed(LABELS, "g"), tile_size=6, **where)["v_b1_sum"].tolist() == SUMS
    assert_computed(values, where)


@pytest.fixture
def gathered(monkeypatch):
    """The types of the results that any client of this process has fetched."""
    types, original = set(), distributed.Client._gather_remote

    async def gather_remote(self, *arguments):
        response = await original(self, *arguments)
        types.update(type(result) for result in response.get("data", {}).values())
        return response

    monkeypatch.setattr(distributed.Client, "_gather_remote", gather_remote)
    return types


def test_a_default_client_does_the_work(cluster, gathered):
    values = Counted(placed(CUBE[0]), 10)
    with distributed.Client(cluster.address):
        assert zonal_statistics(values.array, placed(LABELS, "g"), tile_size=5)["v_sum"].tolist() == SUMS
        assert_computed(values, {})
        assert gathered
        assert np.ndarray not in gathered
        with dask.config.set(scheduler="threads"):
            zonal_statistics(values.array, placed(LABELS, "g"))
        assert os.getpid() in values.processes


@pytest.mark.parametrize("names_the_scheduler", [False, True])
def test_persisted_chunks_stay_where_they_are(cluster, gathered, names_the_scheduler):
    values = Counted(placed(CUBE[0]), 10)
    persisted = cluster.client.persist(values.array)
    scheduler = cluster.address if names_the_scheduler else None
    for array in (persisted, persisted + 0, persisted):
        table = zonal_statistics(array, placed(LABELS, "g"), tile_size=10, scheduler=scheduler)
        assert table["v_sum"].tolist() == SUMS
    assert_computed(values, {})
    assert np.ndarray not in gathered
    assert cluster.client.compute(persisted.data).result().tolist() == CUBE[0].tolist()
    assert np.ndarray in gathered


def burn_a_line_at_sea_level(dem, **where):
    """Between two passes, the job's own thread reads the DEM under each Z of 0, to see whether that is meant."""
    line = geopandas.GeoSeries([shapely.LineString([(x + 0.5, -2.5, 0) for x in range(0, 30, 3)])], crs=UTM)
    burn_features(dem, line, "out.tif", method="z", tile_size=4, **where)
    assert not read("out.tif")[2, :28].any()


def test_a_chunk_is_computed_once_for_all_reads_between_passes():
    dem = Counted(placed(np.full((8, 30), 0.5, "f4")), 30)
    burn_a_line_at_sea_level(dem.array, threads=2)
    assert dem.times == [2]  # And once to paint.


def test_a_persisted_dem_can_be_read_between_passes(cluster):
    burn_a_line_at_sea_level(cluster.client.persist(placed(np.full((8, 30), 0.5, "f4")).chunk(10)))


def test_a_read_between_passes_can_be_cancelled_while_it_waits_for_the_cluster(cluster):
    begun, released = os.path.abspath("begun"), os.path.abspath("released")

    def held_up(chunk):
        Path(begun).touch()
        deadline = time.monotonic() + 20
        while not os.path.exists(released) and time.monotonic() < deadline:
            time.sleep(0.01)
        Path(released).touch()
        return chunk

    dem = placed(np.full((8, 30), 0.5, "f4")).chunk(30)
    dem = dem.copy(data=dem.data.map_blocks(held_up, meta=np.empty((0, 0), "f4")))
    with pytest.raises(Cancelled):
        burn_a_line_at_sea_level(dem, scheduler=cluster.address, progress=lambda *_: not os.path.exists(begun))
    was_still_waiting = not os.path.exists(released)
    Path(released).touch()
    assert was_still_waiting


def test_chunks_that_are_persisted_out_of_reach(cluster):
    with distributed.Client(cluster.address, set_as_default=False) as client:
        persisted = client.persist(placed(CUBE[0]).chunk(10))
    with pytest.raises(TerraburnError, match=r"persisted|closed"):
        zonal_statistics(persisted, placed(LABELS, "g"), scheduler=cluster.address)


def watched(shape, chunks):
    """An array of ones, and a list with how many of its chunks were in memory whenever one was computed."""
    alive, counts = weakref.WeakValueDictionary(), []

    def ones(chunk, block_id=None):
        alive[block_id] = made = np.ones(chunk.shape, "f4")
        counts.append(len(alive))
        return made

    data = dask.array.empty(shape, chunks=chunks).map_blocks(ones, meta=np.empty((0,) * len(shape), "f4"))
    return xr.DataArray(data, name="v"), counts


def test_a_chunk_is_let_go_after_its_last_tile():
    array, counts = watched((40, 120), 20)
    assert zonal_statistics(groupers=array, tile_size=10, threads=2)["cells"].tolist() == [4800]
    burn(array, xr.ones_like(array).load(), "out.tif", method="constant", burn_values=3, tile_size=10, threads=2)
    assert (read("out.tif") == 3).all()
    assert len(counts) == 24
    assert max(counts) <= 3


@pytest.mark.parametrize("tile_size", [8, 16])
def test_a_stack_is_never_in_memory_whole(tile_size, monkeypatch):
    monkeypatch.setattr(chunks_module, "SPARE_BYTES", 0)
    monkeypatch.setattr("terraburn.core.engine.tiling.BATCH_BYTES", 1)
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    array, counts = watched((30, 16, 16), (1, 16, 16))
    table = zonal_statistics(array, xr.DataArray(np.ones((16, 16), "u1")), tile_size=tile_size, threads=2)
    assert table["v_b30_sum"].tolist() == [256]
    assert len(counts) == 30
    assert max(counts) <= 4
    assert not list(Path().iterdir())


@EVERYWHERE
def test_a_failing_chunk_ends_the_run_with_its_error(where):
    def failing(chunk):
        raise KeyError("no such object")

    array = placed(CUBE[0]).chunk(10)
    array = array.copy(data=array.data.map_blocks(failing, meta=np.empty((0, 0), "f4")))
    with pytest.raises(KeyError, match="no such object"):
        zonal_statistics(groupers=array, tile_size=5, **where)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda chunk: chunk / 2, "declares"), (lambda chunk: chunk[1:], "declares"), (np.ma.masked_all_like, "masked")],
)
def test_chunks_that_are_not_as_declared(function, message):
    data = dask.array.from_array(LABELS, 10).map_blocks(function, meta=np.empty((0, 0), "u1"))
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(groupers=xr.DataArray(data))


@pytest.mark.parametrize(("shape", "side"), [((80_000, 160_000), 4000), sweep((560_000, 1_440_000), 10_000)])
def test_a_huge_grid_starts_and_cancels_in_little_memory(shape, side):
    ones = dask.array.ones(shape, chunks=side, dtype="f4")
    seen = []

    def progress(fraction, phase):
        seen.extend([fraction] * (phase == "Summarising"))
        return len(set(seen)) < 5

    tracemalloc.start()
    try:
        with pytest.raises(Cancelled):
            zonal_statistics(
                xr.DataArray(ones, name="v"), xr.DataArray(ones + 1, name="g"), threads=2, progress=progress
            )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * side**2 * 4
