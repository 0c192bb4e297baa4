import numpy as np
import pytest

from terraburn.core import TerraburnError, remove_depressions

from drained import ND, between_walls, drained, drained_row
from helpers import any_tiling, box, raster, snapshot, vector

LAKE = [99, 5, ND, 5, 7, 3, 2]


@any_tiling
def test_a_hole_is_level_water(tile_size):
    row, summary = drained_row(LAKE, method="fill", tile_size=tile_size)
    assert (row, summary.fill_m3) == ([99, 7, None, 7, 7, 3, 2], 4)
    assert drained_row(LAKE, tile_size=tile_size)[0] == [99, 5, None, 5, 5, 3, 2]


@pytest.mark.parametrize(("method", "level"), [("fill", 7), ("breach", 5)])
def test_its_water_is_written_only_on_request(method, level):
    assert drained_row(LAKE, method=method, fill_voids=True)[0] == [99, *[level] * 4, 3, 2]


@pytest.mark.parametrize("method", ["fill", "breach"])
def test_holes_may_drain(method):
    assert drained_row(LAKE, method=method, holes="drain")[1].burned_cells == 0


@any_tiling
def test_a_hole_takes_its_lowest_neighbour_from_any_tile(tile_size):
    row, _ = drained_row([99, 4, 4, ND, ND, ND, 6, 8, 3, 2], tile_size=tile_size, fill_voids=True)
    assert row == [99, 4, 4, 4, 4, 4, 4, 4, 3, 2]


@any_tiling
@pytest.mark.parametrize("method", ["fill", "breach"])
def test_missing_cells_that_reach_the_edge_by_corners_are_an_outlet(method, tile_size):
    dem = np.full((7, 7), 9, "f4")
    dem[range(4), range(4)] = ND
    dem[4, 4] = 1
    result, _ = drained(dem, method=method, tile_size=tile_size, fill_voids=True)
    np.testing.assert_array_equal(result, dem)


def test_undeclared_fill_values_are_holes_and_no_pits():
    row, summary = drained_row([99, 5, -9999, 5, 7, 3, 2], method="fill")
    assert row == [99, 7, -9999, 7, 7, 3, 2]
    assert "-9999" in summary.warnings[0]


@pytest.mark.parametrize("method", ["fill", "breach"])
@pytest.mark.parametrize("sink", ["POINT (1.5 -1.5)", "LINESTRING (1.2 -1.2, 1.3 -1.8)", box(1.1, 1.1, 1.2, 1.2)])
def test_a_sink_is_an_outlet(sink, method):
    sinks = vector("sinks.gpkg", [sink, None, "POINT (900 900)"])
    assert drained_row([99, 5, 5, 5, 7, 3, 2], method=method, sinks=sinks, tile_size=2)[1].burned_cells == 0


@pytest.mark.parametrize("method", ["fill", "breach"])
def test_a_sink_in_a_hole_drains_all_of_it(method):
    sinks = vector("sinks.gpkg", ["POINT (2.5 -1.5)"])
    row = [99, 5, ND, ND, ND, ND, 1, 7, 3, 2]
    assert drained_row(row, method=method, sinks=sinks, tile_size=2, fill_voids=True)[1].burned_cells == 0


def test_a_pit_is_cut_open_to_a_sink():
    sinks = vector("sinks.gpkg", ["POINT (5.5 -1.5)"])
    assert drained_row([99, 5, 5, 5, 7, 6, 99], sinks=sinks)[0] == [99, 5, 5, 5, 5, 5, 99]
    assert drained_row([99, 5, 5, 5, 7, 6, 99], sinks=sinks, method="fill")[0] == [99, 7, 7, 7, 7, 6, 99]


def test_sinks_in_another_crs():
    file = {"transform": (499_998.5, 1, 0, 1.5, 0, -1)}
    sinks = vector("sinks.gpkg", ["POINT (-81 0)"], "EPSG:4326")
    assert drained_row([99, 5, 7, 3], file=file, sinks=sinks)[1].burned_cells == 0


@pytest.mark.parametrize("sink", ["POINT (50 50)", "POINT (-0.5 -1)", "LINESTRING (-1 -0.5, 0.5 1)"])
def test_sinks_that_all_miss_the_dem_are_refused_before_a_cell_is_read(sink, monkeypatch):
    dem, sinks = raster("dem.tif", between_walls(LAKE)), vector("sinks.gpkg", [sink])
    monkeypatch.setattr("terraburn.core.rasters.gdal_file.GdalRaster.read", lambda *_: pytest.fail("a cell was read"))
    before = snapshot()
    with pytest.raises(TerraburnError, match=r"No feature of SINKS '.*sinks.gpkg' lies on the DEM.*CRS"):
        remove_depressions(dem, "out.tif", sinks=sinks)
    assert snapshot() == before


def test_an_empty_layer_has_no_sinks():
    row, summary = drained_row([9, 5, 5, 5, 7, 3, 2], sinks=vector("sinks.gpkg", []))
    assert row == [9, 5, 5, 5, 5, 3, 2]
    assert "no sinks" in summary.warnings[0]
