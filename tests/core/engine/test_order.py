import numpy as np
import pytest

from terraburn.core.engine import groups, order
from terraburn.core.kernels import summaries, tally
from terraburn.core.kernels.runs import whole_rows

SAMPLES = {
    "normal": lambda random: random.normal(size=(12, 200)),
    "all magnitudes": lambda random: random.choice([-1, 1], (12, 200)) * 10 ** random.uniform(-300, 300, (12, 200)),
    "neighbouring floats": lambda random: 1 + random.integers(0, 300, (12, 200)) * 2.0**-52,
    "few": lambda random: random.choice([-np.inf, -0.0, 0.0, 0.0, 5e-324, 0.1, np.inf], (12, 200)),
    "float32": lambda random: random.normal(size=(12, 200)).astype("f4"),
}


@pytest.mark.parametrize("bins", [16, 256, 2**23])
@pytest.mark.parametrize("kind", SAMPLES)
def test_exact_within_any_limit_on_bins(kind, bins, monkeypatch):
    monkeypatch.setattr(order, "MAX_BINS", bins)
    values, runs, sizes = SAMPLES[kind](np.random.default_rng(0)), whole_rows((12, 200)), []
    runs[:, 3] = np.arange(12) % 3

    def scan(ranges, limit):
        merged = tally.merge(
            limit, [tally.tally(runs[row : row + 1], np.arange(3), values, ranges) for row in range(12)]
        )
        sizes.append(len(merged))
        return merged

    found = groups.summarise("v", groups.kinds_for(["median"]), runs, summaries.UNWEIGHTED, values, 3)
    results = order.order_statistics(found, "v", ["median", 33.3, "majority", "variety"], scan)
    for group in range(3):
        own = values[group::3].astype(float)
        distinct, counts = np.unique(own, return_counts=True)
        expected = [np.median(own), np.percentile(own, 33.3), distinct[counts.argmax()], len(distinct)]
        assert [result[group] for result in results] == expected
    assert max(sizes) <= max(bins, 48)
    assert len(sizes) == 1 or kind != "float32" or bins < 2**23
