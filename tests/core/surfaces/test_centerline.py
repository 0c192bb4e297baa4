import numpy as np
import pytest
import shapely
from shapely import LineString
from surfaces import centres, surfaced

from terraburn.core import TerraburnError

GROUND = np.full((70, 70), 10.0)
X, Y = centres(GROUND.shape)
RADII, ANGLES = np.hypot(X - 5, Y - 5), np.arctan2(Y - 5, X - 5)
IS_RIVER = (abs(RADII - 40) < 10) & (ANGLES > 0) & (X > 5)
BED = np.where(IS_RIVER, 10 - (2 + 4 * ANGLES / np.pi) * (1 - abs(RADII - 40) / 10), 10)


def arc(radius, first=0, last=90, count=91):
    angles = np.radians(np.linspace(first, last, count))
    return 5 + radius * np.column_stack([np.cos(angles), np.sin(angles)])


def section(angle, level, radii=(30, 40, 50)):
    places = [arc(radius, angle, angle, 1)[0] for radius in radii]
    return LineString(np.column_stack([places, np.interp(radii, [30, 40, 50], [10, level, 10])]))


RIVER = shapely.Polygon([*arc(30), *arc(50)[::-1]])
SECTIONS = [section(0, 8), section(90, 6)]
GIVEN = {"survey": SECTIONS, "area": [RIVER], "centerline": [LineString(arc(40))]}
AS_POINTS = shapely.points(
    shapely.get_coordinates([section(0, 8, range(30, 51, 2)), section(90, 6, range(30, 51, 2))], include_z=True)
)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"area": None},
        {"survey": AS_POINTS},
        {"survey": [section(0, 8, (9, 30, 40, 50, 60)), section(90, 6, (64, 50, 40, 30, 20))]},
        {"centerline": [LineString(arc(40, 90, 40)), LineString(arc(40, 0, 20)), LineString(arc(40, 40, 20))]},
        {"centerline": [LineString([(45, -50), *arc(40), (-50, 45)])]},
        {"centerline": [LineString(arc(40, 1, 89))]},
    ],
    ids=["plain", "no area", "points", "long sections", "pieces", "long line", "short line"],
)
def test_the_bed_follows_a_bend_and_falls_evenly(changes):
    result, summary = surfaced(GROUND, **{key: one for key, one in (GIVEN | changes).items() if one is not None})
    np.testing.assert_allclose(result, BED, atol=0.05)
    assert summary.warnings == []


def test_without_a_centre_line_it_does_not():
    result, _ = surfaced(GROUND, survey=SECTIONS, area=[RIVER])
    assert result[33, 33] == 10 and BED[33, 33] < 7.2


def test_the_deepest_line_goes_round_a_sharp_corner():
    centre = LineString([(5, 15.5), (50.5, 15.5), (50.5, 60.5)])
    survey = [
        LineString([(5, 7.5, 10), (5, 15.5, 8), (5, 23.5, 10)]),
        LineString([(42.5, 60.5, 10), (50.5, 60.5, 6), (58.5, 60.5, 10)]),
    ]
    result, _ = surfaced(
        GROUND, survey=survey, centerline=[centre], area=[centre.buffer(8, cap_style="flat", join_style="mitre")]
    )
    deepest = np.concatenate([result[15, 5:50], result[15:60, 50]])
    np.testing.assert_allclose(deepest, 8 - 2 * (np.arange(90) + 0.5) / 90.5, atol=1e-9)
    assert max(np.abs(np.diff(result[:58, 8:], axis=axis)).max() for axis in (0, 1)) < 0.65


def test_the_bed_narrows_with_the_banks():
    survey = [LineString([(x, 20.5, 10), (x, 28, 6), (x, 43, 6), (x, 50.5, 10)]) for x in (5, 65)]
    area = shapely.Polygon([(5, 20.5), (35.5, 26.5), (65, 20.5), (65, 50.5), (35.5, 44.5), (5, 50.5)])
    result, _ = surfaced(GROUND, survey=survey, area=[area], centerline=[LineString([(0, 35.5), (70, 35.5)])])
    np.testing.assert_allclose(
        result[26:45, 35], np.interp(Y[26:45, 0], [26.5, 31, 40, 44.5], [10, 6, 6, 10]), atol=0.35
    )


