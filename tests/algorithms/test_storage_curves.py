from pathlib import Path

import pytest

from helpers import box, raster, rows, vector


@pytest.fixture
def given():
    return {"INPUT": raster("lidar.tif", [[3.0, 1, 2, 3]]), "LEVELS": "2,3", "OUTPUT": "TEMPORARY_OUTPUT"}


def test_a_dem_is_enough(given, processing, log):
    result = processing.run("terraburn:storagecurves", given, feedback=log)
    assert [feature.attributes() for feature in result.pop("OUTPUT").getFeatures()] == [[2, 1, 1, 1], [3, 2, 2, 3]]
    assert (result, log.warnings, log.percents) == ({}, [], sorted(log.percents))


def test_a_file_and_a_chart(given, processing):
    given |= {"ZONES": vector("ponds.gpkg", [box(0, 0, 2, 1)], name=["Mill"]), "ZONE_FIELDS": ["name"]}
    result = processing.run("terraburn:storagecurves", given | {"OUTPUT": "curves.gpkg", "CHART": "TEMPORARY_OUTPUT"})
    assert rows("curves.gpkg")[1] == {"name": "Mill", "level": 3, "depth": 2, "area_m2": 1, "volume_m3": 2}
    assert "<h2>name Mill</h2>" in Path(result["CHART"]).read_text(encoding="utf-8")


def test_the_table_is_named_after_the_zones(given, processing, project):
    processing.runAndLoadResults("terraburn:storagecurves", given | {"ZONES": vector("ponds.gpkg", [box(0, 0, 2, 1)])})
    assert [one.name() for one in project.mapLayers().values()] == ["ponds_storage"]
