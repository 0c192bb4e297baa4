import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.densify import TOLERANCE, doubtful_edges, enclosed, too_curved
from terraburn.core.kernels.geometry.wkb import from_wkb

BOX = (0.0, 0.0, 20.0, 20.0)
CENTRES = shapely.MultiPoint(np.argwhere(np.ones((20, 20))) + 0.5)


def bowed(starts, ends, strays):
    """Curves whose two inner points lie `strays` to one side of their segments."""
    directions = ends - starts
    normals = directions[:, ::-1] * (1, -1) / np.linalg.norm(directions, axis=1, keepdims=True)
    curves = np.linspace(starts, ends, 4, axis=1)
    curves[:, 1:3] += (normals * strays[:, None])[:, None]
    return np.ascontiguousarray(curves)


def gaps_to_centres(starts, ends):
    return shapely.distance(shapely.linestrings(np.stack([starts, ends], axis=1)), CENTRES)


def test_edges_are_doubtful_where_their_bend_allows_them_to_stray_too_far():
    random = np.random.default_rng(0)
    shapes = from_wkb(list(shapely.to_wkb(shapely.linestrings(random.uniform(0, 20, (20, 5, 2))))), 2)
    cells = random.uniform(0, 20, shapes.points.shape)
    own_squares, cell_squares = ((np.diff(points, axis=0) ** 2).sum(axis=1) for points in (shapes.points, cells))
    strays = 2e-6 * own_squares + 5e-6 * cell_squares
    is_edge = np.arange(len(strays)) % 5 != 4
    found = doubtful_edges(shapes.points, cells, shapes.paths, (2e-6, 5e-6), BOX, False)
    assert found.tolist() == np.flatnonzero(is_edge & (strays > TOLERANCE)).tolist()


def test_edges_are_doubtful_without_a_known_bend_or_a_place():
    shapes = from_wkb([shapely.LineString([(0, 0), (0, 0), (1, 1), (2, 2)]).wkb], 2)
    cells = shapes.points.copy()
    assert doubtful_edges(shapes.points, cells, shapes.paths, (np.inf, np.inf), BOX, True).tolist() == [0, 1, 2]
    cells[3] = np.nan
    assert doubtful_edges(shapes.points, cells, shapes.paths, (0.0, 0.0), BOX, True).tolist() == [2]


def test_nearly_straight_edges_are_doubtful_only_close_to_a_centre():
    ends = np.random.default_rng(1).uniform(0, 20, (1000, 2, 2))
    shapes = from_wkb(list(shapely.to_wkb(shapely.linestrings(ends))), 2)
    strays = 1e-6 * (np.diff(ends, axis=1) ** 2).sum(axis=(1, 2))
    gaps = gaps_to_centres(ends[:, 0], ends[:, 1])
    found = doubtful_edges(shapes.points, shapes.points, shapes.paths, (0.0, 1e-6), BOX, True)
    is_doubtful = np.isin(2 * np.arange(len(ends)), found)
    assert (gaps < strays).any()
    assert is_doubtful[gaps < strays].all()
    assert not is_doubtful[gaps > 2 * strays].any()


def test_curves_that_stray_too_far_matter_only_near_the_box():
    random = np.random.default_rng(2)
    starts, ends = random.uniform(-20, 40, (2, 500, 2))
    strays = TOLERANCE * random.choice([0, 0.9, 1.1, 500], 500)
    envelopes = shapely.envelope(shapely.linestrings(np.stack([starts, ends], axis=1)))
    is_near = shapely.intersects(envelopes, shapely.box(-2 * strays, -2 * strays, 20 + 2 * strays, 20 + 2 * strays))
    assert (too_curved(bowed(starts, ends, strays), BOX, False) == (is_near & (strays > TOLERANCE))).all()


def test_nearly_straight_curves_are_too_curved_only_close_to_a_centre():
    starts, ends = np.random.default_rng(3).uniform(0, 20, (2, 1000, 2))
    stray = TOLERANCE / 2
    gaps = gaps_to_centres(starts, ends)
    found = too_curved(bowed(starts, ends, np.full(1000, stray)), BOX, True)
    assert (gaps < 2 * stray).any()
    assert found[gaps < 2 * stray].all()
    assert not found[gaps > 3 * stray].any()


def test_a_curve_is_too_curved_if_only_some_of_it_has_a_place():
    curves = np.full((5, 4, 2), 0.5)
    for lost in range(5):
        curves[lost, :lost] = np.nan
    assert too_curved(curves, BOX, True).tolist() == [False, True, True, True, False]


@pytest.mark.parametrize("seed", range(3))
def test_enclosed_probes_are_those_that_shapely_finds(seed):
    random = np.random.default_rng(seed)
    # Shapely follows the even-odd rule too where a ring crosses itself.
    rings = shapely.polygons(random.uniform(2, 18, (20, 7, 2)))
    probes = random.uniform(0, 20, (63, 2))
    shapes = from_wkb(list(shapely.to_wkb(rings)), 2)
    found = enclosed(shapes.points, shapes.paths, shapes.boxes(), probes)
    bits = (found[:, None] >> np.arange(63)) & 1
    assert (bits == shapely.contains_xy(rings[:, None], *probes.T)).all()
