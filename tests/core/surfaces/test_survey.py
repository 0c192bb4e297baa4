import numpy as np
import pytest
import shapely
from pyproj import Transformer
from shapely import LineString, Point
from surfaces import centres, layer, surfaced

from terraburn.core import TerraburnError, burn_surface

from helpers import raster, read, snapshot, vector

GROUND = np.full((20, 20), 300.0)
X, Y = centres(GROUND.shape)
LAKE = shapely.box(2, 2, 18, 18)


def corners(z):
    return [Point(x, y, z) for x in (5, 15) for y in (5, 15)]


@pytest.mark.parametrize("placeholder", [-9999, -999, -32768, 3.4e38, None])
def test_placeholders_are_left_out_and_named(placeholder):
    fields = {"z": [296.0] * 4 + [placeholder]}
    result, summary = surfaced(GROUND, fields, survey=[*corners(1), Point(9, 9, 1)], z_field="z")
    assert (result[5:15, 5:15] == 296).all()
    (warning,) = summary.warnings
    assert warning.startswith("1 point(s) are left out") and "in feature number 5 of" in warning


def test_a_line_goes_straight_past_a_vertex_without_a_height():
    result, _ = surfaced(GROUND, survey=[*corners(296), LineString([(5, 9.5, 294), (9, 9.5, -9999), (15, 9.5, 294)])])
    np.testing.assert_allclose(result[9, 5:15], 294)


@pytest.mark.parametrize("ground", [GROUND, GROUND * 0 - 9999])
def test_a_zero_far_from_the_terrain_is_refused(ground):
    with pytest.raises(TerraburnError, match="a height of 0 in feature number 5 of"):
        surfaced(ground, survey=[*corners(296), Point(9, 9, 0)])


def test_a_survey_that_was_drawn_flat_is_refused():
    with pytest.raises(TerraburnError, match=r"a height of 0 in features number 1, .* and 1 more of"):
        surfaced(GROUND, survey=corners(0))
    with pytest.raises(TerraburnError, match=r"has no heights in its Z\. Set Z_FIELD"):
        surfaced(GROUND, survey=shapely.force_2d(corners(0)))


def test_a_zero_near_the_sea_is_a_height():
    result, summary = surfaced(GROUND * 0 + 6, survey=[*corners(5), Point(9.5, 9.5, 0)])
    assert (result[9, 9], summary.warnings) == (0, [])


@pytest.mark.parametrize("sign", [1, -1])
def test_depths_lie_below_the_median_of_the_shore(sign, caplog):
    caplog.set_level("INFO")
    ground = np.where(shapely.contains_xy(LAKE, X, Y), 280, GROUND)
    ground[1, :9] = 320
    result, summary = surfaced(ground, survey=corners(4 * sign), area=[LAKE], values="depths", offset=0.5)
    assert (result[5:15, 5:15] == 295.5).all() and "The water level is 300." in caplog.messages
    assert ["are negative, so those are taken" in text for text in summary.warnings] == [True] * (sign < 0)


def test_depths_that_are_taken_for_heights_show_along_the_edge():
    _, summary = surfaced(GROUND, survey=corners(4), area=[LAKE])
    assert summary.warnings[0].startswith("Along its edge, the survey lies a median of 296.00 below the DEM.")


@pytest.mark.parametrize("area", [{}, {"area": [shapely.box(6, 0, 14, 20)]}])
def test_the_log_tells_the_difference_along_the_edge(area, caplog):
    caplog.set_level("INFO")
    surfaced(GROUND, survey=[LineString([(2, y, 301.25), (10, y, 295), (18, y, 301.25)]) for y in (8, 12)], **area)
    difference = "1.88 below" if area else "1.48 below"
    assert f"Along its edge, the survey lies a median of {difference} the DEM." in caplog.messages


@pytest.mark.parametrize(("values", "z", "expected"), [("heights", 1000, 304.8), ("depths", 10, 296.952)])
def test_z_follows_the_vertical_crs(values, z, expected):
    survey = layer("feet", corners(z), "EPSG:32617+8228")
    result, _ = surfaced(GROUND, survey=survey, area=[LAKE], values=values)
    assert result[9, 9] == pytest.approx(expected)


def test_another_datum_is_refused():
    dem = raster("dem.tif", GROUND, crs="EPSG:32617+5773")
    with pytest.raises(TerraburnError, match="is measured from North American Vertical Datum 1988"):
        burn_surface(dem, "out.tif", survey=layer("other", corners(296), "EPSG:32617+5703"))


@pytest.mark.parametrize("dem_crs", ["EPSG:32617", "EPSG:4326"])
def test_soundings_beside_the_dem_count_in_any_crs(dem_crs):
    transform = (500_000, 1, 0, 4e6, 0, -1) if dem_crs == "EPSG:32617" else (-81, 1e-5, 0, 36.14, 0, -1e-5)
    cells = np.array([(-300, -300), (300, -300), (0, 300)])
    x, y = (cells * [transform[1], transform[5]] + [transform[0], transform[3]]).T
    points = shapely.points(
        *Transformer.from_crs(dem_crs, 3857, always_xy=True).transform(x, y), 296 + cells[:, 0] / 100
    )
    dem = raster("dem.tif", GROUND, transform=transform, crs=dem_crs)
    burn_surface(dem, "out.tif", survey=vector("survey.gpkg", points, "EPSG:3857"))
    np.testing.assert_allclose(read("out.tif"), 296 + X / 100, atol=1e-6)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "Give either SURFACE"),
        ({"surface": GROUND, "survey": corners(1)}, "Give either SURFACE"),
        ({"surface": GROUND, "centerline": [LAKE.exterior]}, "CENTERLINE is for a SURVEY"),
        ({"survey": corners(1), "values": "depths"}, "VALUES 'depths' needs AREA"),
        ({"survey": corners(1), "z_field": "depth"}, "Z_FIELD: .* has no field 'depth'"),
        ({"survey": []}, "has no points or lines"),
        ({"survey": corners(1), "area": [LAKE.exterior]}, "lines or points in feature number 1 of"),
        ({"survey": corners(1), "area": [shapely.box(90, 90, 99, 99)]}, "no polygon of .* lies on the DEM"),
        ({"survey": corners(1), "area": [shapely.box(0, 0, 2, 2)]}, "Nothing of .* lies in an AREA"),
        ({"survey": corners(1), "centerline": [LAKE]}, "has no line near the DEM"),
        ({"survey": [*corners(1), Point(1e9, 0, 1)]}, "Delete any stray points"),
        ({"survey": corners(1), "area": [shapely.box(0, 0, 20, 20)], "values": "depths"}, "no height on the shore"),
        ({"surface": GROUND, "blend": 2000}, "Give at most 1024 m"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        surfaced(GROUND, **keywords)
    assert not [name for name in snapshot() if "out" in name]


def test_deep_soundings_far_from_the_shore_are_no_sign_of_a_wrong_datum(caplog):
    caplog.set_level("INFO")
    _, summary = surfaced(np.full((90, 90), 300.0), survey=[Point(45, 45, 285)], area=[Point(45, 45).buffer(40)])
    assert summary.warnings == [] and "Those points lie about 40 m inside the outline." in caplog.text
