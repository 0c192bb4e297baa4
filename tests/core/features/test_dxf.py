import numpy as np
import pytest

from terraburn.core import TerraburnError, burn_features, burn_rivers, zonal_statistics

from helpers import drawing, each_value_once, polyline, raster, read, vector

CORNERS = [(0.4, -0.4), (4.6, -0.4), (4.6, -4.6), (0.4, -4.6)]
FLAGGED = polyline(CORNERS, is_closed=True, elevation=12)
CLOSED = [FLAGGED, polyline([*CORNERS, CORNERS[0]], is_closed=False), "0\nCIRCLE\n8\nA\n10\n2.5\n20\n-2.5\n40\n2.2\n"]


@pytest.fixture
def dem():
    """Flat, with a hump in the middle."""
    return raster("dem.tif", np.pad([[11.0]], 2, constant_values=10), crs=None)


@pytest.mark.parametrize("entity", CLOSED)
def test_a_lake_that_is_drawn_as_a_closed_line_is_flattened(dem, entity):
    summary = burn_features(dem, drawing("lake.dxf", entity), "out.tif", statistic="min")
    assert (read("out.tif") == 10).all()
    assert "are taken as the areas that they enclose" in summary.warnings[0]


def test_closed_lines_are_zones_with_an_inside_and_open_ones_stay_lines(dem):
    zones = drawing("z.dxf", FLAGGED, polyline(CORNERS, is_closed=False))
    assert zonal_statistics(dem, zones=zones)["cells"].tolist() == [25, 13]
    assert zonal_statistics(dem, zones=zones, width=[0.5, 0])["cells"].tolist() == [16, 13]


def test_in_other_formats_a_closed_line_is_a_line(dem):
    ring = vector("ring.gpkg", ["LINESTRING (0.4 -0.4, 4.6 -0.4, 4.6 -4.6, 0.4 -4.6, 0.4 -0.4)"])
    assert zonal_statistics(dem, zones=ring)["cells"].tolist() == [16]


@each_value_once
@pytest.mark.parametrize("keywords", [{"method": "z"}, {"method": "constant", "burn_value": 12}])
@pytest.mark.parametrize(
    ("option", "width", "middle"),
    [("", 0.5, 11), ("|option:CLOSED_LINE_AS_POLYGON=NO", 0, 11), ("|option:CLOSED_LINE_AS_POLYGON=YES", 0, 12)],
)
def test_a_width_or_the_option_tells_a_ring_levee_from_a_platform(dem, keywords, option, width, middle):
    levee = drawing("levee.dxf", FLAGGED)
    with pytest.raises(TerraburnError, match=r"ring levees.*CLOSED_LINE_AS_POLYGON=YES.*WIDTH"):
        burn_features(dem, levee, "out.tif", **keywords)
    summary = burn_features(dem, levee + option, "out.tif", width=width, **keywords)
    assert (read("out.tif")[0, 2], read("out.tif")[2, 2]) == (12, middle)
    assert not any("closed lines" in warning for warning in summary.warnings)


def test_a_closed_river_stays_a_line_and_closed_water_is_an_area(dem):
    ring = drawing("ring.dxf", FLAGGED)
    burn_rivers(dem, ring, "moat.tif", depth=1)
    assert (read("moat.tif")[0, 2], read("moat.tif")[2, 2]) == (9, 11)
    river = drawing("river.dxf", polyline([(0.5, -1.5), (4.5, -1.5)], is_closed=False))
    burn_rivers(dem, river, "wide.tif", depth=1, water=ring)
    assert (read("wide.tif") == 9).all()
