"""Which zones there are, their CELL_RULE and WIDTH, and the geometries that KEEP_GEOMETRY gives them."""

import numpy as np
import pandas as pd
import pytest
import shapely
from osgeo import gdal, ogr

from terraburn.core import Cancelled, TerraburnError, burn_features, zonal_statistics
from terraburn.core.geo import geometry
from terraburn.core.tables import write

import oracles
from helpers import any_tiling, box, raster, sweep, vector

BOW_TIE = "POLYGON ((0 0, 2 -1, 2 0, 0 -1, 0 0))"
DISC = "CURVEPOLYGON (CIRCULARSTRING (3 -0.5, 4 -0.5, 3 -0.5))"


@any_tiling
def test_a_zone_far_smaller_than_a_cell_gets_its_value(tile_size, caplog):
    caplog.set_level("INFO", "terraburn")
    zones = vector("z.gpkg", [box(0.1, 0.1, 0.2, 0.2)])
    table = zonal_statistics(raster("v.tif", [1, 3]), zones=zones, statistics="mean,median", tile_size=tile_size)
    assert (table["v_mean"].tolist(), table["v_median"].tolist(), table.warnings) == ([1], [1], [])
    assert table["cells"] == pytest.approx([0.01])
    assert "CELL_RULE is 'fraction', since 1 zone(s) are smaller than 4 cells." in caplog.messages


@pytest.mark.parametrize(
    ("geometries", "cell_rule"),
    [
        ([box(0.3, 0.3, 2.3, 2.3)], "center"),
        ([box(0.3, 0.3, 2.3, 2.2)], "fraction"),
        ([box(0.3, 0.3, 4.3, 1.3)], "center"),
        ([box(0.3, 0.3, 2.6, 2.6) - box(0.8, 0.8, 2.1, 2.1)], "fraction"),
        ([box(0.3, 0.3, 2.3, 1.7) | box(5.3, 0.3, 7.3, 1.7)], "center"),
        ([box(0.3, 0.3, 2.3, 1.7), box(5.3, 0.3, 7.3, 1.7)], "center"),
        ([box(0.2, 0.6, 9.8, 1.4)], "fraction"),  # It has 7.7 cells, and passes between their centres.
        ([box(0.2, 1.1, 9.8, 1.9)], "center"),
        ([box(-9, 0, 0.3, 9)], "center"),
        ([box(12, 0, 13, 1)], "center"),
        ([shapely.LineString([(0, 0), (1, -1), (1, 0)])], "center"),
    ],
)
def test_the_automatic_rule_goes_by_the_smallest_polygon_zone_on_the_raster(geometries, cell_rule):
    zones = vector("z.gpkg", [box(3.3, 3.3, 8.6, 8.6), *geometries], name=["large"] + ["other"] * len(geometries))
    keywords = {"values": raster("v.tif", np.arange(100).reshape(10, 10)), "zones": zones, "zone_fields": "name"}
    expected = zonal_statistics(**keywords, cell_rule=cell_rule).to_pandas()
    pd.testing.assert_frame_equal(zonal_statistics(**keywords, tile_size=3).to_pandas(), expected, rtol=1e-12)


@any_tiling
def test_automatic_fractions_count_in_medians_and_majorities(tile_size):
    slivers, whole_cells = box(0.98, 0, 2.02, 1), box(1, 0, 5, 1)
    grid = {"transform": (0, 1, 0, 0, 0, -1), "crs": "EPSG:4326"}
    table = zonal_statistics(
        raster("v.tif", [1, 9, 1, 2, 4], **grid),
        zones=vector("z.gpkg", [slivers, whole_cells], "EPSG:4326"),
        statistics="median,majority,variety",
        percentiles=[0, 50, 100],
        tile_size=tile_size,
    )
    assert [table[name].tolist() for name in table.columns[-6:]] == [[9, 3], [9, 1], [2, 4], [1, 1], [9, 3], [9, 9]]
    assert table.warnings == []


@any_tiling
def test_every_feature_keeps_a_row_and_its_attributes(tile_size):
    beyond = [box(-3, 0, -1, 2), box(5, 0, 7, 2), box(0, -3, 2, -1), box(0, 5, 2, 7)]
    half = [box(-1, 0, 1, 2), box(3, 0, 5, 2), box(0, -1, 2, 1), box(0, 3, 2, 5)]
    zones = vector("z.gpkg", [box(1, 1, 3, 3), *beyond, *half, None], code=[*range(9), None])
    table = zonal_statistics(
        raster("v.tif", np.ones((4, 4))), raster("g.tif", np.ones((4, 4), "u1")), zones=zones, tile_size=tile_size
    )
    assert table["cells"].tolist() == [4, 0, 0, 0, 0, 2, 2, 2, 2, 0]
    assert table["code"].tolist() == [*range(9), None]
    assert table["g"].tolist() == [1, None, None, None, None, 1, 1, 1, 1, None]
    assert np.isnan(table["v_mean"][1])


