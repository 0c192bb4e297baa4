import os

import numpy as np
import pytest

from terraburn.core import TerraburnError

from drained import ND, between_walls, scene
from helpers import SMALL_TILES, any_tiling, info, seeds, vector
from routed import NE, SE, E, N, S, W, assert_alike, centre, routed


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_water_runs_down_a_row_and_the_outlets_have_all_the_area(tile_size):
    result = routed(between_walls([99, 4, 3, 2, 1]), tile_size=tile_size)
    assert result.direction.tolist() == [[SE, S, S, S, S], [E, E, E, E, 0], [NE, N, N, N, N]]
    assert result.accumulation[1].tolist() == [1, 6, 9, 12, 15]


def test_the_slope_is_that_on_the_ground():
    dem = [[9, 9, 9], [9, 5, 4], [9, 3, 9]]
    at_70_north = {"crs": "EPSG:4326", "transform": (20, 0.001, 0, 70.0015, 0, -0.001)}
    assert routed(dem, "f4", at_70_north).direction[1, 1] == E
    assert routed(dem, "f4").direction[1, 1] == S
    assert routed(dem, "f4", {"transform": (0, 1, 0, 0, 0, -3)}).direction[1, 1] == E


@pytest.mark.parametrize(
    ("stored", "transform"),
    [
        (np.flipud, lambda height, _: (0, 1, 0, -height, 0, 1)),
        (np.fliplr, lambda _, width: (width, -1, 0, 0, 0, -1)),
        (np.transpose, lambda *_: (0, 0, 1, 0, -1, 0)),
        (np.asarray, lambda *_: (0, 0.8, 0.6, 0, 0.6, -0.8)),
    ],
    ids=["south-up", "mirrored", "transposed", "rotated"],
)
def test_codes_are_those_of_the_compass_however_the_grid_is_stored(stored, transform):
    _, dem = scene(1, "flat")
    dem[3:20, 3:20] = 0  # Wide enough for the pattern of costs to count.
    file = {"transform": transform(*dem.shape)}
    usual, other = routed(dem), routed(stored(dem), file=file, tile_size=16)
    np.testing.assert_array_equal(other.direction, stored(usual.direction))
    np.testing.assert_array_equal(routed(other.direction, file=file, d8=True).accumulation, stored(usual.accumulation))


@any_tiling
@pytest.mark.parametrize(
    ("keywords", "codes"),
    [
        ({}, [E, E, E, E, E, E, 0]),
        ({"holes": "drain"}, [E, 0, 255, 0, E, E, 0]),
        ({"sinks": [centre(1, 2)]}, [E, 0, 255, 0, E, E, 0]),
        ({"sinks": [centre(1, 5)]}, [E, E, E, E, E, 0, 0]),
    ],
)
def test_water_crosses_a_hole_and_ends_in_a_sink(keywords, codes, tile_size):
    if "sinks" in keywords:
        keywords = {"sinks": vector("sinks.gpkg", keywords["sinks"])}
    assert (
        routed(between_walls([99, 5, ND, 5, 7, 3, 2]), tile_size=tile_size, **keywords).direction[1].tolist() == codes
    )


def test_a_fill_value_is_missing():
    result = routed(between_walls([99, 4, 3, 2, -9999]))
    assert result.direction[1].tolist() == [E, E, E, 0, 255]
    assert result.warnings[0].startswith("1 cell(s) of -9999 in 'dem' count as missing")
    assert info("direction.tif")["bands"][0]["noDataValue"] == 255


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_given_directions_lead_to_the_same_as_their_dem(seed):
    ours = routed(scene(seed, "holed")[1], cells=7)
    again = routed(ours.direction, d8=True, cells=7, tile_size=7)
    assert again.streams[["level_start", "level_end"]].isna().all(axis=None)
    ours.streams[["level_start", "level_end"]] = np.nan
    assert_alike(again, ours)


