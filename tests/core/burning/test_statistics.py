import numpy as np
import pytest

from terraburn.core import burn
from terraburn.core.engine import quantiles

import oracles
from helpers import SMALL_TILES, burned, raster, read

pytestmark = pytest.mark.parametrize("tile_size", SMALL_TILES)


def test_a_void_takes_the_level_of_its_shore(tile_size):
    dem, mask = np.full((9, 9), 12.0), np.zeros((9, 9), "u1")
    dem[1, 4], dem[2:7, 2:7], mask[2:7, 2:7] = 11, -9999, 1
    files = raster("dem.tif", dem, nodata=-9999), raster("mask.tif", mask), "out.tif"
    summary = burn(*files, fill_voids=True, tile_size=tile_size)
    assert (summary.region_count, summary.skipped_regions, summary.burned_cells) == (1, 1, 0)
    assert "1 region(s) were left untouched" in summary.warnings[0]
    assert (read("out.tif") == dem).all()
    summary = burn(*files, sample="shoreline", fill_voids=True, tile_size=tile_size)
    assert (summary.skipped_regions, summary.burned_cells) == (0, 25)
    assert (read("out.tif") == np.where(mask, 11, dem)).all()


def test_a_shore_cell_counts_once_however_many_fragments_it_touches(tile_size):
    dem, mask = [[0, 30, 0], [0, 6, 0], [0, 0, 0]], [[1, 0, 1], [1, 0, 1], [1, 1, 1]]
    assert burned(dem, mask, sample="shoreline", statistic="mean", tile_size=tile_size)[2] == [18, 18, 18]


def test_a_shore_cell_counts_for_both_its_regions(tile_size):
    result = burned([1, 0, 5, 0, 9], [0, 1, 0, 1, 0], sample="shoreline", statistic="mean", tile_size=tile_size)
    assert result == [1, 3, 5, 7, 9]


def test_a_percentile_is_exact_when_the_tally_must_coarsen(tile_size, monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_BINS", 8)
    dem, mask = np.random.default_rng(1).normal(size=(11, 11)), oracles.spiral((11, 11))
    result = np.array(burned(dem, mask, "f8", statistic="percentile", percentile=37, tile_size=tile_size))
    assert set(result[mask == 1]) == {np.percentile(dem[mask == 1], 37)}
