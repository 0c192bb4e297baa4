import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.shapes import (
    HIGH_X,
    HIGH_Y,
    LOW_X,
    LOW_Y,
    OPEN,
    OWNER,
    Shapes,
    Z,
    combined,
    copy_vertex,
    vertex,
    vertex_counts,
)


def random_lines(seed, count=8):
    """Pairs of an owner and its vertices, with Z."""
    random = np.random.default_rng(seed)
    owners = np.sort(random.integers(0, 5, count))
    return [(owner, random.normal(size=(random.integers(1, 6), 3))) for owner in owners]


def as_shapes(lines):
    offsets = np.cumsum([0, *(len(vertices) for _, vertices in lines)])
    paths = [[first, stop, owner, OPEN, 0] for first, stop, (owner, _) in zip(offsets, offsets[1:], lines)]
    points = np.concatenate([np.empty((0, 3)), *(vertices for _, vertices in lines)])
    return Shapes(points, np.array(paths, np.int64).reshape(-1, 5))


def assert_holds(shapes, lines):
    expected = as_shapes(lines)
    np.testing.assert_array_equal(shapes.points, expected.points)
    np.testing.assert_array_equal(shapes.paths, expected.paths)


def test_boxes_equal_shapelys_and_are_nan_with_any_x_or_y():
    lines = random_lines(0)
    expected = np.array([shapely.MultiPoint(vertices).bounds for _, vertices in lines])
    shapes = as_shapes(lines)
    for axis in range(3):
        shapes.path(axis)[-1, axis] = np.nan
    expected[:2] = np.nan
    np.testing.assert_array_equal(shapes.boxes()[:, [LOW_X, LOW_Y, HIGH_X, HIGH_Y]], expected)


def test_bounds_along_an_axis():
    lines = random_lines(1)
    low, high = as_shapes(lines).bounds(Z)
    assert list(zip(low, high)) == [(vertices[:, Z].min(), vertices[:, Z].max()) for _, vertices in lines]


def test_entries_per_path_and_per_vertex():
    lines = random_lines(2)
    shapes = as_shapes(lines)
    assert vertex_counts(shapes.paths).tolist() == [len(vertices) for _, vertices in lines]
    assert shapes.per_vertex(shapes.paths[:, OWNER]).tolist() == [owner for owner, vertices in lines for _ in vertices]
    assert shapes.path(3).tolist() == lines[3][1].tolist()


@pytest.mark.parametrize("index", [[], [5, 1, 1], list(range(8))])
def test_selecting_packs_the_paths_and_leaves_the_original(index):
    lines = random_lines(3)
    shapes = as_shapes(lines)
    assert_holds(shapes.select(np.array(index, np.int64)), [lines[i] for i in index])
    assert_holds(shapes, lines)


@pytest.mark.parametrize("counts", [{}, {2: 0}, {6: 2, 0: 1, 3: 0}])
def test_replacements_take_the_place_and_the_owner_of_their_path(counts):
    lines = random_lines(4)
    replacements = {i: [vertices for _, vertices in random_lines(i, count)] for i, count in counts.items()}
    expected = [(owner, new) for i, (owner, old) in enumerate(lines) for new in replacements.get(i, [old])]
    assert_holds(as_shapes(lines).replaced(replacements), expected)


@pytest.mark.parametrize("counts", [(8, 6), (0, 6), (8, 0), (0, 0)])
def test_combined_shapes_are_sorted_by_owner(counts):
    first, second = random_lines(5, counts[0]), random_lines(6, counts[1])
    assert_holds(combined(as_shapes(first), as_shapes(second)), sorted(first + second, key=lambda line: line[0]))


@pytest.mark.parametrize("dimensions", [2, 3])
def test_reading_and_copying_a_vertex(dimensions):
    source = np.random.default_rng(7).random((3, dimensions))
    target = np.zeros((2, dimensions))
    copy_vertex(source, 2, target, 1)
    assert target.tolist() == [[0] * dimensions, source[2].tolist()]
    assert vertex(source, 1) == (source[1, 0], source[1, 1])