def test_null_field_values_form_the_last_zone():
    zones = vector("z.gpkg", [box(n, 0, n + 1, 1) for n in range(4)], a=[None, "x", None, "x"], b=[1, 2, 1, 1])
    table = zonal_statistics(raster("v.tif", [1, 2, 4, 8]), zones=zones, zone_fields="a,b")
    assert list(zip(table["a"], table["b"], table["v_sum"])) == [("x", 1, 8), ("x", 2, 2), (None, 1, 5)]


def test_zones_that_all_miss_are_warned_of():
    table = zonal_statistics(raster("v.tif", [1]), zones=vector("z.shp", [box(5, 5, 6, 6)]), statistics="median")
    assert table["cells"].tolist() == [0]
    assert "No zone has a cell" in table.warnings[0]


def test_no_zones_no_rows():
    assert len(zonal_statistics(raster("v.tif", [1]), zones=vector("z.gpkg", [], a=[]), zone_fields="a")) == 0


@pytest.fixture
def values():
    return raster("v.tif", [1, 2, 4, 8])


def geometries_in(path):
    with gdal.ExceptionMgr(), gdal.OpenEx(path) as dataset:
        return [shapely.from_wkt(row.geometry() and row.geometry().ExportToIsoWkt()) for row in dataset.GetLayer()]


def test_each_row_has_its_zone_in_its_own_crs():
    cells = raster("g.tif", [1, 2, 2, 2], "u1", transform=(0, 1e5, 0, 1e5, 0, -1e5), crs="EPSG:3857")
    shapes = [shapely.box(0, 0, 1.8, 0.9), None, shapely.Point(3, 0.5)]
    zones = vector("z.gpkg", shapes, "EPSG:4326", geometry=list("abc"))
    frame = zonal_statistics(None, cells, zones=zones, keep_geometry=True).to_geopandas()
    assert (frame.crs.to_epsg(), frame["geometry"].tolist()) == (4326, list("aabc"))
    assert frame.geometry.tolist() == [shapes[0], *shapes]


@pytest.mark.parametrize(("count", "at_once"), [(9, 256), (60, 8), sweep(700, 256)])
def test_dissolving_equals_shapely(values, count, at_once, monkeypatch):
    monkeypatch.setattr(geometry, "_POLYGONS_AT_ONCE", at_once)
    random = np.random.default_rng(count)
    polygons = np.array([oracles.random_polygon(random, (9, 9)) for _ in range(count)])
    names = random.choice(["b", "a"], count)
    zones = vector("z.shp", polygons, name=names.tolist())
    frame = zonal_statistics(values, zones=zones, zone_fields="name", keep_geometry=True).to_geopandas()
    for name, found in zip("ab", frame.geometry):
        assert found.is_valid
        assert (found ^ shapely.union_all(polygons[names == name])).area < 1e-9


def test_odd_geometries_dissolve_to_what_their_cells_cover(values):
    members = {
        "crossed": [BOW_TIE, box(1, 0, 3, 1), "POLYGON ((0 0, 1 0, 0 0))"],
        "curved": [DISC, box(0, 0, 1, 1), None],
        "empty": [None, "POLYGON EMPTY", "POINT EMPTY"],
        "mixed": [box(0, 0, 1, 1), box(1, 0, 2, 1), "LINESTRING Z (9 9 1, 8 8 1)"],
    }
    shapes = [shape for some in members.values() for shape in some]
    zones = vector("z.gpkg", shapes, name=np.repeat(list(members), 3).tolist())
    table = zonal_statistics(values, zones=zones, zone_fields="name", keep_geometry=True, cell_rule="fraction")
    frame = table.to_geopandas()
    assert frame.area.fillna(0).tolist() == pytest.approx(table["area_m2"])
    assert frame.geometry[2] is None
    assert not frame.geometry[3].has_z
    assert [part.geom_type for part in frame.geometry[3].geoms] == ["Polygon", "LineString"]


