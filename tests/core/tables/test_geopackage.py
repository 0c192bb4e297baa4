import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from osgeo_utils.samples import validate_gpkg

from terraburn.core import Cancelled, TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.tables import geopackage

from helpers import UTM, box, raster, read, reference, rows, snapshot, vector

RING = "(0 0,1 0,1 -1,0 0)"


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    raster("dem.tif", [5, 4, 3, 9], "f4", -1)
    raster("mask.tif", [1, 1, 2, 0], "u1")


@pytest.fixture
def package():
    """A raster, two layers with spatial indexes, a view, and a table that GeoPackages know nothing of."""
    gdal.Translate("all.gpkg", "dem.tif", creationOptions=["RASTER_TABLE=dem"])
    vector("all.gpkg", [box(0, 0, 2, 1)], layer_name="lakes")
    vector("all.gpkg", [box(2, 0, 3, 1)], layer_name="old", name=["x"])
    with closing(sqlite3.connect("all.gpkg")) as database:
        database.executescript(
            "CREATE TABLE notes(text); INSERT INTO notes VALUES ('mine'); CREATE VIEW seen AS SELECT * FROM lakes"
        )
    return "all.gpkg"


def layers(path):
    with ogr.Open(path) as dataset:
        return {layer.GetName(): [row.items() for row in layer] for layer in dataset}


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def objections(path):
    return [text for _, text in validate_gpkg.check(path, abort_at_first_error=False, extra_checks=True)]


def no_work(*_):
    raise AssertionError("The work has begun.")


@pytest.mark.parametrize(("given", "name"), [("", "all"), ("|layername=new", "new"), ("|layername=OLD", "OLD")])
def test_only_the_named_layer_is_replaced(given, name, package):
    kept = {title: content for title, content in layers(package).items() if title != name.lower()}
    burn("dem.tif", "mask.tif", "out.tif", regions=package + given)
    table = zonal_statistics("dem.tif", "mask.tif", statistics="max", output=package + given)
    assert bool(table.warnings) == (not given)
    assert [row["dem_max"] for row in layers(package)[name]] == [9, 5, 3]
    burn("dem.tif", "mask.tif", "out.tif", regions=True).regions.write(package + given)

    found = layers(package)
    assert [row["level"] for row in found.pop(name)] == [4, 3]
    assert found == kept
    assert read(package).tolist() == [[5, 4, 3, 9]]
    assert query(package, "SELECT * FROM notes") == [("mine",)]
    assert bool(query(package, "SELECT 1 FROM sqlite_master WHERE name LIKE 'rtree_old%'")) == (name != "OLD")
    assert objections(package) == []


def test_a_replaced_layer_keeps_its_place_and_stays_editable():
    table = zonal_statistics("dem.tif", "mask.tif")
    for name in ("first", 'a"); {0} --', "first"):
        table.write(f"out.gpkg|layername={name}")
    assert list(layers("out.gpkg")) == ["first", 'a"); {0} --']
    with ogr.Open("out.gpkg", 1) as dataset:
        dataset.GetLayer().CreateFeature(ogr.Feature(dataset.GetLayer().GetLayerDefn()))
    assert query("out.gpkg", "SELECT feature_count FROM gpkg_ogr_contents ORDER BY 1") == [(3,), (4,)]


def test_a_program_that_is_editing_the_earlier_result_sees_the_new_one():
    zonal_statistics("dem.tif", "mask.tif", statistics="min", output="out.gpkg")
    with closing(sqlite3.connect("out.gpkg")) as other:
        other.executescript("PRAGMA journal_mode=WAL; DELETE FROM out")
        zonal_statistics("dem.tif", "mask.tif", statistics="max", output="out.gpkg")
        assert other.execute("SELECT dem_max FROM out").fetchall() == [(9,), (5,), (3,)]


