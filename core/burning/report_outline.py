"""What is known of the REGIONS report before the burn, so that a file that cannot hold it is refused in time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..earth.grid import Grid
from ..features.source import Features, FeatureSource
from ..feedback import Feedback
from ..tables.columns import distinct_names
from ..tables.contents import Contents
from ..tables.geometries import Geometries
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table

_COUNTS = ("region", "cells")
_MEASURES = ("area_m2", "dem_min", "dem_max", "dem_mean", "level", "max_cut", "max_fill", "cut_m3", "fill_m3")


class ReportedFeatures:
    """A `FeatureSource` that checks the report's file against the geometries and fields, as soon as they are read."""

    def __init__(self, source: FeatureSource, destination: TableDestination) -> None:
        self._source, self._destination = source, destination
        self.name, self.files = source.name, source.files
        self.attributes, self.computed = source.attributes, source.computed

    def read(self, fields: Sequence[str], feedback: Feedback) -> Features:
        from ..engine.geometry import shapes_of  # Only now, since it needs numba.

        features = self._source.read(fields, feedback)
        if self._destination.is_converted:
            shapes_of(features, with_z=False)  # It names a damaged feature, which must not be blamed on the format.
            copied = {name: features.columns[name] for name in self.attributes}
            check_table(self._destination, _outline(copied, Geometries(features.geometries, features.crs)))
        return features


def outline_on_grid(fields: Sequence[str], grid: Grid) -> Contents:
    """A report with these fields as text, and a point in the middle of the grid."""
    x, y = grid.to_map(np.array([grid.width / 2]), np.array([grid.height / 2]))
    return _outline(dict.fromkeys(fields, np.empty(0, object)), Geometries.points(x, y, grid.crs))


def _outline(copied: Mapping[str, np.ndarray], geometries: Geometries) -> Contents:
    ours = dict.fromkeys(_COUNTS, np.empty(0, np.int64)) | dict.fromkeys(_MEASURES, np.empty(0))
    theirs = dict(zip(distinct_names(copied, taken=ours), copied.values()))
    return Contents(theirs | ours, geometries=geometries)
