import sqlite3
import zipfile
from pathlib import Path

import pytest
from osgeo import gdal, ogr

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.tables import write

from helpers import box, raster, rows, snapshot, vector

NAMES = ['São "A", b', "007", None]


def table(names=NAMES, field="name"):
    zones = vector("z.gpkg", [box(0, 0, 2, 1), box(2, 0, 3, 1), None], **{field: names})
    return zonal_statistics(
        raster("v.tif", [0.1, 0.2, 7]), raster("g.tif", [2**40, 5, 5]), zones=zones, statistics="sum"
    )


@pytest.mark.parametrize("suffix", ["csv", "gpkg", "parquet", "xlsx", "geojson"])
def test_round_trip(suffix):
    if suffix == "parquet" and not gdal.GetDriverByName("Parquet"):
        pytest.skip("this GDAL has no Parquet")
    table().write(f"out.{suffix}")
    assert [
        (row["fid"], row["name"] or None, row["g"], row["cells"], row["v_sum"]) for row in rows(f"out.{suffix}")
    ] == [
        (1, NAMES[0], 5, 1, 0.2),
        (1, NAMES[0], 2**40, 1, 0.1),
        (2, "007", 5, 1, 7),
        (3, None, None, 0, None),
    ]


def test_a_csv_keeps_every_digit():
    zonal_statistics(raster("v.tif", [0.1 + 0.2]), raster("g.tif", [1]), statistics="sum", output="out.csv")
    assert rows("out.csv")[0]["v_sum"] == 0.30000000000000004


def test_a_geopackage_stays_editable_and_names_stay_text():
    title = 'a"); DROP TABLE x; --'
    table(field=title).write("gpkg \"odd' name.gpkg")
    with ogr.Open("gpkg \"odd' name.gpkg", 1) as dataset:
        layer = dataset.GetLayer()
        layer.CreateFeature(ogr.Feature(layer.GetLayerDefn()))
        assert (layer.GetFeatureCount(), layer.GetNextFeature()[title]) == (5, NAMES[0])
    assert sqlite3.connect("gpkg \"odd' name.gpkg").execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_formula_stays_text():
    result = table(["=1+1", "-5", "of:=1+1"])
    for name in ("out.csv", "out.xlsx", "out.ods"):
        result.write(name)
    assert [line.split(",")[1] for line in Path("out.csv").read_text().splitlines()[2:4]] == ["'=1+1", "-5"]
    assert rows("out.xlsx")[0]["name"] == "=1+1"
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"formula" not in zipfile.ZipFile("out.ods").read("content.xml")


def test_too_many_rows_for_a_spreadsheet(monkeypatch):
    monkeypatch.setitem(write._ROW_LIMITS, "XLSX", 3)
    result, before = table(), snapshot()
    with pytest.raises(TerraburnError, match="more than a spreadsheet holds"):
        result.write("out.xlsx")
    assert snapshot() == before


@pytest.mark.parametrize("name", ["OUT.SHP", "out.Dbf", "OUT.TAB"])
def test_an_ending_that_gdal_would_change_is_refused_before_the_run(name):
    with pytest.raises(TerraburnError, match=rf"End the name in \{name[3:].lower()}"):
        write.table_destination("OUTPUT", name, [], spatial=True)


@pytest.mark.parametrize(("values", "has_null"), [([1, -1], True), ([1, 2], False)])
def test_nulls_that_mapinfo_loses_are_a_warning(values, has_null):
    first, second = raster("a.tif", [1, 2]), raster("b.tif", values, nodata=-1)
    result = zonal_statistics([first, second], raster("g.tif", [1, 2]), output="out.tab")
    assert any("has no NULL" in warning for warning in result.warnings) == has_null
