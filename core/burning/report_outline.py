"""What is known of the REGIONS report before the burn, so that a file that cannot hold it is refused in time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..earth.grid import Grid
from ..features.source import Features
from ..tables.columns import distinct_names
from ..tables.contents import Contents
from ..tables.geometries import Geometries

_COUNTS = ("region", "cells")
_MEASURES = ("area_m2", "dem_min", "dem_max", "dem_mean", "level", "max_cut", "max_fill", "cut_m3", "fill_m3")


def outline_of_features(features: Features, attributes: Sequence[str]) -> Contents:
    """A report with the features' own geometries and fields. A damaged geometry must have been refused already."""
    copied = {name: features.columns[name] for name in attributes}
    return _outline(copied, Geometries(features.geometries, features.crs))


def outline_on_grid(fields: Sequence[str], grid: Grid) -> Contents:
    """A report with these fields as text, and a point in the middle of the grid."""
    x, y = grid.to_map(np.array([grid.width / 2]), np.array([grid.height / 2]))
    return _outline(dict.fromkeys(fields, np.empty(0, object)), Geometries.points(x, y, grid.crs))


def _outline(copied: Mapping[str, np.ndarray], geometries: Geometries) -> Contents:
    ours = dict.fromkeys(_COUNTS, np.empty(0, np.int64)) | dict.fromkeys(_MEASURES, np.empty(0))
    theirs = dict(zip(distinct_names(copied, taken=ours), copied.values()))
    return Contents(theirs | ours, geometries=geometries)