def test_dissolving_can_be_cancelled(values):
    zones = vector("z.gpkg", [box(0, 0, 1, 1)] * 2, name=["a", "a"])
    with pytest.raises(Cancelled):
        zonal_statistics(
            values, zones=zones, zone_fields="name", keep_geometry=True, progress=lambda _, phase: "Diss" not in phase
        )


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "fgb", "parquet"])
def test_formats_hold_the_map(values, suffix):
    if suffix == "parquet" and ogr.GetDriverByName("Parquet") is None:
        pytest.skip("This GDAL writes no Parquet.")
    shapes = [box(0, 0, 1, 1), box(1, 0, 2, 1), box(3, 0, 4, 1), None]
    zones = vector("z.gpkg", shapes, name=list("aabc"))
    zonal_statistics(values, zones=zones, zone_fields="name", keep_geometry=True, output=f"out.{suffix}")
    first, second, third = geometries_in(f"out.{suffix}")
    assert (first.equals(box(0, 0, 2, 1)), second.equals(shapes[2]), third) == (True, True, None)


@pytest.mark.parametrize(("output", "reason"), [("out.csv", "KEEP_GEOMETRY"), ("out.shp", "cannot hold")])
def test_a_file_that_cannot_hold_the_map_is_refused_before_the_work(values, output, reason):
    zones, phases = vector("z.gpkg", [box(0, 0, 1, 1), "POINT (1 -1)"]), []
    with pytest.raises(TerraburnError, match=reason):
        zonal_statistics(
            values, zones=zones, keep_geometry=True, output=output, progress=lambda _, phase: phases.append(phase)
        )
    assert "Summarising" not in phases


def test_geometries_repeated_in_many_rows(values, monkeypatch):
    for name, limit in {"GEOMETRY_BYTES_PER_CHUNK": 150, "MANY_REPEATED_BYTES": 99, "MOST_REPEATED_BYTES": 99}.items():
        monkeypatch.setattr(write, name, limit)
    zones = vector("z.gpkg", [box(0, 0, 4, 1)])
    table = zonal_statistics(None, values, zones=zones, keep_geometry=True, output="out.gpkg")
    assert geometries_in("out.gpkg") == [box(0, 0, 4, 1)] * 4
    assert "PIVOT" in table.warnings[0]
    with pytest.raises(TerraburnError, match=r"Only a \.gpkg"):
        table.write("out.fgb")


def test_geometries_must_be_asked_for_and_need_zones(values):
    with pytest.raises(TerraburnError, match="KEEP_GEOMETRY needs ZONES"):
        zonal_statistics(None, values, keep_geometry=True)
    with pytest.raises(TerraburnError, match="KEEP_GEOMETRY"):
        zonal_statistics(None, values).to_geopandas()
    assert zonal_statistics(values, zones=vector("z.gpkg", []), keep_geometry=True).to_geopandas().empty


def test_a_burns_report_as_a_geo_data_frame(values):
    summary = burn_features(values, vector("f.gpkg", [DISC]), "out.tif", regions=True)
    frame = summary.regions.to_geopandas()
    assert (frame.crs.to_epsg(), frame.cells.tolist()) == (32617, [1])
    assert frame.area.tolist() == pytest.approx([np.pi / 4], 1e-3)


def test_a_null_width_skips_only_lines_and_points():
    zones = vector("z.gpkg", ["POINT (1.5 -0.5)"] * 2 + [box(0, 0, 2, 1)], name=list("abc"), wide=[2.5, None, None])
    table = zonal_statistics(
        raster("v.tif", [1, 2, 4]), zones=zones, zone_fields="name", width="WIDE", cell_rule="center"
    )
    assert (table.columns[:2], table["cells"].tolist()) == (["name", "cells"], [3, 0, 2])
    assert "WIDTH is NULL, the first being number 2" in table.warnings[0]


def test_a_width_is_never_ignored_in_silence():
    values = raster("v.tif", [1, 2, 4])
    for width in (5, "wide", [1, 2]):
        with pytest.raises(TerraburnError, match="WIDTH needs ZONES"):
            zonal_statistics(values, values, width=width)
    with pytest.raises(TerraburnError, match="has only polygons"):
        zonal_statistics(values, zones=vector("p.gpkg", [box(0, 0, 1, 1)]), width=5)
    mixed = vector("m.gpkg", [box(0, 0, 1, 1), "POINT (0.5 -0.5)"])
    table = zonal_statistics(values, zones=mixed, width=5, cell_rule="center")
    assert table["cells"].tolist() == [1, 3]
    assert "are taken as they are" in table.warnings[0]
    with pytest.raises(TerraburnError, match="WIDTH"):
        zonal_statistics(values, zones=mixed, width=-1)


def test_shares_around_a_pole_are_refused():
    cells = raster("v.tif", np.ones((4, 36)), transform=(-180, 10, 0, 90, 0, -1), crs="EPSG:4326")
    zones = vector("z.gpkg", ["POINT (0 89.5)"], "EPSG:4326")
    with pytest.raises(TerraburnError, match="way to a pole"):
        zonal_statistics(cells, zones=zones, width=200_000, cell_rule="fraction")
