import numpy as np
import pytest
import shapely
from scipy import ndimage

from terraburn.tools.benchmark import drainage, hydrology

from helpers import raster, vector


@pytest.mark.parametrize("seed", range(3))
def test_the_flood_fills_as_repeated_erosion_does_and_all_water_leaves(seed):
    random = np.random.default_rng(seed)
    heights = np.where(random.random((15, 20)) < 0.01, np.nan, random.integers(0, 9, (15, 20)))
    floor = np.nan_to_num(heights, nan=-np.inf)
    expected = np.where(np.isnan(heights), -np.inf, np.inf)
    for _ in range(heights.size):
        expected = np.maximum(floor, ndimage.minimum_filter(expected, 3, mode="constant", cval=-np.inf))
        expected[np.isnan(heights)] = -np.inf
    flood = hydrology.flood(heights)
    np.testing.assert_array_equal(flood.filled, np.where(np.isnan(heights), np.nan, expected))

    receivers = np.append(hydrology.d8_receivers(flood), hydrology.OUT)
    places = np.arange(heights.size)
    for _ in range(heights.size):
        places = receivers[places]
    assert (places == hydrology.OUT).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_walk_takes_the_cells_that_a_line_crosses_side_by_side(seed):
    vertices = np.random.default_rng(seed).uniform(-2, 12, (6, 2))
    rows, columns = np.divmod(np.arange(80), 10)
    is_crossed = shapely.intersects(shapely.linestrings(vertices), shapely.box(columns, rows, columns + 1, rows + 1))
    walk = hydrology.walk([vertices], (8, 10))
    assert walk.cells.tolist() == np.flatnonzero(is_crossed).tolist()
    assert set(np.abs(np.diff(walk.steps)).ravel()) == {1, 10}


def test_the_table_of_a_stream_behind_a_dam(capsys, monkeypatch):
    monkeypatch.setattr(drainage.whitebox, "is_installed", lambda: False)
    cells = [[20] * 6, [10, 9, 14, 8, 7, 6], [20] * 6]
    dem = raster("dem.tif", cells, "f4", -1, transform=(0, 1000, 0, 0, 0, -1000))
    streams = vector("streams.gpkg", ["LINESTRING (500 -1500, 2500 -1500)", "LINESTRING (2500 -1500, 5500 -1500)"])
    drainage.print_table(dem, streams)
    table = capsys.readouterr().out.splitlines()
    assert table[2:5] == [
        "| none | 6 | 16.67% | 1 | 0.00 | 0.00 | 100.0% |",
        "| `cut` | 6 | 0.00% | 0 | 5.00 | 0.00 | 100.0% |",
        "| `cut`, half of the lines reversed | 6 | 0.00% | 0 | 5.00 | 0.00 | 100.0% |",
    ]
    assert table[-1] == "| `burnfeatures`, `relative` 2 | 6 | 16.67% | 1 | 12.00 | 0.00 | 100.0% |"
    drainage.print_routings(dem, streams)
    assert capsys.readouterr().out.splitlines()[2] == "| `burnrivers`, `routeflow` | 100.0% | 0 |"
    strays = raster("strays.tif", [[0] * 6, [1, 1, 2, 0, 16, 1], [0] * 6], "u1")
    assert drainage.share_followed(dem, streams, strays) == (0.5, 1)