def test_banks_may_be_the_steps_of_a_raster():
    area = shapely.union_all(shapely.box(X[IS_RIVER] - 0.5, Y[IS_RIVER] - 0.5, X[IS_RIVER] + 0.5, Y[IS_RIVER] + 0.5))
    result, _ = surfaced(GROUND, **GIVEN | {"area": [area]})
    np.testing.assert_allclose(result, BED, atol=0.3)


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"survey": [*SECTIONS, section(45, 7, (43, 50))]}, "No CENTERLINE crosses feature number 3 of"),
        ({"survey": SECTIONS[:1]}, "CENTERLINE does nothing in feature number 1 of"),
        ({"centerline": [LineString([(60, 60), (69, 69)])]}, "CENTERLINE does nothing, since none runs between"),
        ({"centerline": [LineString(arc(40, 0, 45)), LineString(arc(40, 46, 90))]}, "CENTERLINE does nothing in"),
        (
            {"survey": [section(0, 8), section(40, 7)]},
            "gets no bed from its sections in 1 stretch(es) of feature number 1",
        ),
        ({"survey": [*SECTIONS, LineString([(35, 9, 9), (55, 1, 9)])]}, "in features number 1, number 3 of"),
    ],
)
def test_what_keeps_the_bed_from_following_the_river_is_named(changes, warning):
    _, summary = surfaced(GROUND, **GIVEN | changes)
    assert any(warning in text for text in summary.warnings)


def test_points_do_not_tell_the_width_of_a_river():
    with pytest.raises(TerraburnError, match="Give the river between its banks as AREA"):
        surfaced(GROUND, survey=AS_POINTS, centerline=GIVEN["centerline"])


def test_without_banks_the_length_of_the_sections_does_not_stretch_the_bed():
    survey = [section(0, 8), section(45, 7, (22, 30, 40, 50, 63)), section(90, 6)]
    result, _ = surfaced(GROUND, survey=survey, centerline=GIVEN["centerline"])
    np.testing.assert_allclose(result, BED, atol=0.4)  # The bank rises so much in a cell.


LONG = np.full((60, 300), 10.0)
STRAIGHT = {"area": [shapely.box(10, 10, 290, 50)], "centerline": [LineString([(0, 30.5), (300, 30.5)])]}
ENDS = [LineString([(x, 10, 10), (x, 30.5, 6), (x, 50, 10)]) for x in (10, 290)]


@pytest.mark.parametrize("half_width", [10, 14.3, 16])
def test_a_band_along_evenly_spaced_vertices_has_no_slits(half_width):
    places = 20 + 20j + np.exp(0.5j) * (np.arange(0, 100, 2)[:, None] + np.array([-1j, 0, 1j]) * half_width)
    survey = [shapely.linestrings(ends.real, ends.imag, [10, 6, 10]) for ends in places[[5, -5]]]
    centre = shapely.linestrings(places[:, 1].real, places[:, 1].imag)
    result, summary = surfaced(np.full((90, 130), 10.0), survey=survey, centerline=[centre], blend=3)
    along = places[8:-8, 1]
    assert result[along.imag.astype(int), along.real.astype(int)].max() < 6.3 and summary.warnings == []


def test_a_short_section_slopes_evenly_to_the_banks():
    result, _ = surfaced(LONG, survey=[*ENDS, LineString([(150.5, 20, 4), (150.5, 40, 4)])], **STRAIGHT)
    np.testing.assert_allclose(result[10:50, 150], np.interp(np.arange(10.5, 50), [10, 20, 40, 50], [10, 4, 4, 10]))
    assert np.abs(np.diff(result[:, 10:290], axis=0)).max() < 0.61


def test_a_zigzag_of_soundings_counts_as_a_line():
    track = LineString([(x, 12 + 36 * (number % 2)) for number, x in enumerate(range(10, 291, 70))])
    x, y = shapely.get_coordinates(track.segmentize(2)).T
    points = np.column_stack([x, y, 6 + abs(y - 30) / 5])
    as_line, _ = surfaced(LONG, survey=[LineString(points)], **STRAIGHT)
    as_points, _ = surfaced(LONG, survey=shapely.points(points), **STRAIGHT)
    assert np.abs(as_points - as_line).mean() < 0.02


def test_depths_follow_the_water_down_a_river():
    ground = 100 - 0.01 * centres(LONG.shape)[0]
    survey = [LineString([(x, 10, 0), (x, 30.5, 1.5), (x, 50, 0)]) for x in (10, 150, 290)]
    result, summary = surfaced(ground, survey=survey, values="depths", **STRAIGHT)
    np.testing.assert_allclose((ground - result)[30, 10:290], 1.5, atol=0.05)
    assert summary.warnings == []
    _, summary = surfaced(ground, survey=survey, values="depths", area=STRAIGHT["area"])
    assert "is far from level" in summary.warnings[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"area": [STRAIGHT["area"][0] - shapely.box(100, 36, 200, 42)]},
        {"area": [shapely.box(10, 10, 170, 50), shapely.box(170, 10, 290, 50)]},
        {"centerline": [LineString([(0, 30), (160, 30)]), LineString([(161, 30), (300, 30)])]},
    ],
    ids=["island", "two areas", "gap"],
)
def test_a_stretch_that_gets_no_bed_is_named(changes):
    survey = [shapely.affinity.translate(ENDS[0], shift) for shift in (0, 60, 220, 280)]
    _, summary = surfaced(LONG, survey=survey, **STRAIGHT | changes)
    assert "and may be dammed there" in summary.warnings[0]
