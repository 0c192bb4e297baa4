import numpy as np
import pytest
import shapely
from scipy.interpolate import LinearNDInterpolator
from shapely import LineString, Point
from surfaces import centres, surfaced

from terraburn.core import TerraburnError, burn_surface

from helpers import any_tiling, raster, read, seeds, vector

GROUND = np.full((30, 40), 10.0)
X, Y = centres(GROUND.shape)
LAKE = shapely.box(5, 5, 35, 25)


def soundings(seed, count=60):
    return np.random.default_rng(seed).uniform((-4, -4, 2), (44, 34, 8), (count, 3))


@any_tiling
def test_soundings_on_a_plane_give_it_within_their_hull(tile_size):
    places = np.random.default_rng(0).uniform(3, 27, (20, 2))
    points = shapely.points(np.column_stack([places, 2 + places @ [0.1, 0.05]]))
    result, summary = surfaced(GROUND, survey=points, tile_size=tile_size)
    is_inside = shapely.contains_xy(shapely.MultiPoint(places).convex_hull, X, Y)
    np.testing.assert_allclose(result, np.where(is_inside, 2 + 0.1 * X + 0.05 * Y, 10), atol=1e-12)
    assert (summary.burned_cells, summary.warnings, summary.region_count) == (is_inside.sum(), [], None)
    assert summary.cut_m3 == pytest.approx((10 - result).sum())


@pytest.mark.parametrize("seed", seeds(3, 30))
def test_points_give_what_scipy_gives(seed):
    points = soundings(seed, [60, 4, 900][seed % 3])
    result, _ = surfaced(GROUND, survey=shapely.points(points), tile_size=16)
    np.testing.assert_allclose(result, LinearNDInterpolator(points[:, :2], points[:, 2], 10)(X, Y), atol=1e-9)


@pytest.mark.parametrize(
    ("transform", "crs", "stretch"),
    [((0, 1, 0, 0, 0, -3), "EPSG:32617", (1, 3)), ((7, 1e-5, 0, 60, 0, -1e-5), "EPSG:4326", (0.55800, 1.11412))],
)
def test_triangles_are_those_of_the_ground_whatever_the_shape_of_the_cells(transform, crs, stretch):
    points = soundings(1)
    on_map = points * [transform[1], transform[5], 1] + [transform[0], transform[3], 0]
    dem = raster("dem.tif", GROUND, transform=transform, crs=crs)
    burn_surface(dem, "out.tif", survey=vector("survey.gpkg", shapely.points(on_map), crs))
    expected = LinearNDInterpolator(points[:, :2] * stretch, points[:, 2], 10)(X * stretch[0], Y * stretch[1])
    np.testing.assert_allclose(read("out.tif"), expected, atol=1e-6)


def test_soundings_at_the_centres_of_cells_all_count():
    bed = np.random.default_rng(0).uniform(2, 8, (10, 12))
    result, _ = surfaced(GROUND, survey=shapely.points(X[3:13, 4:16], Y[3:13, 4:16], bed).ravel())
    expected = GROUND.copy()
    expected[3:13, 4:16] = bed
    np.testing.assert_allclose(result, expected, atol=1e-12)


def test_a_line_is_an_edge_however_near_the_points_beside_it():
    ditch = LineString([(0.5, 15.5, 2), (39.5, 15.5, 3)])
    beside = [Point(x, y, 9) for x in range(2, 39, 3) for y in (15.3, 15.7)]
    result, _ = surfaced(GROUND, survey=[ditch, *beside])
    np.testing.assert_allclose(result[15], np.linspace(2, 3, 40), atol=1e-12)


def test_the_faces_of_a_design_are_kept():
    faces = [[(0, 15, 2), (40, 15, 2), (20, y, 7)] for y in (10, 20)]
    result, _ = surfaced(GROUND, survey=map(shapely.Polygon, faces))
    np.testing.assert_allclose(result[11:19, 20], 2 + abs(Y[11:19, 20] - 15))


def test_contours_take_their_heights_from_a_field():
    contours = [shapely.box(20 - r, 15 - r, 20 + r, 15 + r).exterior for r in (4, 12)]
    result, _ = surfaced(GROUND, {"Level": [5.0, 9.0]}, survey=contours, z_field="level")
    distances = np.maximum(abs(X - 20), abs(Y - 15))
    np.testing.assert_allclose(result, np.where(distances < 12, 5 + (distances - 4).clip(0) / 2, 10))


def test_points_in_one_place_give_their_mean():
    corners = [Point(x, y, 6) for x in (5, 35) for y in (5, 25)]
    result, summary = surfaced(GROUND, survey=[*corners, corners[0], Point(20.5, 15.5, 2), Point(20.5, 15.5, 3)])
    assert result[15, 20] == 2.5
    (warning,) = summary.warnings
    assert warning.startswith("In 1 place(s), points coincide or lines cross at different heights")
    assert "by 1, in features number 6, number 7 of" in warning and warning.endswith("at (20.5, -15.5).")


@pytest.mark.parametrize(("other", "warns"), [(4, False), (6, True)])
def test_lines_that_cross_meet_at_their_mean(other, warns):
    lines = [LineString([(0.5, 15.5, 4), (39.5, 15.5, 4)]), LineString([(20.5, 0, other), (20.5, 30, other)])]
    result, summary = surfaced(GROUND, survey=lines)
    assert result[15, 20] == pytest.approx((4 + other) / 2)
    assert ["in features number 1, number 2 of" in text for text in summary.warnings] == [True] * warns


