"""Several tables of one run, in one GeoPackage or in two."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from osgeo import ogr
from osgeo_utils.samples import validate_gpkg

from terraburn.core import TerraburnError
from terraburn.core.dem.plan import refuse_collisions
from terraburn.core.feedback import Feedback
from terraburn.core.outputs.staging import Destination, staged
from terraburn.core.tables import geopackage
from terraburn.core.tables.columns import Contents, Geometries
from terraburn.core.tables.write import table_destination, write_table

from helpers import box, reference, snapshot, vector

# Neither has a code, so each draft gives its own the same number.
SYSTEMS = [reference(f"+proj=laea +lat_0={latitude} +lon_0=3 +datum=WGS84") for latitude in (10, 20)]
ONE_FILE = ("all.gpkg|layername=regions", "all.gpkg|layername=profile")


def write_both(paths, values, others=()):
    destinations = [table_destination(name, path, [], True) for name, path in zip(("REGIONS", "PROFILE"), paths)]
    refuse_collisions([], destinations)
    with staged([*destinations, *others]) as stages:
        for stage, value, system in zip(stages, values, SYSTEMS):
            points = Geometries.points(np.zeros(1), np.zeros(1), system.ExportToWkt())
            write_table(stage, Contents({"value": np.array([value])}, geometries=points), Feedback())


def values_in(path):
    with ogr.Open(path) as dataset:
        return {layer.GetName(): [row["value"] for row in layer] for layer in dataset}


@pytest.mark.parametrize("has_other_layer", [False, True])
def test_two_layers_of_one_file_are_written_and_replaced(has_other_layer):
    kept = {"mine": [9]} if has_other_layer else {}
    if has_other_layer:
        vector("all.gpkg", [box(0, 0, 1, 1)], layer_name="mine", value=[9])
    for values in ((1, 2), (3, 4)):
        write_both(ONE_FILE, values)
        assert values_in("all.gpkg") == kept | {"regions": [values[0]], "profile": [values[1]]}
        assert list(snapshot()) == ["all.gpkg"]
        validate_gpkg.check("all.gpkg")
        with ogr.Open("all.gpkg") as dataset:
            systems = [dataset.GetLayer(name).GetSpatialRef() for name in ("regions", "profile")]
            assert [system.ExportToProj4() for system in systems] == [system.ExportToProj4() for system in SYSTEMS]


def test_a_plain_path_beside_a_named_layer():
    for values in ((1, 2), (3, 4)):
        write_both(["all.gpkg", ONE_FILE[1]], values)
        assert values_in("all.gpkg") == {"all": [values[0]], "profile": [values[1]]}


@pytest.mark.parametrize("paths", [ONE_FILE, ("a.gpkg|layername=a", "b.gpkg|layername=b"), ("a.gpkg", "b.csv")])
def test_no_table_changes_if_a_later_output_fails(paths):
    write_both(paths, (1, 2))
    before = snapshot()
    with pytest.raises(TerraburnError, match="wrote no file"):
        write_both(paths, (3, 4), others=[Destination("CHART", "never.html", [])])
    assert snapshot() == before


@pytest.mark.parametrize("busy", ["a.gpkg", "b.gpkg"])
def test_neither_file_changes_while_one_is_being_read(busy, monkeypatch):
    monkeypatch.setattr(geopackage, "SECONDS_TO_WAIT", 0)
    paths = ("a.gpkg|layername=a", "b.gpkg|layername=b")
    write_both(paths, (1, 2))
    with closing(sqlite3.connect(busy, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM gpkg_contents").fetchall()
        with pytest.raises(TerraburnError, match=f"Cannot write.*{busy}.*locked"):
            write_both(paths, (3, 4))
    assert values_in("a.gpkg") | values_in("b.gpkg") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("paths", "cure"),
    [
        (("all.gpkg", "all.gpkg"), "its own layer, as in 'all.gpkg.layername=profile'"),
        (("all.gpkg|layername=x", "all.gpkg|layername=X"), "its own layer"),
        (("all.sqlite|layername=x", "all.sqlite|layername=y"), r"its own\."),
    ],
)
def test_one_place_for_two_tables_is_refused(paths, cure):
    with pytest.raises(TerraburnError, match=f"REGIONS and PROFILE name the same file. Give each {cure}"):
        write_both(paths, (1, 2))
