import numpy as np
import pytest
from scipy import ndimage

from terraburn.core.kernels import labels
from terraburn.core.kernels.runs import ID, split, whole_rows


@pytest.mark.parametrize("reach", [0, 1])
@pytest.mark.parametrize(("density", "floods"), [(0.3, True), (0.55, True), (0.95, False)])
def test_rim_regions_are_scipys_whether_flooded_or_labelled(density, floods, reach):
    random = np.random.default_rng(reach)
    mask = ((random.random((150, 170)) < density) * random.choice([1, 2], (150, 170))).astype("u1")
    mask = mask if floods else (mask > 0).astype("u1")
    runs, starts = split(whole_rows(mask.shape), [mask], mask > 0)
    firsts = labels.label_rim(runs, mask.ravel()[starts], reach, mask.shape)

    structure = ndimage.generate_binary_structure(2, 1 + reach)
    regions = sum(
        np.where(mask == value, 2 * ndimage.label(mask == value, structure)[0] + value, 0) for value in (1, 2)
    )
    on_rim = np.isin(regions.ravel()[starts], np.r_[regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    pairs = set(zip(regions.ravel()[starts][on_rim], runs[on_rim, ID]))
    assert len(pairs) == len(dict(pairs)) == len({own for _, own in pairs})
    assert not np.isin(runs[~on_rim, ID], runs[on_rim, ID]).any()
    assert (runs[on_rim, ID] > 0).all() == floods
    assert np.array_equal(runs[firsts[1:], ID], np.arange(1, len(firsts)))
