import numpy as np
import pytest
from scipy import ndimage

from terraburn.core.kernels import labels
from terraburn.core.kernels.runs import END, ID, ROW, START, whole_rows
from terraburn.core.kernels.split_runs import Splitter


@pytest.mark.parametrize("reach", [0, 1])
@pytest.mark.parametrize(("density", "floods"), [(0.3, True), (0.55, True), (0.95, False)])
def test_fragments_are_scipys_whether_flooded_or_labelled(density, floods, reach):
    random = np.random.default_rng(reach)
    mask = ((random.random((150, 170)) < density) * random.choice([1, 2], (150, 170))).astype("u1")
    mask = mask if floods else (mask > 0).astype("u1")
    runs, starts = Splitter([mask], mask > 0).split(whole_rows(mask.shape))
    firsts = labels.label_fragments(runs, mask.ravel()[starts], reach, mask.shape)

    structure = ndimage.generate_binary_structure(2, 1 + reach)
    regions = sum(
        np.where(mask == value, 2 * ndimage.label(mask == value, structure)[0] + value, 0) for value in (1, 2)
    )
    on_edge = np.isin(regions.ravel()[starts], np.r_[regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    pairs = set(zip(regions.ravel()[starts][on_edge], runs[on_edge, ID]))
    assert len(pairs) == len(dict(pairs)) == len({own for _, own in pairs})
    assert not np.isin(runs[~on_edge, ID], runs[on_edge, ID]).any()
    assert (runs[on_edge, ID] > 0).all() == floods
    assert np.array_equal(runs[firsts[1:], ID], np.arange(1, len(firsts)))


def random_mask(seed, shape, density=0.7):
    random = np.random.default_rng(seed)
    mask = (random.random(shape) < density) * random.choice([1, 1, 2], shape)
    mask[3:4] = 0  # Regions must not connect across an empty row.
    return mask.astype("u1")


def labelled(mask, reach):
    """The runs with their regions as ids, each region's first run, and a raster of the ids, with -1 elsewhere."""
    runs, starts = Splitter([mask], mask > 0).split(whole_rows(mask.shape))
    firsts = labels.label(runs, mask.ravel()[starts], reach)
    ids = np.full(mask.shape, -1)
    for run in runs:
        ids[run[ROW], run[START] : run[END]] = run[ID]
    return runs, firsts, ids


def in_order_of_appearance(names):
    numbers = {}
    return [numbers.setdefault(name, len(numbers)) for name in names]


@pytest.mark.parametrize("reach", [0, 1])
@pytest.mark.parametrize("density", [0, 0.4, 0.9])
@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (40, 50)])
def test_regions_are_scipys_in_order_of_appearance(shape, density, reach):
    mask = random_mask(reach, shape, density)
    runs, firsts, ids = labelled(mask, reach)
    structure = ndimage.generate_binary_structure(2, 1 + reach)
    ones, twos = (ndimage.label(mask == value, structure)[0] for value in (1, 2))
    assert ids[mask > 0].tolist() == in_order_of_appearance((ones - twos)[mask > 0])
    assert np.array_equal(firsts, np.unique(runs[:, ID], return_index=True)[1])


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (2, 2), (20, 25)])
def test_sides_show_the_cells_along_each_edge(shape):
    runs, firsts, ids = labelled(random_mask(2, shape), reach=1)
    found = labels.perimeter(runs, len(firsts), *shape)
    edges = {labels.NORTH: ids[0], labels.SOUTH: ids[-1], labels.WEST: ids[:, 0], labels.EAST: ids[:, -1]}
    for side, edge in edges.items():
        entries = found.sides[side, : found.lengths[side]]
        shown = np.full(len(edge), -1)
        for low, high, fragment in entries:
            shown[low:high] = found.ids[fragment]
        assert np.array_equal(shown, edge)
        stretches = np.count_nonzero((edge >= 0) & (np.diff(edge, prepend=-1) != 0))
        assert len(entries) == stretches
        assert (np.diff(entries[:, labels.FROM]) > 0).all()
    assert sorted(found.ids) == sorted(set(np.concatenate(list(edges.values()))) - {-1})


@pytest.mark.parametrize("reach", [0, 1])
def test_touching_equals_comparing_all_pairs(reach):
    mask = random_mask(3, (2, 80))
    runs, firsts, _ = labelled(mask, reach)
    sides, lengths, _ = labels.perimeter(runs, len(firsts), *mask.shape)
    north, south = (sides[side, : lengths[side]] for side in (labels.NORTH, labels.SOUTH))
    expected = [
        (i, j)
        for i, (low, high, _) in enumerate(north)
        for j, (other_low, other_high, _) in enumerate(south)
        if set(range(low - reach, high + reach)) & set(range(other_low, other_high))
    ]
    assert list(zip(*labels.touching(north, south, reach))) == expected


@pytest.mark.parametrize("dtype", ["i1", "i2", "i8", "f4", "f8"])
def test_comparable_values_are_equal_where_the_values_are(dtype):
    values = np.array([0.0, -0.0, 1, -1, 1, 100]).astype(dtype)
    comparable = labels.comparable(values)
    assert comparable.dtype.kind == "u"
    assert np.array_equal(comparable[:, None] == comparable, values[:, None] == values)


@pytest.mark.parametrize("reach", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (40, 37)])
@pytest.mark.parametrize("density", [0.2, 0.7, 1])
def test_labelling_by_cells_gives_the_same(reach, shape, density):
    mask = random_mask(reach, shape, density)
    is_selected = (mask > 0) & (np.random.default_rng(2).random(shape) < 0.9)  # A mask band may hide any value.
    runs, starts = Splitter([mask], is_selected).split(whole_rows(shape))
    expected = runs.copy()
    firsts = labels.label(expected, mask.ravel()[starts], reach)
    assert np.array_equal(labels.label_by_cells(runs, starts, mask, is_selected, reach), firsts)
    assert np.array_equal(runs, expected)
