import numpy as np
import pytest

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import groups
from terraburn.core.statistics import MAX, SQUARES, SUM, WEIGHT

from helpers import raster, seeds, snapshot


def test_a_continuous_grouper_finishes_or_stops_at_the_limit(monkeypatch):
    dem = raster("dem.tif", np.random.default_rng(0).random((100, 100)))
    assert len(zonal_statistics(groupers=dem)) == 10_000
    assert groups.MAX_GROUPS > 50_000_000
    monkeypatch.setattr(groups, "MAX_GROUPS", 1000)
    before = snapshot()
    with pytest.raises(TerraburnError, match=r"more than 1,000 groups.*BINS"):
        zonal_statistics(groupers=dem, output="out.csv")
    assert snapshot() == before


def test_infinite_values():
    files = raster("v.tif", [np.inf, 1, 2, -np.inf]), raster("g.tif", [1, 1, 2, 2])
    table = zonal_statistics(*files, statistics="sum,min,max", tile_size=1, keep_fill_values=True)
    assert [table[name].tolist() for name in table.columns[3:]] == [[np.inf, -np.inf], [1, -np.inf], [np.inf, 2]]


@pytest.mark.parametrize("seed", seeds(3, 10))
def test_merging_a_range_of_keys_at_a_time_changes_no_bit(seed, monkeypatch):
    random = np.random.default_rng(seed)

    def part(count):
        keys = [
            random.integers(0, 4, count, np.uint64) << np.uint64(62),
            random.choice([-1.5, -0.0, 0, 7, np.inf], count),
        ]
        keys.append(random.integers(-9, 9, count, np.int8))
        found = groups.Groups(keys, {0: {one: random.random(count) for one in (WEIGHT, SUM, SQUARES, MAX)}})
        return groups.merge([found]) if random.random() < 0.5 else found

    parts = [part(count) for count in random.permutation([0, 3, 40, 200, 200, 900])]
    expected = groups.merge(parts)
    monkeypatch.setattr(groups, "MOST_ROWS_AT_ONCE", 10)
    monkeypatch.setattr(groups, "ROWS_PER_RANGE", 1 + seed * 3)
    assert [one.tobytes() for one in groups.merge(parts).columns] == [one.tobytes() for one in expected.columns]
    assert groups.count_distinct(parts) == len(expected)
