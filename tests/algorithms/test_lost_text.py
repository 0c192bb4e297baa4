from pathlib import Path

import pytest
from qgis.core import QgsFeatureRequest, QgsProcessingException, QgsProperty, QgsVectorLayer

from helpers import legacy_shapefile, read

TOWNS = {"Омск": 5, "Тула": 4}
CURE = r"option:ENCODING=.*Layer Properties.*\.cpg"


def sums(processing, dem, zones, field="name", feedback=None):
    parameters = {"VALUES": [dem], "ZONES": zones, "ZONE_FIELDS": [field], "OUTPUT": "TEMPORARY_OUTPUT"}
    table = processing.run("terraburn:zonalstatistics", parameters, feedback=feedback)["OUTPUT"]
    return {row[field]: row["dem_sum"] for row in table.getFeatures()}


def legacy_csv():
    path = Path("towns.csv").absolute()
    path.write_text("name,x,y\n{},0.5,-0.5\n{},1.5,-0.5\n".format(*TOWNS), "cp1251")
    return path


@pytest.fixture(params=["shp", "csv"])
def towns(request):
    if request.param == "shp":
        return legacy_shapefile("towns.shp", "CP1251")
    return str(legacy_csv())


def test_text_that_qgis_cannot_decode_is_refused_until_the_encoding_is_stated(processing, dem, towns):
    layer = QgsVectorLayer(towns, "towns")
    for zones in (towns, layer):
        with pytest.raises(QgsProcessingException, match=f"field 'name' of feature number 1 .*{CURE}"):
            sums(processing, dem, zones)
    assert sums(processing, dem, f"{towns}|option:ENCODING=CP1251") == TOWNS
    layer.setProviderEncoding("windows-1251")
    assert sums(processing, dem, layer) == TOWNS


def test_a_delimited_text_layer_is_checked_too(processing, dem):
    uri = f"{legacy_csv().as_uri()}?xField=x&yField=y"
    with pytest.raises(QgsProcessingException, match=CURE):
        sums(processing, dem, QgsVectorLayer(uri, "towns", "delimitedtext"))
    assert sums(processing, dem, QgsVectorLayer(f"{uri}&encoding=windows-1251", "towns", "delimitedtext")) == TOWNS


def test_the_names_of_fields_are_checked_too(processing, dem):
    towns = legacy_shapefile("towns.shp", "CP1251", field="имя", names=("a", "b"))
    for fields in (["имя"], []):
        with pytest.raises(QgsProcessingException, match=CURE):
            processing.run(
                "terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": towns, "ZONE_FIELDS": fields, "OUTPUT": "o.csv"}
            )
    assert sums(processing, dem, f"{towns}|option:ENCODING=CP1251", "имя") == {"a": 5, "b": 4}


def test_text_counts_only_if_it_is_used_and_an_expression_uses_it(processing, dem, towns):
    parameters = {"INPUT": dem, "FEATURES": towns, "OFFSET": 1, "OUTPUT": "out.tif"}
    processing.run("terraburn:burnfeatures", parameters)
    assert read("out.tif").tolist() == [[4, 3, 3, 9]]
    by_name = QgsProperty.fromExpression("if(name = 'Омск', 2, 1)")
    with pytest.raises(QgsProcessingException, match=CURE):
        processing.run("terraburn:burnfeatures", parameters | {"OFFSET": by_name})


def test_letters_that_an_earlier_step_has_lost_are_a_warning(processing, dem, log):
    copy = QgsVectorLayer(legacy_shapefile("towns.shp", "CP1251")).materialize(QgsFeatureRequest())
    assert list(sums(processing, dem, copy, feedback=log).values()) == [9]
    assert "has lost letters" in log.warnings[0]
