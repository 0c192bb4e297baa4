"""Removing the depressions of arrays."""

import numpy as np

from terraburn.core import remove_depressions

import oracles
from helpers import raster, read

ND = np.nan


def drained(dem, dtype=None, file=None, **keywords):
    """The result and the summary. `file` has the keywords of `raster`."""
    summary = remove_depressions(raster("dem.tif", dem, dtype, **file or {}), "out.tif", **keywords)
    return read("out.tif"), summary


def between_walls(row):
    return np.array([[99] * len(row), row, [99] * len(row)], "f4")


def drained_row(row, **keywords):
    """For a row between two rows of 99. Missing cells come out as None."""
    result, summary = drained(between_walls(row), **keywords)
    assert (result[[0, 2]] == 99).all()
    return [None if np.isnan(height) else height for height in result[1].tolist()], summary


def assert_drains(dem, **rules):
    has_height = ~np.isnan(dem)
    np.testing.assert_array_equal(oracles.filled(dem, **rules)[has_height], dem[has_height])


def scene(seed, kind, largest=40):
    """A random generator, and a DEM of a random shape."""
    random = np.random.default_rng([seed, oracles.TERRAINS.index(kind)])
    return random, oracles.random_terrain(random, tuple(random.integers(largest // 2, largest, 2)), kind)
