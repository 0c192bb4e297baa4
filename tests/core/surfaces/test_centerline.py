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
        ({"centerline": [LineString(arc(40, 0, 45)), LineString(arc(40, 46, 90))]}, "CENTERLINE has a gap at (33.28"),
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
    np.testing.assert_allclose(result, BED, atol=0.2)