@pytest.mark.parametrize("earlier", [b"", b"no database, but long enough to have been one" * 9])
def test_a_file_that_is_no_database_is_replaced(earlier):
    Path("out.gpkg").write_bytes(earlier)
    zonal_statistics("dem.tif", "mask.tif", output="out.gpkg")
    assert len(rows("out.gpkg")) == 3


def test_each_layer_keeps_its_crs():
    vector("all.gpkg", [box(0, 0, 1, 1)], "+proj=laea +lat_0=1 +datum=WGS84", "theirs")
    with_epoch = reference("EPSG:9000")
    with_epoch.SetCoordinateEpoch(2020.5)
    own = reference("+proj=laea +lat_0=2 +datum=WGS84")
    systems = {"own": own, "utm": reference(UTM), "none": None, "epoch": with_epoch, "plain": reference("EPSG:9000")}
    for name, system in [*systems.items(), ("own", own)]:
        with gdal.Open(raster("placed.tif", [1], "u1", 0, crs=None), gdal.GA_Update) as dataset:
            if system:
                dataset.SetSpatialRef(system)
        burn("placed.tif", "placed.tif", "out.tif", regions=f"all.gpkg|layername={name}")
        assert objections("all.gpkg") == []
    with ogr.Open("all.gpkg") as dataset:
        assert dataset.GetLayer("theirs").GetSpatialRef().GetProjParm("latitude_of_center") == 1
        for name, system in systems.items():
            layer = dataset.GetLayer(name)
            assert layer.GetNextFeature().geometry().GetPoint_2D() == (0.5, -0.5)
            found = layer.GetSpatialRef()
            assert found.IsSame(system) if system else found is None
            assert not system or found.GetCoordinateEpoch() == system.GetCoordinateEpoch()


def test_inputs_may_be_other_layers_of_the_file(package):
    for _ in range(2):
        summary = burn_features(package, f"{package}|layername=lakes", "out.tif", regions=f"{package}|layername=old")
    summary.regions.write(package)
    assert layers(package)["old"] == layers(package)["all"]
    assert layers(package)["old"][0]["level"] == 4


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("Lakes", "the input layer 'lakes'"),
        *((name, "no layer of features") for name in ("dem", "notes", "seen")),
        *((name, "reserved") for name in ("gpkg_contents", "layer_styles", "#1")),
        ("a\0b", "plain text"),
    ],
)
def test_what_must_stay_is_refused_before_the_work(layer, cause, package):
    before = snapshot()
    with pytest.raises(TerraburnError, match=cause):
        zonal_statistics(
            "dem.tif", zones=f"{package}|layername=lakes", output=f"{package}|layername={layer}", progress=no_work
        )
    assert snapshot() == before


def test_a_layer_behind_a_virtual_input_is_spared(package):
    source = f"<SrcDataSource>{package}</SrcDataSource><SrcLayer>lakes</SrcLayer>"
    Path("z.vrt").write_text(f'<OGRVRTDataSource><OGRVRTLayer name="z">{source}</OGRVRTLayer></OGRVRTDataSource>')
    with pytest.raises(TerraburnError, match="input layer"):
        zonal_statistics("dem.tif", zones="z.vrt", output=f"{package}|layername=lakes")


