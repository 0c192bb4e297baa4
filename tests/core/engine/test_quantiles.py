import numpy as np
import pytest

from terraburn.core.engine import groups, quantiles
from terraburn.core.kernels.runs import whole_rows
from terraburn.core.kernels.statistics import summaries
from terraburn.core.statistics import STATISTICS, percentile, summaries_for

from helpers import combinations

SAMPLES = {
    "normal": lambda random: random.normal(size=(12, 200)),
    "all magnitudes": lambda random: random.choice([-1, 1], (12, 200)) * 10 ** random.uniform(-300, 300, (12, 200)),
    "neighbouring floats": lambda random: 1 + random.integers(0, 300, (12, 200)) * 2.0**-52,
    "few": lambda random: random.choice([-np.inf, -0.0, 0.0, 0.0, 5e-324, 0.1, np.inf], (12, 200)),
    "float32": lambda random: random.normal(size=(12, 200)).astype("f4"),
}


@pytest.mark.parametrize(("kind", "bins"), combinations(SAMPLES, [256, 2**23, 16]))
def test_exact_within_any_limit_on_bins(kind, bins, monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_BINS", bins)
    values, runs, sizes = SAMPLES[kind](np.random.default_rng(0)), whole_rows((12, 200)), []
    runs[:, 3] = np.arange(12) % 3

    def scan(query):
        rows = [query.tally(0, runs[row : row + 1], np.arange(3), values) for row in range(12)]
        merged = quantiles.Tallies.merge([quantiles.Tallies({0: row}, query.limit) for row in rows])
        sizes.append(len(merged))
        return merged

    wanted = [STATISTICS["median"], percentile(33.3), STATISTICS["majority"], STATISTICS["variety"]]
    found = groups.summarise(summaries_for(wanted), runs, summaries.UNWEIGHTED, values, 3)
    results = quantiles.evaluate(wanted, {0: found}, scan)[0]
    for group in range(3):
        own = values[group::3].astype(float)
        distinct, counts = np.unique(own, return_counts=True)
        expected = [np.median(own), np.percentile(own, 33.3), distinct[counts.argmax()], len(distinct)]
        assert [result[group] for result in results] == expected
    assert max(sizes) <= max(bins, 48)
    assert len(sizes) == 1 or kind != "float32" or bins < 2**23