@pytest.mark.parametrize(
    ("row", "dtype", "nodata", "codes"),
    [
        ([W, W, E, E], "u1", None, [0, W, E, 0]),
        ([E, 255, E, 0], "u1", None, [0, 255, E, 0]),
        ([E, 255, E, 247], "u1", 247, [E, 0, 0, 255]),
        ([E, -1, -128, -9], "i1", None, [E, 0, 0, 255]),
        ([E, E, np.nan, -9999], "f4", None, [E, 0, 255, 255]),
    ],
    ids=["off the edge", "our own", "MERIT Hydro", "signed bytes", "floats"],
)
def test_directions_as_they_are_published(row, dtype, nodata, codes):
    assert routed([row], dtype, {"nodata": nodata}, d8=True, tile_size=2).direction.tolist() == [codes]


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_a_loop_is_refused_with_its_place_until_a_sink_ends_it(tile_size):
    looped = [[E, E, E, S], [0, N, N, W]]
    only_directions = dict.fromkeys(["accumulation", "basins", "streams", "catchments"])
    with pytest.raises(TerraburnError, match=r"directions of 'dem' lead in a loop at \([23]\.5, -[01]\.5\)"):
        routed(looped, "u1", d8=True, tile_size=tile_size, **only_directions)
    assert os.listdir() == ["dem.tif"]
    sinks = vector("sinks.gpkg", [centre(1, 2)])
    assert routed(looped, "u1", d8=True, tile_size=tile_size, sinks=sinks).accumulation[1, 2] == 7


@pytest.mark.sweep
def test_a_loop_is_refused_on_a_cluster_too(cluster):
    with pytest.raises(TerraburnError, match=r"lead in a loop at \(0.5, -0.5\)"):
        routed([[E, W]], "u1", d8=True, scheduler=cluster.address)


@pytest.mark.parametrize("code", [3, 1.5, 256, 257, -2, -257, 70000])
def test_an_unknown_code_is_refused_with_its_place(code):
    with pytest.raises(TerraburnError, match=rf"'dem' has {code} at \(2.5, -1.5\), which is no direction"):
        routed([[E, E, 0], [E, E, code]], "f4", d8=True, tile_size=2)


def test_a_nodata_of_247_may_be_given_as_a_parameter():
    assert routed([[E, E, 255, W, 247]], "u1", d8=True, nodata=247).direction.tolist() == [[E, E, 0, W, 255]]


def test_directions_are_not_taken_for_heights():
    with pytest.raises(TerraburnError, match=r"seems to have flow directions and no heights\. Turn on D8"):
        routed(routed(scene(0, "holed")[1]).direction, tile_size=7)


def coast():
    """Land in the west, with a river at sea level along row 10, and the sea from column 15."""
    dem = np.where(np.arange(40) < 15, 1 + abs(np.arange(21)[:, None] - 10), 0).astype("f4")
    dem[9:12, 5:] = 0
    return dem


HECTARES = {"transform": (0, 100, 0, 0, 0, -100)}


@pytest.mark.parametrize("tile_size", [4, None])
def test_streams_end_in_a_sea_that_is_stored_as_zeros(tile_size):
    result = routed(coast(), file=HECTARES, threshold=0.3, tile_size=tile_size)
    assert result.warnings[0].startswith("555 cell(s) of 'dem' are level at 0, which is taken for the sea")
    assert not result.direction[:, 18:].any()
    assert result.direction[9:12, 5:17].all()
    assert result.streams.total_bounds[2] == 1850
    assert result.accumulation[result.direction == 0].sum() == 21 * 40 * 1e4


@pytest.mark.parametrize(
    ("dem", "keywords"),
    [
        (coast(), {"keep_fill_values": True}),
        (coast(), {"file": {}}),
        (coast() - (np.arange(40) > 37), {}),
        (coast() * 0, {}),
    ],
    ids=["if asked", "small", "above lower land", "without land"],
)
def test_other_zeros_are_a_flat_like_any(dem, keywords):
    result = routed(dem, "f4", **{"file": HECTARES} | keywords, threshold=5e-6)
    assert result.direction[1:-1, 1:-1].all()
    assert result.warnings == []
