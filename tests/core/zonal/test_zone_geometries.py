"""KEEP_GEOMETRY and `Table.to_geopandas`."""

import numpy as np
import pytest
import shapely
from osgeo import gdal, ogr

from terraburn.core import Cancelled, TerraburnError, burn_features, zonal_statistics
from terraburn.core.tables import write

import oracles
from helpers import box, raster, vector

BOW_TIE = "POLYGON ((0 0, 2 -1, 2 0, 0 -1, 0 0))"
DISC = "CURVEPOLYGON (CIRCULARSTRING (3 -0.5, 4 -0.5, 3 -0.5))"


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


@pytest.mark.parametrize("count", [9, 700])
def test_dissolving_equals_shapely(values, count):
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
