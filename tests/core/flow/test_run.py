"""All outputs of random DEMs, against the oracles."""

import os

import numpy as np
import pytest

from terraburn.core import TerraburnError, remove_depressions, route_flow
from terraburn.core.flow import catchments, streams

import oracles
from drained import scene
from helpers import combinations, raster, read, rows, seeds, snapshot, vector
from routed import (
    RASTERS,
    as_pyflwdir,
    assert_alike,
    assert_covers,
    cells_of,
    centre,
    directions,
    metres_to_outlet,
    routed,
)


def random_case(seed, kind):
    """The DEM, the keywords of the run, and the rules for the oracle."""
    random, dem = scene(seed, kind, largest=30)
    is_sink = random.random(dem.shape) < random.choice([0, 0.01])
    holes = random.choice(["cross", "cross", "drain"])
    keywords = {"cells": random.integers(1, 12), "holes": holes}
    if is_sink.any():
        keywords["sinks"] = vector("sinks.gpkg", [centre(*cell) for cell in np.argwhere(is_sink)])
    return dem, keywords, {"is_sink": is_sink, "holes": holes}


@pytest.mark.parametrize(("seed", "kind"), combinations(range(8), oracles.TERRAINS))
def test_all_outputs_equal_the_oracles(seed, kind):
    dem, keywords, rules = random_case(seed, kind)
    result = routed(dem, tile_size=5 + seed, **keywords)
    codes, filled = directions(dem, **rules)
    np.testing.assert_array_equal(result.direction, codes)

    flow, has_cell = as_pyflwdir(codes), codes != 255
    assert flow.isvalid
    assert (filled.ravel()[flow.idxs_ds] <= filled.ravel())[has_cell.ravel()].all()
    area = flow.upstream_area("cell")
    np.testing.assert_array_equal(result.accumulation, np.where(has_cell, area, np.nan))
    assert result.accumulation[codes == 0].sum() == has_cell.sum()

    is_stream = area >= keywords["cells"]
    comes_to_stream = flow.basins(np.flatnonzero(is_stream)) > 0
    hand = np.where(comes_to_stream, flow.hand(is_stream, np.nan_to_num(filled)), np.nan)
    np.testing.assert_allclose(result.hand, hand, atol=1e-5)
    assert_reaches_are_right(result, flow, is_stream, filled)


def assert_reaches_are_right(result, flow, is_stream, filled):
    shape, orders = filled.shape, flow.stream_order(mask=is_stream).ravel()
    lines = [np.ravel_multi_index(np.transpose(cells_of(line)), shape) for line in result.streams.geometry]
    steps = sorted((upper, lower) for cells in lines for upper, lower in zip(cells, cells[1:]))
    assert steps == [(cell, flow.idxs_ds[cell]) for cell in np.flatnonzero(is_stream) if flow.idxs_ds[cell] != cell]
    inflows = np.bincount([lower for _, lower in steps], minlength=filled.size)
    id_by_start = {cells[0]: number for number, cells in enumerate(lines, 1)}
    lasts = [cells[-1] if inflows[cells[-1]] == 1 else cells[-2] for cells in lines]
    assert lasts == sorted(lasts)
    # Streams that meet at an outlet leave that cell to the largest.
    area = flow.upstream_area("cell").ravel()
    stops = {last: number for number, last in enumerate(lasts, 1)}
    for number in sorted(range(len(lines)), key=lambda number: -area[lasts[number]]):
        if lines[number][-1] not in id_by_start:
            stops.setdefault(lines[number][-1], number + 1)
    basins = flow.basins(np.array(list(stops), int), ids=np.array(list(stops.values()), "u4"))
    np.testing.assert_array_equal(result.basins, basins)

    to_outlet = metres_to_outlet(flow)
    upstream = result.streams.groupby("next_id").area_km2.sum()
    assert result.streams.id.tolist() == result.catchments.id.tolist() == list(range(1, len(lines) + 1))
    assert result.streams.next_id.equals(result.catchments.next_id)
    assert result.streams.next_id.fillna(0).tolist() == [id_by_start.get(cells[-1], 0) for cells in lines]
    for reach, catchment, cells in zip(result.streams.itertuples(), result.catchments.itertuples(), lines):
        is_own = basins == reach.id
        assert inflows[cells[0]] != 1 and (inflows[cells[1:-1]] == 1).all()
        assert reach.strahler == orders[cells[0]]
        assert reach.length_m == pytest.approx(reach.geometry.length)
        assert (reach.level_start, reach.level_end) == tuple(filled.take(cells[[0, -1]]))
        assert reach.area_km2 == pytest.approx(catchment.area_km2 + upstream.get(reach.id, 0))
        assert catchment.area_km2 == pytest.approx(is_own.sum() / 1e6)
        assert catchment.longest_path_m == pytest.approx(to_outlet[is_own.ravel()].max() - to_outlet[cells[-1]], 1e-5)
        assert_covers(catchment.geometry, is_own)