def test_a_cancelled_run_changes_nothing(package):
    before = snapshot()
    with pytest.raises(Cancelled):
        zonal_statistics("dem.tif", "mask.tif", output=f"{package}|layername=old", progress=lambda done, _: done < 1)
    assert snapshot() == before


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_disk_that_fills_while_the_layer_goes_in(journal, package):
    labels = raster("labels.tif", np.arange(8000).reshape(40, 200), "i4")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def run(path, room):
        def progress(done, _phase):
            if done == 1:  # The draft is whole.
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

        try:
            zonal_statistics(labels, labels, output=f"{path}|layername=old", progress=progress)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    query(package, f"PRAGMA journal_mode={journal}")
    before, content = snapshot(), layers(package)
    Path("copy.gpkg").write_bytes(before[package])
    run("copy.gpkg", limits[0])
    old_size, new_size = len(before[package]), Path("copy.gpkg").stat().st_size
    Path("copy.gpkg").unlink()
    # With a write-ahead log, the layer is safe once the log holds it.
    last = [new_size // 2, new_size - 4096, new_size - 1] if journal == "DELETE" else []
    for room in (0, old_size // 2, old_size - 1, old_size, old_size + 5000, *last):
        with pytest.raises(TerraburnError, match=r"Cannot (write|add to).*all\.gpkg"):
            run(package, room)
        assert layers(package) == content
        assert snapshot()[package] == before[package]
    assert snapshot() == before


def test_if_the_file_is_busy_the_earlier_dem_comes_back(package, monkeypatch):
    monkeypatch.setattr(geopackage, "SECONDS_TO_WAIT", 0)
    burn("dem.tif", "mask.tif", "out.tif")
    before = snapshot()
    with closing(sqlite3.connect(package)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TerraburnError, match=r"all\.gpkg.*locked"):
            burn("dem.tif", "mask.tif", "out.tif", offset=1, regions=f"{package}|layername=old")
    assert snapshot() == before


def test_a_layer_that_arrives_during_the_run_is_kept():
    def progress(done, _phase):
        if done == 1:
            vector("out.gpkg", [box(0, 0, 1, 1)], layer_name="late")

    zonal_statistics("dem.tif", "mask.tif", output="out.gpkg", progress=progress)
    assert set(layers("out.gpkg")) == {"late", "out"}


def test_a_raster_replaces_only_a_geopackage_that_holds_nothing_else(package):
    for offset in (0, 1):
        burn("dem.tif", "mask.tif", "out.gpkg", offset=offset)
    assert read("out.gpkg").tolist() == [[3, 3, 2, 9]]
    zonal_statistics("dem.tif", "mask.tif", output="out.gpkg|layername=sums")
    before = snapshot()
    for output, held in (("out.gpkg", "sums"), (package, "dem, lakes, old, notes, seen")):
        with pytest.raises(TerraburnError, match=f"also holds {held}"):
            burn("dem.tif", "mask.tif", output, progress=no_work)
    with pytest.raises(TerraburnError, match="name the same file"):
        burn("dem.tif", "mask.tif", "new.gpkg", regions="./new.gpkg|layername=regions", progress=no_work)
    assert snapshot() == before


def test_a_table_does_not_replace_a_raster():
    gdal.Translate("grid.nc", raster("square.tif", np.ones((2, 2))))
    with pytest.raises(TerraburnError, match="also holds a raster"):
        burn("dem.tif", "mask.tif", "out.tif", regions="grid.nc", progress=no_work)


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_a_raster_does_not_replace_a_collection_of_rasters(name):
    square = raster("square.tif", np.ones((2, 2)), "f4", -1)
    for _ in range(2):
        burn(square, square, name)
    with gdal.OpenEx(name, gdal.OF_MULTIDIM_RASTER | gdal.OF_UPDATE) as dataset:
        group = dataset.GetRootGroup()
        axes = [group.CreateDimension(axis, None, None, 3) for axis in "ab"]
        group.CreateMDArray("mine", axes, gdal.ExtendedDataType.Create(gdal.GDT_Float32))
        del group, axes
    with pytest.raises(TerraburnError, match=r"also holds .*mine"):
        burn(square, square, name, progress=no_work)


@pytest.mark.parametrize("name", ["out.xlsx", "out.ods", "out.sqlite"])
def test_other_containers_are_replaced_only_if_they_hold_nothing_else(name):
    for _ in range(2):
        zonal_statistics("dem.tif", "mask.tif", output=name)
    gdal.VectorTranslate(name, vector("f.gpkg", [None], note=["mine"]), accessMode="update", layerName="notes")
    before = snapshot()
    with pytest.raises(TerraburnError, match="also holds notes"):
        zonal_statistics("dem.tif", "mask.tif", output=name, progress=no_work)
    assert snapshot() == before


def test_a_damaged_geopackage_is_not_written_over(package):
    Path(package).write_bytes(Path(package).read_bytes()[:9000])
    with pytest.raises(TerraburnError, match="If it is damaged"):
        zonal_statistics("dem.tif", "mask.tif", output=package, progress=no_work)


@pytest.mark.parametrize(
    ("given", "kind", "written"),
    [
        ([f"POLYGON ({RING})", f"MULTIPOLYGON (({RING}))"], "MULTIPOLYGON", [f"MULTIPOLYGON (({RING}))"] * 2),
        (["POINT (0 0)", "POINT Z (1 0 2)", "POINT M (1 0 3)", None], "POINT", None),
        (["POINT Z (0 0 1)", f"POLYGON ({RING})", "CIRCULARSTRING (0 0,1 1,2 0)"], "GEOMETRY", None),
        ([f"POLYGON ({RING})", "CURVEPOLYGON (CIRCULARSTRING (0 0,2 0,0 0))"], "CURVEPOLYGON", ...),
        ([f"TIN (({RING}))"], "MULTIPOLYGON", [f"MULTIPOLYGON (({RING}))"]),
        ([], "GEOMETRY", None),
    ],
)
def test_a_report_of_any_geometries_is_valid(given, kind, written, package):
    features = vector("f.gpkg", given)
    for path in ("new.gpkg", package):
        burn_features("dem.tif", features, "out.tif", regions=f"{path}|layername=old")
        assert objections(path) == []
        assert query(path, "SELECT geometry_type_name FROM gpkg_geometry_columns WHERE table_name='old'") == [(kind,)]
        with ogr.Open(path) as dataset:
            found = [row.geometry() and row.geometry().ExportToIsoWkt() for row in dataset.GetLayer("old")]
        assert found == ([f"CURVEPOLYGON ({RING})", given[1]] if written is ... else written or given)


def test_empty_geometries_are_flagged_as_gdal_flags_them():
    """`validate_gpkg` looks for that flag in the wrong bit, and so objects to every empty geometry, GDAL's too."""
    features = vector("f.gpkg", ["POINT EMPTY", "POLYGON EMPTY", "POINT (1 0)", "MULTIPOINT EMPTY"])
    burn_features("dem.tif", features, "out.tif", regions="out.gpkg|layername=features")
    stored = "SELECT geom FROM features"
    assert query("out.gpkg", stored) == query(features, stored)
    assert objections("out.gpkg") == objections(features)


def test_sqlite_gets_its_options_by_keyword_as_python_3_15_demands(monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda database, **options: connect(database, **options))
    cells = raster("cells.tif", [[1, 2]], "u1")
    for layer in ("first", "second"):
        zonal_statistics(groupers=cells, output=f"both.gpkg|layername={layer}")
    with ogr.Open("both.gpkg") as dataset:
        assert dataset.GetLayerCount() == 2


@pytest.mark.parametrize("output", ["out.gpkg", "all.gpkg|layername=out"])
@pytest.mark.parametrize(("groupers", "key", "ids"), [(None, "fid", [2, 3]), ("dem.tif", "row_id", [2, 3, 3])])
def test_the_fid_of_a_zone_is_kept_once(groupers, key, ids, output, package):
    zones = vector("zones.gpkg", [box(0, 0, 1, 1), box(1, 0, 2, 1), box(2, 0, 4, 1)])
    with ogr.Open(zones, update=True) as dataset:
        dataset.GetLayer().DeleteFeature(1)
    zonal_statistics("mask.tif", groupers, zones=zones, keep_geometry=True, output=output)
    file, _, _ = output.partition("|")
    with closing(sqlite3.connect(file)) as database:
        columns = database.execute("SELECT name, pk FROM pragma_table_info('out') WHERE name LIKE '%id%'").fetchall()
        assert dict(columns) == {"fid": 0, key: 1}
        assert [fid for (fid,) in database.execute("SELECT fid FROM out")] == ids
