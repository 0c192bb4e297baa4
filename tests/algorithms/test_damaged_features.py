"""Damaged geometries, in Python and through QGIS."""

import os
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, ogr
from qgis.core import QgsGeometry, QgsProcessingException, QgsVectorLayer

from terraburn.core import TerraburnError, burn_features, zonal_statistics
from terraburn.core.features import source

from helpers import box, read, vector

WKB_START = 40  # After the header and the envelope.
SQUARES = [box(0, 0, 1, 1), box(1, 0, 3, 1), box(3, 0, 4, 1)]


def with_count(at, count):
    return lambda blob: blob[: WKB_START + at] + struct.pack("<I", count) + blob[WKB_START + at + 4 :]


DAMAGE = {
    "cut in a vertex": lambda blob: blob[:-9],
    "cut after the header": lambda blob: blob[:WKB_START],
    "cut in the header": lambda blob: blob[:20],
    "cut after 3 bytes": lambda blob: blob[:3],
    "no bytes": lambda _: b"",
    "text": lambda _: "hello",
    "wrong signature": lambda blob: b"XX" + blob[2:],
    "unknown type": with_count(1, 99),
    "no rings": with_count(5, 0),
    "too many rings": with_count(5, 2**31),
    "too few vertices": with_count(9, 3),
    "too many vertices": with_count(9, 9),
}


def with_second_changed(change):
    path = vector("f.gpkg", SQUARES)
    with closing(sqlite3.connect(path)) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%ST_IsEmpty%'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        (blob,) = database.execute("SELECT geom FROM features WHERE fid = 2").fetchone()
        database.execute("UPDATE features SET geom = ? WHERE fid = 2", [change(blob)])
    return path


def runs(processing, dem, features):
    burn = {"INPUT": dem, "FEATURES": features, "OUTPUT": "out.tif", "REGIONS": "out.fgb"}
    return [
        lambda: zonal_statistics(dem, zones=features),
        lambda: burn_features(dem, features, "out.tif", regions="out.fgb"),
        lambda: processing.run("terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": features, "OUTPUT": "memory:"}),
        lambda: processing.run("terraburn:burnfeatures", burn),
    ]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_geometry_in_a_geopackage_is_named(damage, processing, dem):
    for run in runs(processing, dem, with_second_changed(DAMAGE[damage])):
        with pytest.raises((TerraburnError, QgsProcessingException), match=r"feature number 2 .*is damaged"):
            run()


def errors_of_burns(processing, dem, features):
    """In Python, where the first feature also has a wrong number, and through QGIS."""
    with pytest.raises(TerraburnError) as in_python:
        burn_features(dem, features, "out.tif", width=[-1, 0, 0])
    with pytest.raises(QgsProcessingException) as in_qgis:
        processing.run("terraburn:burnfeatures", {"INPUT": dem, "FEATURES": features, "OUTPUT": "out.tif"})
    return [str(in_python.value), str(in_qgis.value)]


@pytest.mark.parametrize("damage", [*DAMAGE, "short shapefile"])
def test_damage_in_a_later_batch_gets_the_same_error(damage, processing, dem, monkeypatch):
    if damage in DAMAGE:
        path, number = with_second_changed(DAMAGE[damage]), 2
    else:
        path, number = vector("f.shp", SQUARES), 3
        os.truncate(path, os.path.getsize(path) - 20)
    expected = errors_of_burns(processing, dem, path)
    assert all(f"feature number {number} " in message for message in expected)
    monkeypatch.setattr(source, "USUAL_LIMIT", source.BatchLimit(1, 1))
    assert errors_of_burns(processing, dem, path) == expected


def test_a_shapefile_that_is_cut_short(processing, dem):
    path = vector("f.shp", SQUARES)
    os.truncate(path, os.path.getsize(path) - 20)
    for run in runs(processing, dem, path):
        with pytest.raises((TerraburnError, QgsProcessingException), match=r"feature number 3 .*is damaged"):
            run()


@pytest.mark.skipif(int(gdal.VersionInfo()) < 3_120_000, reason="this GDAL drops the geometry without a word")
def test_a_geojson_vertex_without_y(dem):
    path = Path(vector("f.json", SQUARES))
    path.write_text(path.read_text().replace("[ 4.0, -1.0 ]", "[ 4.0 ]"))
    with pytest.raises(TerraburnError, match=r"f\.json.*\[ 4\.0 \]"):
        zonal_statistics(dem, zones=path)


@pytest.mark.parametrize(("outer", "inner"), [("<", 0), (">", 1), (">", 0)])
def test_any_byte_order_is_valid(outer, inner, processing, dem):
    wkb = struct.pack(f"{outer}BII", outer == "<", ogr.wkbMultiPolygon, 1) + shapely.to_wkb(
        SQUARES[1], byte_order=inner
    )
    features = with_second_changed(lambda blob: blob[:WKB_START] + wkb)
    for run in runs(processing, dem, features)[1::2]:
        run()
        assert read("out.tif").tolist() == [[5, 3, 3, 9]]
        with ogr.Open("out.fgb") as dataset:
            assert [row.geometry().Area() for row in dataset.GetLayer()] == [1, 2, 1]


def test_a_null_geometry_and_unsaved_edits_are_no_damage(processing, dem):
    layer = QgsVectorLayer(with_second_changed(lambda _: None))
    assert zonal_statistics(dem, zones="f.gpkg")["cells"].tolist() == [1, 0, 1]
    layer.startEditing()
    layer.changeGeometry(1, QgsGeometry.fromWkt("POLYGON ((0 0, 9 0, 0 -9, 0 0))"))
    output = processing.run("terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": layer, "OUTPUT": "memory:"})
    layer.rollBack()
    assert [row["cells"] for row in output["OUTPUT"].getFeatures()] == [4, 0, 1]


def test_a_mutated_blob_is_named_or_comes_through_whole(dem):
    """The bytes of the coordinates are left alone, so a geometry that is taken must have some of those vertices."""
    random = np.random.default_rng(0)
    wkb = shapely.MultiPolygon([box(1, 0, 2, 1), box(2, 0, 3, 1)]).wkb
    structure = [*range(8), *range(WKB_START, WKB_START + 22), *range(WKB_START + 102, WKB_START + 115)]
    path = with_second_changed(lambda blob: blob[:WKB_START] + wkb)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        (whole,) = database.execute("SELECT geom FROM features WHERE fid = 2").fetchone()
        messages = []
        for _ in range(80):
            blob = bytearray(whole)
            blob[random.choice(structure)] = random.choice([0, 1, 2, 3, 4, 7, 15, 16, 128, 255])
            database.execute("UPDATE features SET geom = ? WHERE fid = 2", [blob])
            try:
                burn_features(dem, path, "out.tif", regions="out.gpkg")
            except TerraburnError as error:
                messages.append(str(error))
                continue
            assert read("out.tif").tolist() == [[5, 3, 3, 9]]
            with ogr.Open("out.gpkg") as dataset:
                assert [row.geometry().Area() for row in dataset.GetLayer()] == [1, 2, 1]
    assert [message for message in messages if "feature number 2 " not in message] == []
    assert 25 < len(messages) < 75
