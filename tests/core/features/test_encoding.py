import json
from pathlib import Path

import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn_features, zonal_statistics

from helpers import each_value_once, legacy_shapefile, raster, read

TOWNS = {"Омск": 1, "Тула": 2}


def sums(zones, field="name"):
    table = zonal_statistics(raster("v.tif", [1, 2]), zones=zones, zone_fields=field)
    return dict(zip(table[field], table["v_sum"]))


@each_value_once
@pytest.mark.parametrize("field", ["name", "имя"])
@pytest.mark.parametrize(
    ("encoding", "cpg", "option"),
    [
        ("UTF-8", None, ""),
        ("UTF-8", "System", ""),
        ("CP1251", "1251", ""),
        ("CP866", "CP866", ""),
        ("CP1251", None, "|option:ENCODING=CP1251"),
        ("CP1251", "UTF-8", "|option:encoding=windows-1251"),
    ],
)
def test_a_shapefile_is_read_in_the_encoding_that_it_or_the_user_states(encoding, cpg, option, field):
    assert sums(legacy_shapefile("t.shp", encoding, cpg, field) + option, field) == TOWNS


@pytest.mark.parametrize("cpg", [None, "UTF-8", "ASCII", "CP932"])
def test_bytes_that_do_not_fit_are_an_error_that_says_how_to_state_the_encoding(cpg):
    with pytest.raises(TerraburnError, match=r"field 'name' of feature number 1 .*option:ENCODING=.*\.cpg"):
        sums(legacy_shapefile("t.shp", "CP1251", cpg))


def test_a_cpg_file_counts_although_qgis_has_turned_off_gdals_decoding():
    towns = legacy_shapefile("t.shp", "CP1251", "1251")
    with gdal.config_option("SHAPE_ENCODING", ""):
        assert sums(towns) == TOWNS


def test_the_name_of_a_field_must_fit_too():
    with pytest.raises(TerraburnError, match=r"name of a field .*option:ENCODING="):
        sums(legacy_shapefile("t.shp", "CP1251", field="имя"))


def test_text_that_is_not_used_does_no_harm():
    burn_features(raster("v.tif", [5.0, 6.0]), legacy_shapefile("t.shp", "CP1251"), "out.tif", offset=1)
    assert read("out.tif").tolist() == [[4, 5]]


def test_a_csv_is_read_in_the_stated_encoding():
    Path("t.csv").write_text("имя,x,y,код\n{},0.5,-0.5,1\n{},1.5,-0.5,2\n".format(*TOWNS), "cp1251")
    assert sums("t.csv|option:ENCODING=CP1251", "имя") == TOWNS
    with pytest.raises(TerraburnError, match="not text in the encoding UTF-8"):
        sums("t.csv", "имя")


def test_a_geojson_is_read_in_the_stated_encoding_and_so_are_its_lists():
    features = [
        {
            "type": "Feature",
            "properties": {"name": name, "tags": [name]},
            "geometry": {"type": "Point", "coordinates": [x - 0.5, -0.5]},
        }
        for name, x in TOWNS.items()
    ]
    collection = {"type": "FeatureCollection", "crs": {"type": "name", "properties": {"name": "EPSG:32617"}}}
    Path("t.geojson").write_text(json.dumps(collection | {"features": features}, ensure_ascii=False), "cp1251")
    assert sums("t.geojson|option:ENCODING=CP1251") == TOWNS
    assert list(sums("t.geojson|option:ENCODING=CP1251", "tags")) == ["['Омск']", "['Тула']"]
    with pytest.raises(TerraburnError, match="field 'name' of feature number 1"):
        sums("t.geojson")


@pytest.mark.parametrize("encoding", ["Klingon", "UTF-16"])
def test_an_encoding_that_cannot_be_used_is_named(encoding):
    with pytest.raises(TerraburnError, match=f"in the encoding '{encoding}'"):
        sums(legacy_shapefile("t.shp", "UTF-8") + f"|option:ENCODING={encoding}")
