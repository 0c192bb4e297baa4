"""Every format that QGIS offers for a table."""

import json
import resource
import shutil
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import QgsProcessingParameterFeatureSink, QgsVectorLayer

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.feedback import Feedback
from terraburn.core.outputs.staging import staged
from terraburn.core.tables.table import contents_of
from terraburn.core.tables.write import table_destination, write_table

from helpers import box, combinations, raster, rows, snapshot, sweep, vector

OFFERED = QgsProcessingParameterFeatureSink("OUTPUT").supportedOutputVectorLayerExtensions()
# These have fixed columns of their own, or need a model of the data.
UNSUITABLE = {"000", "dgn", "dxf", "gpx", "ili", "itf", "xtf"} & set(OFFERED)
SUITABLE = [suffix for suffix in [*OFFERED, "dbf", "kmz", "mif"] if suffix not in UNSUITABLE]
RING = "(0 0,1 0,1 -1,0 0)"
RING_Z = "(2 0 7,3 0 8,3 -1 9,2 0 7)"
CIRCLE = "CURVEPOLYGON (CIRCULARSTRING (3.0 -0.5,4.0 -0.5,3.0 -0.5))"


def no_work(_fraction, phase):
    assert phase in ("Starting", "Reading the features")


def write_with_room(table, path, room):
    """The limit begins with the last phase, so that it meets the file itself and not a draft of it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    last_phase = "Writing the table" if path.endswith((".csv", ".gpkg")) else "Converting the table"

    def progress(_fraction, phase):
        if phase == last_phase:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    try:
        with staged([table_destination("REGIONS", path, [], spatial=True)]) as (stage,):
            write_table(stage, contents_of(table), Feedback(progress))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", SUITABLE)
@pytest.mark.parametrize("stride", [3, sweep(1)])
def test_a_write_that_fails_anywhere_is_an_error_and_keeps_the_earlier_output(suffix, stride, dem):
    table = burn(dem, raster("mask.tif", [1, 2, 3, 4], "u1"), "out.tif", regions=True).regions
    Path("place").mkdir()
    path = f"place/out.{suffix}"
    table.write(path)
    if suffix != "sql":
        assert [int(row["region"]) for row in rows(path)] == [1, 2, 3, 4]
    size = max(len(content) for content in snapshot("place").values() if content)
    for folder in Path("place").glob("*/"):  # A folder is never replaced.
        if folder.is_dir():
            shutil.rmtree(folder)
    before = snapshot()
    # The time of day is compressed with these, which changes their size by a few bytes.
    last = size - 8 if suffix in ("xlsx", "ods", "kmz", "gpkg.zip") else size - 1
    for room in (0, 1, size // 3, size // 2, size - 30, last - 1, last)[::stride]:
        with pytest.raises(TerraburnError, match=rf"Cannot write '.*out\.{suffix}': (File too large|.*disk I/O error)"):
            write_with_room(table, path, room)
        assert snapshot() == before
    write_with_room(table, path, size + 8)
    assert not [name for name in gdal.ReadDir("/vsimem/") or [] if "terraburn" in name]


def test_a_format_that_gdal_cannot_write_in_memory(dem, mask):
    table = burn(dem, mask, "out.tif", regions="out.nc").regions
    table.write("out.nc")
    assert [row["level"] for row in rows("out.nc")] == [4, 3]
    before, size = snapshot(), Path("out.nc").stat().st_size
    for room in (0, size // 2, size - 1):
        with pytest.raises(TerraburnError, match=r"Cannot write.*out\.nc"):
            write_with_room(table, "out.nc", room)
    assert snapshot() == before


@pytest.mark.parametrize("suffix", sorted(UNSUITABLE))
def test_a_format_that_cannot_hold_a_table_is_refused_before_the_work(suffix, dem, mask, polygons):
    before = snapshot()
    with pytest.raises(TerraburnError, match="cannot hold this table"):
        zonal_statistics(dem, mask, output=f"out.{suffix}", progress=no_work)
    with pytest.raises(TerraburnError, match="cannot hold this table"):
        burn(dem, mask, "out.tif", regions=f"out.{suffix}", progress=no_work)
    with pytest.raises(TerraburnError, match="cannot hold this table"):
        burn_features(dem, polygons, "out.tif", regions=f"out.{suffix}", progress=no_work)
    assert snapshot() == before


@pytest.mark.parametrize("suffix", [suffix for suffix in SUITABLE if suffix not in ("shp", "gxt", "txt", "sql")])
def test_a_table_without_geometries(suffix, dem, mask):
    zonal_statistics(dem, mask, output=f"out.{suffix}")
    assert [float(row["dem_sum"]) for row in rows(f"out.{suffix}")] == [9, 9, 3]


def test_a_geometry_that_the_format_refuses_is_found_before_the_burn(dem):
    features = vector("f.gpkg", [box(0, 0, 1, 1), "POINT (2.5 -0.5)"])
    with pytest.raises(TerraburnError, match=r"Shapefile cannot hold this table: .*POINT"):
        burn_features(dem, features, "out.tif", regions="out.shp", progress=no_work)


def test_too_many_columns_are_refused_before_the_work_except_in_a_csv(mask):
    bands = raster("bands.tif", np.ones((666, 1, 4)), "u1")
    for name in ("out.gpkg", "out.xlsx"):
        with pytest.raises(TerraburnError, match=r"2,001 columns, but only a \.csv"):
            zonal_statistics(bands, mask, statistics="min,max,sum", output=name, progress=no_work)
    table = zonal_statistics(bands, mask, statistics="min,max,sum", output="out.csv")
    assert Path("out.csv").read_text().splitlines()[0].split(",") == table.columns


def test_the_most_columns_fit_beside_a_geometry(dem):
    fields = {f"f{number}": number for number in range(1998 - 11)}
    point = {"type": "Point", "coordinates": [0, 0]}
    Path("f.json").write_text(json.dumps({"type": "Feature", "geometry": point, "properties": fields}))
    burn_features(dem, "f.json", "out.tif", regions="out.gpkg")
    with ogr.Open("out.gpkg") as dataset:
        assert dataset.GetLayer().GetNextFeature().GetFieldCount() == 1998


@pytest.mark.parametrize(
    ("suffix", "stem"),
    combinations(["gpkg", "csv", "shp", "xlsx", "fgb", "kml", "sqlite", "gml"], ["#1", "a b%20 'c'"]),
)
def test_odd_names_work_twice(stem, suffix, dem, mask):
    for _ in range(2):
        burn(dem, mask, "out.tif", regions=f"{stem}.{suffix}")
    assert len(rows(f"{stem}.{suffix}")) == 2


@pytest.mark.parametrize("suffix", ["gpkg", "csv", "shp", "fgb"])
def test_a_name_that_is_nearly_too_long(suffix, dem, mask):
    burn(dem, mask, "out.tif", regions=f"{'é' * 120}.{suffix}")
    assert len(rows(f"{'é' * 120}.{suffix}")) == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [("x" * 300, "too long"), ("x" * 250, "too long"), ("a\0b", "character"), ("\ud800", "character")],
)
def test_impossible_names_are_refused_before_the_work(name, cause, dem, mask):
    with pytest.raises(TerraburnError, match=f"^OUTPUT.*{cause}"):
        zonal_statistics(dem, mask, output=f"{name}.gpkg", progress=no_work)
    with pytest.raises(TerraburnError, match=f"^OUTPUT.*{cause}"):
        burn(dem, mask, f"{name}.tif", progress=no_work)


def report(processing, through_qgis, dem, features, regions):
    if not through_qgis:
        return burn_features(dem, features, "out.tif", regions=regions)
    parameters = {"INPUT": dem, "FEATURES": features, "OUTPUT": "out.tif", "REGIONS": regions}
    return processing.run("terraburn:burnfeatures", parameters)["REGIONS"]


def geometries(path):
    with ogr.Open(path) as dataset:
        return [row.geometry() and row.geometry().Clone() for row in dataset.GetLayer()]


@pytest.mark.parametrize(
    ("suffix", "more"),
    combinations(
        ["gpkg", "fgb", "shp", "geojson", "gml", "parquet", "arrow", "sqlite", "kml", "tab"],
        [[], [CIRCLE], ["POLYGON EMPTY", None], ["LINESTRING (0 -0.5,1 -0.5)"]],
    ),
)
def test_mixed_geometries_are_kept(more, suffix, dem):
    given = [f"POLYGON ({RING})", f"MULTIPOLYGON Z (({RING_Z}))", *more]
    features = vector("f.gpkg", given)
    if suffix == "arrow" or (suffix == "shp" and "LINE" in str(more)) or (suffix == "tab" and None in more):
        with pytest.raises(TerraburnError, match="cannot hold"):
            burn_features(dem, features, "out.tif", regions=f"out.{suffix}", progress=no_work)
        return
    warnings = " ".join(burn_features(dem, features, "out.tif", regions=f"out.{suffix}").warnings)
    written = geometries(f"out.{suffix}")
    assert [bool(one and not one.IsEmpty()) for one in written] == [bool(one and "EMPTY" not in one) for one in given]
    if suffix != "kml":  # Which is in degrees.
        assert [one.Area() for one in written[:2]] == pytest.approx([0.5, 0.5], abs=0.05)
    assert ("drops the Z" in warnings) == (suffix == "tab")
    if suffix != "tab":
        assert written[1].GetEnvelope3D()[4:] == (7, 9)
    if more == [CIRCLE]:
        assert written[2].HasCurveGeometry(True) != ("has no curves" in warnings)


def test_a_temporary_layer_keeps_mixed_geometries(processing, dem):
    given = [f"POLYGON ({RING})", f"MULTIPOLYGON Z (({RING_Z}))", CIRCLE, "POLYGON EMPTY", None]
    layer = report(processing, True, dem, vector("f.gpkg", given), "memory:")
    flat, with_z, curved, empty, missing = (row.geometry() for row in layer.getFeatures())
    assert (flat.area(), flat.constGet().is3D()) == (0.5, False)
    assert [vertex.z() for vertex in with_z.vertices()] == [7, 8, 9, 7]
    assert curved.constGet().hasCurvedSegments()
    assert (empty.isEmpty(), empty.isNull(), missing.isNull()) == (True, False, True)


@pytest.fixture
def with_moments_and_blobs():
    with ogr.Open(vector("f.gpkg", [box(0, 0, 1, 1)] * 4), 1) as dataset:
        dataset.ExecuteSQL("ALTER TABLE features ADD COLUMN at DATETIME")
        dataset.ExecuteSQL("ALTER TABLE features ADD COLUMN data BLOB")
        for fid, values in enumerate(
            ["'2020-01-01T10:00:00.250+02:00', x'00ff8000'", "'2020-01-01T09:00:00Z', x'41'", "NULL, NULL"], 1
        ):
            dataset.ExecuteSQL(f"UPDATE features SET (at, data) = ({values}) WHERE fid = {fid}")
        dataset.ExecuteSQL("UPDATE features SET at = '2020-01-01T08:00:00.250Z', data = x'' WHERE fid = 4")
    return "f.gpkg"


@pytest.mark.parametrize(
    ("through_qgis", "output"),
    combinations([False, True], ["out.gpkg", "out.fgb", "out.parquet", "out.sqlite", "out.csv", "out.geojson"]),
)
def test_time_zones_and_blobs_are_kept(output, through_qgis, processing, dem, with_moments_and_blobs):
    report(processing, through_qgis, dem, with_moments_and_blobs, output)
    with ogr.Open(output) as dataset:
        first, second, third, _ = dataset.GetLayer()
    texts = [row.GetFieldAsISO8601DateTime("at") for row in (first, second)]
    assert [datetime.fromisoformat(text) for text in texts] == [
        datetime(2020, 1, 1, 8, 0, 0, 250_000, timezone.utc),
        datetime(2020, 1, 1, 9, tzinfo=timezone.utc),
    ]
    is_text = output.endswith(("csv", "geojson"))
    assert (bytes.fromhex(first["data"]) if is_text else first.GetFieldAsBinary("data")) == b"\0\xff\x80\0"
    assert not third["at"]
    assert not third["data"]


def test_a_temporary_layer_keeps_time_zones_and_blobs(processing, dem, with_moments_and_blobs):
    layer = report(processing, True, dem, with_moments_and_blobs, "memory:")
    given = list(QgsVectorLayer(with_moments_and_blobs).getFeatures())[:2]
    for before, after in zip(given, layer.getFeatures()):
        assert (after["at"], after["at"].offsetFromUtc()) == (before["at"], before["at"].offsetFromUtc())
        assert after["data"] == before["data"]


def test_a_script_gets_moments_in_utc_and_equal_ones_are_one_zone(dem, with_moments_and_blobs):
    table = zonal_statistics(dem, zones=with_moments_and_blobs, zone_fields="at")
    assert table["at"].tolist() == [datetime(2020, 1, 1, 8, 0, 0, 250_000), datetime(2020, 1, 1, 9), None]
    assert table["at"].dtype == table.to_pandas()["at"].dtype == "M8[ms]"


@pytest.mark.parametrize("suffix", ["shp", "xlsx", "ods", "kml", "gml", "tab"])
def test_a_format_without_blobs_has_them_as_text(suffix, dem, with_moments_and_blobs):
    burn_features(dem, with_moments_and_blobs, "out.tif", regions=f"out.{suffix}")
    assert rows(f"out.{suffix}")[0]["data"].lower() == "00ff8000"
