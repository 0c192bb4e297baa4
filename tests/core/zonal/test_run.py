import os

import numpy as np
import pandas as pd
import pytest
import shapely
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.rasters.gdal_raster import GdalRaster
from terraburn.core.zonal import run

from helpers import box, raster, vector


@pytest.fixture
def visits(monkeypatch):
    """The windows that were read, and those that the search looked at."""
    reads, looks, read, narrow = [], [], GdalRaster.read, run._narrow
    monkeypatch.setattr(
        GdalRaster, "read", lambda self, window, places: reads.append(window) or read(self, window, places)
    )
    monkeypatch.setattr(run, "_narrow", lambda *arguments: looks.append(arguments[1]) or narrow(*arguments))
    return reads, looks


def test_work_follows_the_parts_of_a_multipolygon(visits):
    gdal.BuildVRT("huge.vrt", [raster("v.tif", np.ones((4, 4), "u1"))], outputBounds=(0, -100_000, 100_000, 0))
    parts = shapely.MultiPolygon([box(0, 0, 3, 3), box(99_990, 99_990, 99_992, 99_992)])
    table = zonal_statistics("huge.vrt", zones=vector("z.gpkg", [parts]))
    assert (table["cells"][0], table["huge_sum"][0]) == (13, 9)
    assert len(visits[0]) == 2
    assert len(visits[1]) < 100


def test_the_empty_part_of_a_global_grid_is_neither_read_nor_walked(visits):
    small = raster("v.tif", [[1, 2]], "u1", 0, (700_000, 1, 0, -300_000, 0, -1))
    gdal.BuildVRT("globe.vrt", [small], outputBounds=(0, -560_000, 1_440_000, 0))
    assert zonal_statistics(groupers="globe.vrt")["globe"].tolist() == [1, 2]
    assert len(visits[0]) == 1
    assert len(visits[1]) < 100


@pytest.mark.parametrize("tile_size", [2, 16, None])
def test_empty_space_is_measured_without_being_read(tile_size, visits):
    place = {"transform": (10, 1, 0, 51, 0, -1), "crs": "EPSG:4326"}
    for name, cells in {"v": [[5, 0, 7]], "g": [[1, 2, 0]]}.items():
        gdal.BuildVRT(f"{name}.vrt", [raster(f"{name}.tif", cells, "u1", 0, **place)], outputBounds=(0, 0, 60, 80))
    keywords = {"keep_missing": True, "shares": True, "statistics": "median,coverage", "tile_size": tile_size}
    table = zonal_statistics("v.vrt", "g.vrt", **keywords)
    assert len(visits[0]) <= 8
    assert zonal_statistics("v.vrt", "g.vrt", group_values="g=1", **keywords)["share"] == pytest.approx(
        table["share"][:1], rel=1e-12
    )
    os.mkdir("dense")
    for name in "vg":
        gdal.Translate(f"dense/{name}.tif", f"{name}.vrt")
    pd.testing.assert_frame_equal(
        table.to_pandas(), zonal_statistics("dense/v.tif", "dense/g.tif", **keywords).to_pandas(), rtol=1e-12
    )
    assert table["cells"].tolist() == [1, 1, 60 * 80 - 2]


def test_a_zone_keeps_its_cells_where_the_values_are_known_to_be_empty(visits):
    gdal.BuildVRT("v.vrt", [raster("v.tif", [[1, 3]], "u1", 0)], outputBounds=(0, -100, 100, 0))
    zones = vector("z.gpkg", [box(0, 0, 100, 50), box(50, 50, 100, 100)])
    table = zonal_statistics("v.vrt", zones=zones, statistics="std,median,coverage", tile_size=10)
    assert table.to_pandas().fillna(-1).values[:, 1:].tolist() == [
        [5000, 5000, 1, 2, 2 / 5000],
        [2500, 2500, -1, -1, 0],
    ]
    assert len(visits[0]) == 2


def test_gaps_without_nodata_are_zeros_and_count():
    sparse = raster("a.tif", np.eye(1, 64).repeat(16, 0), "u1", options=["TILED=YES", "BLOCKXSIZE=16", "SPARSE_OK=YES"])
    assert zonal_statistics(groupers=sparse, tile_size=16)["cells"].tolist() == [63 * 16, 16]


@pytest.mark.parametrize("phase", ["Summarising", "Ranking values"])
@pytest.mark.parametrize("victim", ["v.tif", "g.tif"])
def test_a_raster_that_is_replaced_during_the_run_is_named(victim, phase):
    values, grouper = raster("v.tif", [1, 2, 3], "u1"), raster("g.tif", [1, 1, 2], "u1")
    other = raster("other.tif", [2, 1, 1], "u1")

    def replace_once(_, now):
        if now == phase and os.path.exists(other):
            os.replace(other, victim)

    with pytest.raises(TerraburnError, match=f"{victim}' was changed"):
        zonal_statistics(values, grouper, statistics="median", output="t.csv", tile_size=1, progress=replace_once)
    assert not os.path.exists("t.csv")
