import numpy as np
import pytest

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import groups

from helpers import raster, snapshot


def test_a_continuous_grouper_finishes_or_stops_at_the_limit(monkeypatch):
    dem = raster("dem.tif", np.random.default_rng(0).random((300, 300)))
    assert len(zonal_statistics(groupers=dem)) == 90_000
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
