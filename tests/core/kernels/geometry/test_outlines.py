import numpy as np
import pytest
import shapely
import shapely.affinity

from terraburn.core.burning.banks import outline_of_union
from terraburn.core.kernels.geometry.outlines import united_outlines
from terraburn.core.kernels.geometry.rtree import boxes_meeting, tree_of
from terraburn.core.kernels.geometry.shapes import OWNER
from terraburn.core.kernels.geometry.wkb import from_wkb

from helpers import sweep

CRACK = 0.01


def outlines(regions):
    """For each list of polygons its outline, or None if that is in doubt."""
    lines, doubtful = united_outlines(from_wkb([shapely.GeometryCollection(one).wkb for one in regions], 2), CRACK)
    own_paths = [np.flatnonzero(lines.paths[:, OWNER] == owner) for owner in range(len(regions))]
    found = [shapely.MultiLineString([lines.path(path) for path in paths]) for paths in own_paths]
    return [None if owner in doubtful else outline for owner, outline in enumerate(found)]


def assert_same(outline, expected):
    for one, other in ((outline, expected), (expected, outline)):
        places = shapely.points(shapely.get_coordinates(shapely.segmentize(one, 0.3)))
        assert shapely.distance(places, other).max() < 1e-7


def random_pieces(random, kind):
    count = random.integers(2, 7)
    if kind == "boxes":
        corners = random.integers(0, 6, (count, 2))
        return list(shapely.box(*corners.T, *(corners + random.integers(1, 4, (count, 2))).T))
    if kind == "tangles":  # Most are invalid.
        return [shapely.Polygon(random.uniform(0, 30, (5, 2)), [random.uniform(0, 30, (3, 2))]) for _ in range(2)]
    if kind == "lattice":
        return [shapely.Polygon(random.integers(0, 5, (random.integers(3, 6), 2))) for _ in range(2)]
    if kind == "coverage":
        cells = shapely.voronoi_polygons(shapely.MultiPoint(random.uniform(0, 30, (12, 2)))).geoms
        return list(random.permutation(cells)[: count + 4])
    rings = shapely.buffer(shapely.points(random.uniform(0, 12, (count, 2))), random.uniform(2, 8, count), quad_segs=2)
    return [ring - shapely.affinity.scale(ring, 0.4, 0.4) for ring in rings]


KINDS = ["boxes", "tangles", "lattice", "coverage", "rings"]
PLACINGS = [(0, 0), (0, 4_000_000.1), (90 + 1e-8, 4_000_000.1), (31, 0)]
QUICK = [("boxes", 90 + 1e-8), ("tangles", 31), ("lattice", 0), ("coverage", 31), ("rings", 90 + 1e-8)]
CASES = [(kind, *placing) for kind in KINDS for placing in PLACINGS]


@pytest.mark.parametrize(("kind", "degrees", "shift"), [case if case[:2] in QUICK else sweep(*case) for case in CASES])
def test_an_outline_that_is_beyond_doubt_is_the_one_that_geos_gives(kind, degrees, shift):
    random = np.random.default_rng(1)
    turned = [[shapely.affinity.rotate(one, degrees, (0, 0)) for one in random_pieces(random, kind)] for _ in range(60)]
    regions = [[shapely.affinity.translate(one, shift, shift) for one in pieces] for pieces in turned]
    found = [(pieces, outline) for pieces, outline in zip(regions, outlines(regions)) if outline is not None]
    assert found or kind == "tangles"
    for pieces, outline in found:
        assert_same(outline, shapely.from_wkb(outline_of_union([one.wkb for one in pieces], CRACK)))


@pytest.mark.parametrize(
    "other",
    [(5, 0, 9, 4), (4, 0, 8, 4), (4, 1, 8, 9), (2, 0, 8, 4), (2, 2, 8, 8), (4, 4, 8, 8), (1, 1, 2, 2), (0, 0, 4, 4)],
)
def test_pieces_that_are_apart_or_fit_or_overlap_are_beyond_doubt(other):
    pieces = [shapely.box(0, 0, 4, 4), shapely.box(*other)]
    assert_same(outlines([pieces])[0], shapely.union_all(pieces).boundary)


@pytest.mark.parametrize(
    "other",
    [
        "POLYGON ((4.005 0, 8 0, 8 4, 4.005 4, 4.005 0))",
        "POLYGON ((4 0, 8 0, 4.5 4, 4 0))",
        "POLYGON ((4 0, 8 0, 8 4, 4 4, 4.000000001 2, 4 0))",
        "POLYGON ((5 0, 8 0, 8 4, 9 9, 8 4, 5 4, 5 0))",
        "POLYGON ((5 0, 1e30 0, 5 4, 5 0))",
    ],
    ids=["crack", "notch", "sliver", "spike", "stray vertex"],
)
def test_what_needs_mending_is_in_doubt_and_other_owners_are_not(other):
    square = shapely.box(0, 0, 4, 4)
    before, doubtful, after = outlines([[square], [square, shapely.from_wkt(other)], [square]])
    assert (before.length, doubtful, after.length) == (16, None, 16)


def test_pieces_that_all_cross_each_other_are_given_up():
    needles = [shapely.affinity.rotate(shapely.box(-500, -1, 500, 1), degrees) for degrees in range(180)]
    assert outlines([needles]) == [None]


@pytest.mark.parametrize("count", [1, 2, 7, 64, 101])
def test_a_tree_finds_the_boxes_of_a_range_that_meet_another(count):
    random = np.random.default_rng(count)
    lows = random.integers(0, 20, (count, 2)).astype(float)
    boxes = np.column_stack([lows, lows + random.integers(0, 6, (count, 2))])
    tree, found = tree_of(boxes), np.empty(count, np.int64)
    for box in boxes:
        first, stop = np.sort(random.integers(0, count + 1, 2))
        meets = (boxes[:, :2] <= box[2:]).all(axis=1) & (boxes[:, 2:] >= box[:2]).all(axis=1)
        found_count = boxes_meeting(tree, first, stop, tuple(box), found)
        assert sorted(found[:found_count]) == [index for index in range(first, stop) if meets[index]]
