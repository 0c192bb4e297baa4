import numpy as np
import pytest
import shapely

from terraburn.core import TerraburnError, burn_features, zonal_statistics

from helpers import UTM, box, raster, read, vector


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
        burn_features(dem, vector("one.gpkg", [line], crs), "out.tif", **options)
    assert f"Number 1 has a vertex at {spelled}" in str(raised.value)
    assert ("could not be transformed" in str(raised.value)) == (crs != UTM)

    if crs == UTM:
        (warning,) = burn_features(dem, vector("two.gpkg", [box(0, 0, 1, 1), line]), "out.tif", **options).warnings
        assert f"Number 2 has a vertex at {spelled}" in warning
        assert np.argwhere(read("out.tif") == 0).tolist() == [[0, 0]]


@pytest.mark.parametrize("cell_rule", ["center", "fraction"])
def test_a_huge_box_still_stands_for_everywhere(cell_rule):
    zones = vector("z.gpkg", [shapely.box(-1e30, -1e30, 1e30, 1e30), shapely.box(1, -1e16, 1e16, -1)])
    table = zonal_statistics(raster("v.tif", np.ones((3, 3))), zones=zones, cell_rule=cell_rule)
    assert (table["cells"].tolist(), table.warnings) == ([9, 4], [])
