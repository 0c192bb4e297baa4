import numpy as np
import pytest

from terraburn.core.kernels import splitting
from terraburn.core.kernels.jit import kernel
from terraburn.core.kernels.splitting import bits_between, lowest_cell, without_lowest, words_between


@kernel
def list_set_cells(words, first, end, found):
    count = 0
    for word in words_between(first, end):
        remaining = bits_between(words, word, first, end)
        while remaining:
            found[count] = lowest_cell(word, remaining)
            count += 1
            remaining = without_lowest(remaining)
    return found[:count]


@pytest.mark.parametrize("density", [0.05, 0.5, 1])
@pytest.mark.parametrize("size", [1, 64, 65, 200])
def test_the_set_cells_of_any_span_are_numpys(size, density):
    flags = splitting.unset_flags(size)
    flags[:size] = np.random.default_rng(size).random(size) < density
    words = splitting.packed(flags)
    limits = [limit for limit in (0, 1, 2, 63, 64, 65, 127, 128, 129, size) if limit <= size]
    for first in limits:
        for end in (limit for limit in limits if limit >= first):
            found = list_set_cells(words, first, end, np.empty(size, np.int64))
            assert np.array_equal(found, first + np.flatnonzero(flags[first:end]))
