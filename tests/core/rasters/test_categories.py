from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr

from terraburn.core import TerraburnError, zonal_statistics

from helpers import raster, sweep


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
@pytest.mark.parametrize("tries", [3, sweep(20)])
def test_names_are_found_whichever_handle_is_asked(ending, tries):
    with gdal.Open(raster("plain.tif", np.arange(64).reshape(8, 8) % 2, "u1"), gdal.GA_Update) as dataset:
        table = gdal.RasterAttributeTable()
        table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
        for row, name in enumerate(["sea", "land"]):
            table.SetValueAsString(row, 0, name)
        dataset.GetRasterBand(1).SetDefaultRAT(table)
        dataset.GetRasterBand(1).SetCategoryNames(["sea", "land"])
    gdal.Translate(f"cover.{ending}", "plain.tif")
    for _ in range(tries):
        table = zonal_statistics(groupers=f"cover.{ending}", tile_size=2, threads=4)
        assert table["cover_label"].tolist() == ["sea", "land"]


def test_names_in_an_encoding_that_nothing_states_are_refused_before_the_work(monkeypatch):
    monkeypatch.setenv("SHAPE_ENCODING", "")  # As in QGIS.
    path = raster("cover.tif", [0, 1], "u1")
    with (
        gdal.config_option("SHAPE_ENCODING", "CP1251"),
        ogr.GetDriverByName("ESRI Shapefile").CreateDataSource("cover.tif.vat.dbf") as table,
    ):
        layer = table.CreateLayer("cover", None, ogr.wkbNone, ["ENCODING=CP1251"])
        layer.CreateFields([ogr.FieldDefn("Value", ogr.OFTInteger), ogr.FieldDefn("Name")])
        row = ogr.Feature(layer.GetLayerDefn())
        row["Value"], row["Name"] = 0, "Лес"
        layer.CreateFeature(row)
    assert zonal_statistics(groupers=path)["cover_label"].tolist() == ["Лес", None]
    Path("cover.tif.vat.cpg").unlink()
    with pytest.raises(TerraburnError, match=r"not UTF-8.*\.vat\.cpg"):
        zonal_statistics(groupers=path, progress=lambda *_: False)
    Path("cover.tif.vat.dbf").unlink()
    names = "<CategoryNames><Category>Лес</Category></CategoryNames>"
    xml = f'<PAMDataset><PAMRasterBand band="1">{names}</PAMRasterBand></PAMDataset>'
    Path("cover.tif.aux.xml").write_text(xml, encoding="cp1251")
    with pytest.raises(TerraburnError, match="not UTF-8"):
        zonal_statistics(groupers=path)
