import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.clipping import clip, reaching
from terraburn.core.kernels.geometry.shapes import MARGIN, OPEN, OWNER, PART
from terraburn.core.kernels.geometry.wkb import from_wkb

from helpers import seeds

TOP, LEFT, BOTTOM, RIGHT = WINDOW = (-4, 2, 6, 16)


def random_geometries(random):
    """Points, lines and star-shaped polygons in and around the window, with Z."""
    geometries = []
    for index in range(90):
        angles = (np.arange(24) + random.random(24)) * 2 * np.pi / 24
        radii = random.uniform(2, 50) * random.uniform(0.7, 1, 24)
        centre = random.uniform(-25, 35, 2)
        x, y = centre[:, None] + radii * [np.cos(angles), np.sin(angles)]
        vertices = np.column_stack([x, y, random.random(24)])
        kinds = [shapely.Point(*centre, 1), shapely.LineString(vertices[::3]), shapely.Polygon(vertices)]
        geometries.append(kinds[index % 3])
    return geometries


def with_margins(geometries, random):
    """The shapes, and for each the window grown by its margin."""
    shapes = from_wkb([geometry.wkb for geometry in geometries], 3)
    margins = random.integers(0, 6, len(geometries))
    shapes.paths[:, MARGIN] = margins
    return shapes, shapely.box(LEFT - margins, TOP - margins, RIGHT + margins, BOTTOM + margins)


@pytest.mark.parametrize("seed", seeds(3, 10))
def test_reaching_finds_what_intersects_and_nothing_that_stays_away(seed):
    random = np.random.default_rng(seed)
    geometries = random_geometries(random)
    shapes, boxes = with_margins(geometries, random)
    distances = shapely.distance(geometries, boxes)
    found = reaching(shapes.points, shapes.paths, *WINDOW)
    assert found[distances == 0].all()
    assert not found[distances > np.sqrt(2)].any()


@pytest.mark.parametrize("seed", seeds(3, 10))
def test_clipping_changes_nothing_in_the_window(seed):
    random = np.random.default_rng(seed)
    geometries = random_geometries(random)
    shapes, boxes = with_margins(geometries, random)
    clipped = clip(shapes, *WINDOW)
    owners = clipped.paths[:, OWNER]
    assert set(np.flatnonzero(shapely.intersects(geometries, boxes))) <= set(owners)
    assert (clipped.paths[:, OWNER:] == shapes.paths[owners, OWNER:]).all()
    for index, owner in enumerate(owners):
        vertices = clipped.path(index)
        assert set(map(tuple, vertices)) <= set(map(tuple, shapes.path(owner)))
        if clipped.paths[index, PART] != OPEN:
            kept = shapely.make_valid(shapely.Polygon(vertices))
        else:
            kept = shapely.LineString(vertices) if len(vertices) > 1 else shapely.Point(vertices[0])
        before, after = shapely.intersection([geometries[owner], kept], boxes[owner])
        assert (after.area, after.length) == pytest.approx((before.area, before.length))


def test_shapes_within_the_window_are_not_copied():
    shapes = from_wkb([shapely.box(3, 0, 5, 5).wkb], 2)
    assert clip(shapes, *WINDOW) is shapes


def test_clipping_keeps_little_of_a_large_ring_and_nothing_of_one_that_only_surrounds():
    disc = shapely.Point(0, 0).buffer(1000, 2000)
    assert len(clip(from_wkb([disc.wkb], 2), 0, 0, 10, 10).points) < 12
    assert clip(from_wkb([(disc - shapely.box(-50, -50, 2000, 50)).wkb], 2), 0, 0, 10, 10) is None
