"""Which cells a line takes where it meets corners and centres exactly. Geometries are in columns and rows."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from scipy import ndimage

from terraburn.core import burn_features

from helpers import SMALL_TILES, raster, read, vector


def taken(geometries, shape, cell=1, **keywords):
    Path("f.gpkg").unlink(missing_ok=True)
    dem = raster("dem.tif", np.zeros(shape), nodata=-1, transform=(500_000, cell, 0, 4_000_000, 0, -cell))
    placed = shapely.transform(geometries, lambda points: points * (cell, -cell) + (500_000, 4_000_000))
    burn_features(dem, vector("f.gpkg", placed), "out.tif", method="constant", burn_value=1, **keywords)
    return read("out.tif") == 1


@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("step", [1, -1])
def test_a_levee_through_corners_goes_by_the_right_hand_column(step, tile_size):
    falling = shapely.LineString([(0.5, 0.5), (7.5, 7.5)][::step])
    assert np.array_equal(taken([falling], (8, 8), tile_size=tile_size), np.eye(8) + np.eye(8, k=1))
    rising = shapely.LineString([(0.5, 7.5), (7.5, 0.5)][::step])
    assert np.array_equal(taken([rising], (8, 8), tile_size=tile_size), (np.eye(8) + np.eye(8, k=1))[::-1])


@pytest.mark.parametrize("seed", range(20))
def test_no_water_passes_a_levee_whether_it_is_whole_or_in_pieces(seed):
    random = np.random.default_rng(seed)
    vertices = random.integers(1, 24, (4, 2)) / 2 if seed % 2 else random.integers(1, 12, (4, 2))
    options = {"shape": (13, 13), "cell": random.choice([1, 0.1, 30])}
    whole = taken([shapely.LineString(vertices)], **options)
    assert ndimage.label(whole)[1] == 1
    pieces = [shapely.LineString([end, start]) for start, end in zip(vertices, vertices[1:])]
    assert np.array_equal(taken(pieces, tile_size=int(random.choice([1, 2, 3])), **options), whole)


def test_a_ring_of_levees_along_the_borders_of_cells_is_closed():
    corners = [(2, 2), (6, 2), (6, 6), (2, 6), (2, 2)]
    levee = taken([shapely.LineString(side) for side in zip(corners, corners[1:])], (9, 9))
    assert ndimage.label(~levee, np.ones((3, 3)))[1] == 2


@pytest.mark.parametrize("cell", [1, 0.1, 0.3, 30])
@pytest.mark.parametrize("cells_across", [2, 3, 4])
@pytest.mark.parametrize("ends", [[(-9, 4.5), (19, 4.5)], [(4.5, 19), (4.5, -9)]])
def test_a_width_takes_as_many_cells_as_the_same_polygon(ends, cells_across, cell):
    line = shapely.LineString(ends)
    of_line = taken([line], (9, 9), cell, width=cells_across * cell, tile_size=3)
    assert of_line.sum() == 9 * cells_across
    assert np.array_equal(of_line, taken([line.buffer(cells_across / 2, cap_style="flat")], (9, 9)))
