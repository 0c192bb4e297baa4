import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from terraburn.core import TerraburnError, burn_features, zonal_statistics

from helpers import UTM, box, raster, read, rows, vector


def layer(path, geometries, crs):
    """GDAL fails to note the extent of such geometries, so they are put in behind its back."""
    vector(path, [shapely.Point(0, 0), box(0, 0, 1, 1)], crs)
    with closing(sqlite3.connect(path)) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type='trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        header = b"GP\0\1" + int(crs.partition(":")[2]).to_bytes(4, "little")
        database.execute("DELETE FROM features WHERE fid > ?", [len(geometries)])
        for fid, geometry in enumerate(geometries, 1):
            database.execute("UPDATE features SET geom=? WHERE fid=?", [header + geometry.wkb, fid])
    return path


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("crs", [UTM, "EPSG:32618"])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("vertex", "spelled"), [((1e16, -3e16), "(1e+16, -3e+16)"), ((np.nan, -1), "(NaN, -1)"), ((2, np.inf), "(2, inf)")]
)
def test_a_vertex_that_is_no_place_is_named(vertex, spelled, place, crs):
    vertices = [(0.5, -0.5), (2.5, -2.5)]
    vertices.insert(place, vertex)
    line, dem = shapely.LineString(vertices), raster("dem.tif", np.ones((3, 3)), nodata=-1)
    options = {"method": "constant", "burn_value": 0}
    with pytest.raises(TerraburnError) as raised:
        burn_features(dem, layer("one.gpkg", [line], crs), "out.tif", **options)
    assert f"Number 1 has a vertex at {spelled}" in str(raised.value)
    assert ("could not be transformed" in str(raised.value)) == (crs != UTM)

    if crs == UTM:
        features = layer("two.gpkg", [line, box(0, 0, 1, 1)], crs)
        (warning,) = burn_features(dem, features, "out.tif", regions="regions.gpkg", **options).warnings
        assert f"Number 1 has a vertex at {spelled}" in warning
        assert np.argwhere(read("out.tif") == 0).tolist() == [[0, 0]]
        assert [row["cells"] for row in rows("regions.gpkg")] == [0, 1]


@pytest.mark.parametrize("cell_rule", ["center", "fraction"])
def test_a_huge_box_still_stands_for_everywhere(cell_rule):
    zones = vector("z.gpkg", [shapely.box(-1e30, -1e30, 1e30, 1e30), shapely.box(1, -1e16, 1e16, -1)])
    table = zonal_statistics(raster("v.tif", np.ones((3, 3))), zones=zones, cell_rule=cell_rule)
    (warning,) = table.warnings
    assert table["cells"].tolist() == [9, 4] and warning.startswith("2 zone(s) of 2 reach beyond")
