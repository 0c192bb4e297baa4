"""Tiles whose zones overlap so much that they are done in portions."""

import numpy as np
import pytest
import shapely

from terraburn.core import zonal_statistics
from terraburn.core.engine import quantiles, tiling
from terraburn.core.kernels.geometry import shapes
from terraburn.core.statistics import STATISTICS
from terraburn.core.zonal import tiles

import oracles
from helpers import each_value_once, raster, vector


@each_value_once
@pytest.mark.parametrize("batch_bytes", [1, 2**26])
@pytest.mark.parametrize("cell_rule", oracles.CELL_RULES)
@pytest.mark.parametrize(("most_extent", "most_pieces"), [(1, 10**6), (10**6, 7), (60, 25)])
def test_portions_add_up_to_what_pandas_finds(most_extent, most_pieces, cell_rule, batch_bytes, monkeypatch):
    monkeypatch.setattr(shapes, "MOST_EXTENT", most_extent)
    monkeypatch.setattr(tiles, "MOST_PIECES", most_pieces)
    monkeypatch.setattr(tiles, "MOST_KEPT_RUNS", 30 if most_pieces < 100 else 10**6)
    monkeypatch.setattr(quantiles, "MOST_CELLS", 5)
    monkeypatch.setattr(tiling, "BATCH_BYTES", batch_bytes)
    random = np.random.default_rng(most_pieces)
    shape = (13, 17)
    values = np.where(random.random(shape) < 0.2, np.nan, random.integers(0, 20, shape))
    labels = random.integers(0, 3, shape)
    polygons = shapely.buffer(shapely.points(random.uniform(0, 13, (6, 2)) * (1, -1)), 6, quad_segs=3)
    table = zonal_statistics(
        [raster("v.tif", values), raster("twice.tif", 2 * values)],
        raster("g.tif", labels),
        zones=vector("z.gpkg", polygons),
        cell_rule=cell_rule,
        statistics=list(STATISTICS),
        percentiles="5,97.5",
    ).to_pandas()
    np.testing.assert_allclose(table.twice_sum, 2 * table.v_sum)
    assert table.fid.nunique() == len(polygons)
    for polygon, (_, found) in zip(polygons, table.groupby("fid")):
        expected = oracles.zonal(values, {"g": labels}, oracles.coverage(polygon, shape, cell_rule))
        np.testing.assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-9, atol=1e-9)
