"""What is known of a report before the burn, so that a file that cannot hold it is refused in time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..earth.grid import Grid
from ..features.source import Features
from ..tables.columns import side_by_side
from ..tables.contents import Contents
from ..tables.geometries import Geometries

_COUNTS = ("region", "cells")
_MEASURES = ("area_m2", "dem_min", "dem_max", "dem_mean", "level", "max_cut", "max_fill", "cut_m3", "fill_m3")
_REGIONS_COLUMNS = dict.fromkeys(_COUNTS, np.empty(0, np.int64)) | dict.fromkeys(_MEASURES, np.empty(0))

Columns = Mapping[str, np.ndarray]


def outline_of_features(features: Features, attributes: Sequence[str], ours: Columns = _REGIONS_COLUMNS) -> Contents:
    """A report with the features' own geometries and fields. A damaged geometry must have been refused already."""
    copied = {name: features.columns[name] for name in attributes}
    return Contents(side_by_side(copied, ours), geometries=Geometries(features.geometries, features.crs))


def outline_on_grid(fields: Sequence[str], grid: Grid, ours: Columns = _REGIONS_COLUMNS) -> Contents:
    """A report with these fields as text, and a point in the middle of the grid."""
    x, y = grid.to_map(np.array([grid.width / 2]), np.array([grid.height / 2]))
    copied = dict.fromkeys(fields, np.empty(0, object))
    return Contents(side_by_side(copied, ours), geometries=Geometries.points(x, y, grid.crs))
