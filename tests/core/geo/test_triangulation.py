import numpy as np
import pytest
import shapely
from scipy.spatial import Delaunay

from terraburn.core.geo import triangulation
from terraburn.core.kernels.geometry.triangles import LATTICE, doubled_areas

from helpers import seeds

NO_LINES = np.empty((0, 2), int)
GRID = np.indices((20, 20)).reshape(2, -1).T
STEPS = np.linspace(0, 0.9, 200)
LAYOUTS = {
    "grid": GRID / 32,
    "turned grid": (GRID @ [[0.8, 0.6], [-0.6, 0.8]] + 20) / 60,
    "circle": 0.5 + 0.49 * np.column_stack([np.cos(6.9 * STEPS), np.sin(6.9 * STEPS)]),
    "two lines": np.concatenate([np.column_stack([STEPS, 0.7 * STEPS + gap]) for gap in (0, 0.01)]),
    "speck": 0.5 + GRID / LATTICE,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(triangulation, "MOST_POINTS_AT_ONCE", 60)


def edges_of(triangles):
    return {frozenset(pair) for a, b, c in triangles.tolist() for pair in ((a, b), (b, c), (c, a))}


@pytest.mark.parametrize("seed", seeds(2, 20))
def test_blocks_give_the_triangles_of_scipy(seed):
    points = (np.random.default_rng(seed).random((700, 2)) ** (1 + seed % 2) * LATTICE).astype(np.int64)
    assert edges_of(triangulation.triangulate(points, NO_LINES).triangles) == edges_of(Delaunay(points).simplices)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", seeds(1, 10))
def test_triangles_fill_the_hull_of_points_on_circles_and_lines(layout, seed):
    points = np.rint(LAYOUTS[layout] * LATTICE).astype(np.int64)
    lines = np.random.default_rng(seed).integers(0, len(points), (8, 2))
    triangles, _ = triangulation.triangulate(points, lines)
    areas = doubled_areas(points, triangles)
    assert areas.min() > 0 and len(np.unique(triangles)) == len(points)
    assert areas.sum() / 2 == pytest.approx(shapely.MultiPoint(points).convex_hull.area, rel=1e-12)


@pytest.mark.parametrize("seed", seeds(2, 20))
def test_lines_become_edges_and_the_other_edges_stay_delaunay(seed):
    points = np.random.default_rng(seed).integers(0, LATTICE, (300, 2))
    path = np.argsort(points[:, 0])[::20]  # So that it does not cross itself.
    lines = np.column_stack([path[:-1], path[1:]])
    triangles, _ = triangulation.triangulate(points, lines)
    wanted = set(map(frozenset, lines.tolist()))
    assert wanted <= edges_of(triangles)
    places, angles = points @ [1, 1j], dict.fromkeys(edges_of(triangles) - wanted, 0)
    for a, b, c in np.concatenate([np.roll(triangles, turn, axis=1) for turn in range(3)]).tolist():
        if frozenset((a, b)) in angles:
            angles[frozenset((a, b))] += np.angle((places[b] - places[c]) / (places[a] - places[c]))
    assert max(angles.values()) <= np.pi
