import numpy as np
import pytest
import xarray as xr

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import groups, runner
from terraburn.core.zonal import table
from terraburn.core.zonal.tiles import TileWork

from helpers import UTM, box, raster, vector

EACH_CELL = np.arange(1600).reshape(40, 40)


@pytest.fixture
def tiles(monkeypatch):
    """The tiles that have been begun."""
    begun = []
    summarise = TileWork.summarise
    monkeypatch.setattr(TileWork, "summarise", lambda work, tile: begun.append(tile) or summarise(work, tile))
    return begun


@pytest.fixture
def by_band():
    return {"values": raster("v.tif", np.ones((3, 40, 40))), "band_layout": "rows", "tile_size": 4, "threads": 1}


def test_too_many_zones_for_their_bands_are_refused_before_any_tile(tiles, by_band, monkeypatch):
    zones = vector("z.gpkg", [box(0, 0, 9, 9), box(99, 99, 100, 100)])
    monkeypatch.setattr(table, "MAX_ROWS", 5)
    with pytest.raises(TerraburnError, match="2 groups with 3 bands each would be more than 5 rows"):
        zonal_statistics(zones=zones, **by_band)
    assert not tiles
    monkeypatch.setattr(table, "MAX_ROWS", 6)
    assert len(zonal_statistics(zones=zones, **by_band)) == 6


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_a_run_ends_with_the_tile_that_passes_the_limit(tiles, by_band, layout, monkeypatch):
    monkeypatch.setattr(*((table, "MAX_ROWS", 480) if layout == "rows" else (groups, "MAX_GROUPS", 160)))
    with pytest.raises(TerraburnError, match=r"more than (160 groups|480 rows)"):
        zonal_statistics(groupers=raster("g.tif", EACH_CELL, "i4"), **by_band | {"band_layout": layout})
    assert 11 <= len(tiles) <= 13  # Two more are under way.


@pytest.mark.parametrize("bulk_parts", [3, 256])
def test_a_table_at_the_limit_is_not_refused_however_often_its_groups_recur(by_band, bulk_parts, monkeypatch):
    monkeypatch.setattr(runner, "BULK_PARTS", bulk_parts)
    grouper = raster("g.tif", EACH_CELL % 100, "i4")
    monkeypatch.setattr(groups, "MOST_ROWS_AT_ONCE", 50)
    monkeypatch.setattr(groups, "MAX_GROUPS", 100)
    monkeypatch.setattr(table, "MAX_ROWS", 300)
    assert zonal_statistics(groupers=grouper, **by_band)["cells"].tolist() == [16] * 300
    monkeypatch.setattr(table, "MAX_ROWS", 299)
    with pytest.raises(TerraburnError, match="100 groups with 3 bands"):
        zonal_statistics(groupers=grouper, **by_band)


@pytest.mark.parametrize("as_array", [False, True])
def test_with_many_bands_the_groups_are_counted_before_any_value_is_read(tiles, as_array, monkeypatch):
    values = raster("v.tif", np.ones((100, 40, 40), "u1"))
    grouper = raster("g.tif", EACH_CELL % 50, "i4", nodata=0)
    options = {
        "zones": vector("z.gpkg", [box(0, 0, 40, 20), box(0, 20, 10, 21)]),
        "band_layout": "rows",
        "tile_size": 16,
    }
    if as_array:
        coordinates = {"y": -0.5 - np.arange(40), "x": 0.5 + np.arange(40)}
        grouper = xr.DataArray(EACH_CELL % 50, coordinates, name="g", attrs={"crs": UTM, "_FillValue": 0}).chunk(20)
    monkeypatch.setattr(table, "MAX_ROWS", 5799)
    with pytest.raises(TerraburnError, match="58 groups with 100 bands"):
        zonal_statistics(values, grouper, **options)
    assert not tiles
    monkeypatch.setattr(table, "MAX_ROWS", 5800)
    assert len(zonal_statistics(values, grouper, **options)) == 5800
