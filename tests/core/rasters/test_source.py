"""What a run says of its rasters, and which ones it refuses for what they are."""

import logging
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, gdal_array

from terraburn.core import TerraburnError, burn, burn_features, burn_rivers, zonal_statistics

from helpers import UTM, box, raster, read, vector

CELLS = np.array([[1, 2], [3, 4]], "f4")


def without_a_place(crs=None):
    gdal.Translate("bare.tif", gdal_array.OpenArray(CELLS), outputSRS=crs).Close()
    return "bare.tif"


@pytest.mark.parametrize("crs", [None, UTM])
def test_columns_and_rows_are_no_coordinates_beside_a_crs(crs):
    bare, placed = without_a_place(crs), raster("placed.tif", CELLS, transform=(0, 1, 0, 2, 0, -1))
    polygons = vector("polygons.gpkg", [shapely.box(0, 0, 2, 2)])
    lines = vector("lines.gpkg", [shapely.LineString([(0, 0), (2, 2)])])
    for job in (
        lambda: zonal_statistics(bare, zones=polygons),
        lambda: zonal_statistics(placed, bare, align=True),
        lambda: zonal_statistics(placed, placed, weights=bare),
        lambda: zonal_statistics(zones=polygons, reference=bare),
        lambda: burn(bare, placed, "out.tif"),
        lambda: burn(placed, bare, "out.tif"),
        lambda: burn_features(bare, polygons, "out.tif"),
        lambda: burn_rivers(bare, lines, "out.tif"),
    ):
        with pytest.raises(TerraburnError, match=r"'bare' cannot be placed beside.*not georeferenced"):
            job()


def test_among_inputs_without_a_crs_they_are():
    bare = without_a_place()
    assert zonal_statistics(bare, bare)["bare_sum"].tolist() == [1, 2, 3, 4]
    assert zonal_statistics(bare, zones=vector("z.shp", [shapely.box(0, 0, 2, 1)], None))["bare_sum"] == [3]


def test_what_gdal_warns_of_reaches_the_log():
    path = raster("v.tif", CELLS)
    summary = burn(f"{path}|option:NO_SUCH_OPTION=1", raster("m.tif", CELLS), "out.tif", offset=1)
    assert len(summary.warnings) == 1
    assert summary.warnings[0].startswith("'v': GDAL warns: ") and "NO_SUCH_OPTION" in summary.warnings[0]


def test_the_files_of_a_mosaic_share_a_warning():
    for column in range(3):
        raster(f"v_{column}.tif", [[1]], transform=(column, 1, 0, 0, 0, -1))
    table = zonal_statistics("v_*.tif|option:NO_SUCH_OPTION=1", zones=vector("z.gpkg", [box(0, 0, 3, 1)]))
    assert sum("NO_SUCH_OPTION" in warning for warning in table.warnings) == 1


def test_the_log_states_each_scale_once(caplog):
    caplog.set_level(logging.INFO, "terraburn")
    alike = [raster(f"v{day}.tif", CELLS, scale=(0.5, 3)) for day in range(5)]
    with gdal.Open(raster("two.tif", [CELLS, CELLS]), gdal.GA_Update) as two:
        two.GetRasterBand(2).SetScale(4)
    zonal_statistics([*alike, "two.tif"], raster("g.tif", CELLS))
    assert [message for message in caplog.messages if "scale" in message] == [
        "'v0', 'v1', 'v2' and 2 more: Values are unpacked with the scale 0.5 and the offset 3.",
        "'two': In band 2: Values are unpacked with the scale 4 and the offset 0.",
    ]


@pytest.mark.parametrize(
    ("product", "scale", "expected"),
    [("MOD09GA", 10000, 0.8342), ("MOD09GA", 25, 208_550), ("MOD16A2", 10000, 83_420_000)],
)
def test_a_scale_that_is_a_divisor(product, scale, expected):
    with gdal.Open(raster("v.tif", [[8342]], "i2", scale=(scale, 0)), gdal.GA_Update) as converted:
        converted.SetMetadataItem("SHORTNAME", product)
    assert zonal_statistics("v.tif", raster("g.tif", [[1]]))["v_mean"][0] == pytest.approx(expected)


def test_the_valid_range_of_hdf4_holds_but_not_in_a_copy():
    """A copy keeps the tag whatever is done to its values."""
    source = raster("v.tif", [[10, 30, 254]], "u1")
    for path, driver in (("v.hdf", "HDF4Image"), ("copy.tif", "GTiff")):
        gdal.Translate(path, source, format=driver, metadataOptions=["valid_range=0, 100"]).Close()
    table = zonal_statistics(["v.hdf", "copy.tif"], raster("g.tif", [1, 1, 1]))
    assert (table["v_mean"], table["copy_mean"]) == ([20], [98])


@pytest.mark.parametrize("band", [1, 3])
def test_a_picture_is_no_dem(band):
    picture, mask = raster("ortho.tif", [CELLS] * 3, "u1"), raster("m.tif", CELLS)
    with pytest.raises(TerraburnError, match="'ortho' is a picture"):
        burn(picture, mask, "out.tif", band=band)
    assert not Path("out.tif").exists()
    gdal.Translate("one.tif", picture, bandList=[band]).Close()
    burn("one.tif", mask, "out.tif", offset=1)
    assert read("out.tif").tolist() == (CELLS - 1).tolist()
