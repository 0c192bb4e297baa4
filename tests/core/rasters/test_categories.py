import numpy as np
import pytest
from osgeo import gdal, ogr

from terraburn.core import zonal_statistics

from helpers import raster


def names(prepare):
    with gdal.Open(raster("cover.tif", [0, 2, 11], "u1"), gdal.GA_Update) as dataset:
        prepare(dataset.GetRasterBand(1))
    return zonal_statistics(groupers="cover.tif")["cover_label"].tolist()


def test_category_names():
    assert names(lambda band: band.SetCategoryNames(["sea", "", "forêt"])) == ["sea", "forêt", None]


def test_an_attribute_table():
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Code", gdal.GFT_String, gdal.GFU_Generic)
    table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
    for row, (value, name) in enumerate([(11, "water"), (2, "crops")]):
        table.SetValueAsInt(row, 0, value)
        table.SetValueAsString(row, 2, name)
    assert names(lambda band: band.SetDefaultRAT(table)) == [None, "crops", "water"]


def test_an_arcgis_table():
    with ogr.GetDriverByName("ESRI Shapefile").CreateDataSource("cover.tif.vat.dbf") as dataset:
        layer = dataset.CreateLayer("vat", geom_type=ogr.wkbNone)
        layer.CreateFields([ogr.FieldDefn("VALUE", ogr.OFTInteger), ogr.FieldDefn("LABEL", ogr.OFTString)])
        feature = ogr.Feature(layer.GetLayerDefn())
        feature["VALUE"], feature["LABEL"] = 11, "water"
        layer.CreateFeature(feature)
    assert names(lambda _: None) == [None, None, "water"]


@pytest.mark.parametrize("ending", ["tif", "vrt", "img"])
def test_names_are_found_whichever_handle_is_asked(ending):
    with gdal.Open(raster("plain.tif", np.arange(64).reshape(8, 8) % 2, "u1"), gdal.GA_Update) as dataset:
        table = gdal.RasterAttributeTable()
        table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
        for row, name in enumerate(["sea", "land"]):
            table.SetValueAsString(row, 0, name)
        dataset.GetRasterBand(1).SetDefaultRAT(table)
        dataset.GetRasterBand(1).SetCategoryNames(["sea", "land"])
    gdal.Translate(f"cover.{ending}", "plain.tif")
    for _ in range(20):
        table = zonal_statistics(groupers=f"cover.{ending}", tile_size=2, threads=4)
        assert table["cover_label"].tolist() == ["sea", "land"]