@pytest.mark.parametrize(("seed", "kind"), combinations(range(4), oracles.TERRAINS))
def test_tiles_threads_and_batches_change_nothing(seed, kind, monkeypatch):
    """Where the cells differ in size, and with weights of many magnitudes."""
    dem, keywords, _ = random_case(seed, kind)
    file = [
        {"crs": "EPSG:4326", "transform": (10, 0.01, 0, 70, 0, -0.01)},
        {"crs": "EPSG:3413", "transform": (900_000, 1000, 0, 0, 0, -1000)},
    ][seed % 2]
    weights = 10 ** np.random.default_rng(seed).uniform(-6, 6, dem.shape)
    keywords = {"holes": keywords["holes"], "threshold": 6, "weights": raster("weights.tif", weights, **file)}
    whole = routed(dem, file=file, threads=1, **keywords)
    assert len(whole.streams) > 5
    monkeypatch.setattr(catchments, "_IDS_AT_ONCE", 3)
    monkeypatch.setattr(streams, "_CELLS_AT_ONCE", 10)
    assert_alike(whole, routed(dem, file=file, tile_size=3 + seed, threads=3, **keywords))


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_a_dem_is_routed_as_if_it_were_filled(seed):
    _, dem = scene(seed, "holed")
    remove_depressions(raster("raw.tif", dem), "filled.tif", method="fill", fill_voids=True)
    assert_alike(routed(dem, cells=9), routed(read("filled.tif"), cells=9))


@pytest.mark.parametrize("name", [*RASTERS, "streams", "catchments"])
def test_each_output_is_the_same_alone(name):
    _, dem = scene(0, "flat")
    nothing = dict.fromkeys([*RASTERS, "streams", "catchments"])
    together = routed(dem, cells=9)
    alone = routed(dem, cells=9, **{other: None for other in nothing if other != name})
    assert vars(alone).keys() & nothing == {name}
    assert_alike(alone, together)


def test_a_run_without_files_leaves_none(tmp_path, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    dem = raster("dem.tif", scene(0, "rough")[1])
    before, modes = snapshot(), set()

    def progress(*_):
        modes.update(folder.stat().st_mode & 0o777 for folder in (tmp_path / "temporary").iterdir())

    assert len(route_flow(dem, threshold=9e-6, streams=True, progress=progress).streams) > 5
    assert snapshot() == before
    assert modes == {0o700}


def test_the_tables_are_saved_as_layers_of_one_geopackage():
    result = routed(scene(0, "rough")[1], cells=9, streams="a.gpkg|layername=s", catchments="a.gpkg|layername=c")
    assert [row["area_km2"] for row in rows("a.gpkg")] == result.streams.area_km2.tolist()


@pytest.mark.parametrize("ending", ["vrt", "asc", "cog.tif"])
def test_the_rasters_can_have_other_formats(ending):
    _, dem = scene(0, "holed")
    plain = routed(dem, cells=9, holes="drain")
    other = routed(dem, cells=9, holes="drain", **{name: f"{name}.{ending}" for name in RASTERS})
    for name in ("accumulation", "hand"):
        getattr(other, name)[getattr(other, name) < -1e38] = np.nan
    assert_alike(plain, other)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (dict.fromkeys([*RASTERS, "streams", "catchments"]), "No output is asked for. Give any of STREAMS"),
        ({"d8": True, "hand": "hand.tif"}, "HAND needs heights"),
        ({"threshold": 0}, "THRESHOLD is 0"),
        ({"file": {"crs": None}}, "has no CRS, so ACCUMULATION cannot be in m2. Assign it its CRS, or set UNIT"),
        ({"file": {"nodata": 1}}, "Every cell of 'dem' is missing"),
        ({"hand": "basins.tif"}, "BASINS and HAND name the same file"),
        ({"hand": "dem.tif"}, "HAND would overwrite"),
    ],
)
def test_what_cannot_be_done_is_refused(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        routed(np.ones((3, 3), "f4"), **keywords)
    assert os.listdir() == ["dem.tif"]


def test_without_a_crs_there_are_no_areas_or_lengths():
    _, dem = scene(0, "rough")
    placed, bare = routed(dem, cells=9, unit="cells"), routed(dem, cells=9, unit="cells", file={"crs": None})
    assert bare.warnings == ["'dem' has no CRS, so THRESHOLD and SNAP take its coordinates to be in metres."]
    np.testing.assert_array_equal(bare.basins, placed.basins)
    assert bare.streams[["length_m", "area_km2"]].isna().all(axis=None)
    assert bare.catchments[["longest_path_m", "area_km2"]].isna().all(axis=None)


def test_a_threshold_that_nothing_reaches_gives_empty_tables_and_a_warning():
    result = routed(scene(0, "rough")[1], threshold=5, streams="streams.gpkg", catchments="catchments.shp")
    assert (len(result.streams), len(result.catchments)) == (0, 0)
    assert not result.basins.any() and np.isnan(result.hand).all()
    assert f"THRESHOLD is 5 km², and at most {result.accumulation.max() / 1e6:.3g} km² drain" in result.warnings[0]