def test_the_walls_of_a_section_stay_upright():
    sections = [LineString([(x, 5, 9), (x, 10, 9), (x, 10, 4), (x, 20, 4), (x, 20, 9)]) for x in (0, 40)]
    result, summary = surfaced(GROUND, survey=sections)
    np.testing.assert_allclose(result[:, 17], [10] * 5 + [9] * 5 + [4] * 10 + [10] * 10)
    assert summary.warnings == []


@pytest.mark.parametrize("survey", [[Point(5, 5, 3)], shapely.points([(5, 5, 3), (6, 7, 3), (8, 11, 3)])])
def test_points_that_span_no_surface_are_refused(survey):
    with pytest.raises(TerraburnError, match=r"features? number 1.* too few to span a surface, or all lie on one line"):
        surfaced(GROUND, survey=survey)


def test_the_surface_meets_the_dem_at_the_outline():
    ground = 10 + 0.1 * X + 0.2 * Y
    result, _ = surfaced(ground, survey=[Point(20, 15, 15)], area=[Point(20, 15).buffer(12)])
    np.testing.assert_allclose(result, ground, atol=1e-9)


def test_one_sounding_makes_a_cone():
    result, summary = surfaced(GROUND, survey=[Point(20, 15, 4)], area=[Point(20, 15).buffer(12, 64)])
    np.testing.assert_allclose(result, np.minimum(4 + np.hypot(X - 20, Y - 15) / 2, 10), atol=0.01)
    assert (summary.region_count, summary.skipped_regions, summary.warnings) == (1, 0, [])


def test_only_an_areas_own_survey_counts():
    areas = [shapely.box(2, 2, 18, 28), shapely.box(18, 2, 30, 28), shapely.box(32, 2, 38, 28)]
    own = [Point(10, 15, 8), Point(16, 9, 9)]
    alone, _ = surfaced(GROUND, survey=own, area=areas[:1])
    result, summary = surfaced(GROUND, survey=[*own, Point(19, 15, 1), Point(1, 1, 1)], area=areas)
    np.testing.assert_array_equal(result[:, :18], alone[:, :18])
    assert result[:, 18:30].min() < 6 and (result[:, 30:] == 10).all()
    assert (summary.region_count, summary.skipped_regions) == (3, 1)
    assert ["No point of the survey lies in feature number 3 of" in text for text in summary.warnings] == [True]


def test_an_island_is_kept_and_has_a_shore():
    lake = LAKE - shapely.box(18, 13, 22, 17)
    result, _ = surfaced(GROUND, survey=shapely.points([(10, 15, 4), (30, 15, 4), (20, 15, 1)]), area=[lake])
    assert (result[13:17, 18:22] == 10).all() and 9 < result[15, 17] < 10 and result.min() >= 4


def test_a_lake_without_returns_is_filled_from_its_shore():
    ground = np.where(shapely.contains_xy(LAKE, X, Y), -9999, GROUND)
    ground[:6, 10:20] = -9999
    keywords = {"survey": [Point(20, 15, 4)], "area": [LAKE]}
    expected, _ = surfaced(GROUND, **keywords)
    np.testing.assert_array_equal(surfaced(ground, **keywords)[0][5:25], expected[5:25])
    np.testing.assert_array_equal(surfaced(ground, fill_voids=False, **keywords)[0], ground)


def test_without_any_dem_on_its_outline_the_surface_ends_at_the_survey():
    result, summary = surfaced(GROUND * 0 - 9999, survey=[shapely.force_3d(shapely.box(9, 9, 20, 20), 4)], area=[LAKE])
    assert (result[9:20, 9:20] == 4).all() and summary.burned_cells == 121
    assert "The DEM has no height on the outline of feature number 1 of" in summary.warnings[0]


def test_an_area_may_reach_far_beyond_the_dem():
    result, _ = surfaced(
        GROUND, survey=[LineString([(-90, 15.5, 4), (90, 15.5, 4)])], area=[shapely.box(-1e6, 5, 1e6, 25)]
    )
    np.testing.assert_allclose(result[15], 4)
    assert (result[:5] == 10).all() and (np.diff(result[5:16, 20]) < 0).all()


@pytest.mark.parametrize("seed", seeds(3, 40))
def test_no_height_is_out_of_range_and_tiles_change_no_cell(seed):
    random = np.random.default_rng(seed)
    ground = random.uniform(9, 12, GROUND.shape)
    survey = [*shapely.points(soundings(seed, 30)), *(LineString(soundings([seed, n], 3)) for n in range(6))]
    areas = [shapely.MultiPoint(soundings([seed, 9, n], 5)[:, :2]).convex_hull for n in range(2)]
    keywords = {"survey": survey, "area": areas, "blend": [0, 3.3][seed % 2]}
    if seed % 3 == 2:
        keywords["centerline"] = [LineString([(-5, 9), (14, 19), (25, 11), (45, 17)])]
    result, summary = surfaced(ground, **keywords)
    assert result.min() >= 2 and result.max() <= 12
    is_inside = shapely.contains_xy(shapely.union_all(areas), X, Y)
    assert summary.burned_cells == is_inside.sum() and (result[~is_inside] == ground[~is_inside]).all()
    tiled, tiled_summary = surfaced(ground, **keywords, tile_size=[7, 3, 16][seed % 3], threads=1)
    np.testing.assert_array_equal(tiled, result)
    assert tiled_summary == summary
