import numpy as np
import pytest

from terraburn.core.kernels.statistics.keys import sorted_keys, sorted_with_order


@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize("bits", [0, 1, 0x7FF, 0xFFF, 1 << 62, 0xF0000000FF00, 2**63 - 1])
def test_agrees_with_a_stable_sort(count, bits):
    random = np.random.default_rng([count, bits])
    keys = (random.integers(0, 2**63 - 1, count) & bits) | (random.integers(0, 2**63 - 1) & ~bits)
    in_order, order = sorted_with_order(keys.copy())
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert in_order.tolist() == sorted_keys(keys.copy()).tolist() == sorted(keys.tolist())
