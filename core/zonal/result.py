"""What a zonal run has found, before it is laid out as a table.

A *group* is a combination of a zone and labels that occurs. Arrays have an entry per group, sorted by zone and labels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..statistics import Statistic
from ..tables.columns import Geometries
from .groupers import Labels


@dataclass(frozen=True)
class Zones:
    """All zones, with or without cells."""

    count: int
    columns: Mapping[str, np.ndarray]  # An entry per zone.
    are_features: bool  # If not, each stands for a distinct row of the columns.
    reach_beyond: np.ndarray  # For each zone, whether some of it lies outside the grid.
    geometries: Geometries | None = None  # One for each zone, if the rows are to carry them.


@dataclass(frozen=True)
class BandResult:
    title: str
    columns: Sequence[np.ndarray]  # One for each of the result's statistics.


@dataclass(frozen=True)
class ZonalResult:
    zones: Zones | None
    zone_of_group: np.ndarray  # Empty without zones.
    labels: Sequence[Labels]
    cells: np.ndarray
    area_m2: np.ndarray
    # For each zone, or for the whole grid, the area that GROUP_VALUES and BINS leave out, or its cells if there are no
    # areas. It is found only for SHARES.
    excluded: np.ndarray
    statistics: Sequence[Statistic]
    bands: Sequence[BandResult]
    has_partial_cells: bool  # Whether cells count by the share of them that a zone covers.
    is_weighted: bool  # Whether WEIGHTS, AREA_WEIGHT or resampling multiply that in `count`.
    has_areas: bool  # Without a CRS, they are all NaN.
