"""Polygons as a grouper."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..engine.geometry import place
from ..errors import TerraburnError
from ..feedback import Feedback
from ..io.columns import ranks
from ..io.features import FeatureSource
from ..io.grid import Grid
from ..kernels import keys
from ..kernels.shapes import OPEN, OWNER, PART, Shapes


@dataclass
class Zones:
    count: int
    columns: dict[str, np.ndarray]  # An entry per zone.


def read_zones(source: FeatureSource, fields: list[str], grid: Grid, feedback: Feedback) -> tuple[Zones, Shapes]:
    """The zones, numbered as their rows will be sorted, and their polygons owned by those numbers."""
    feedback.phase("Reading the zones", 0.1)
    features = source.read(fields or source.attributes, feedback)
    shapes = place(features, source.name, grid, False, feedback)
    rings = np.flatnonzero(shapes.paths[:, PART] != OPEN)
    if len(shapes.paths) and not len(rings):
        raise TerraburnError(f"ZONES must be polygons, and '{source.name}' holds lines or points. Buffer them first.")
    count = len(features.geometries)
    if not fields:
        return Zones(count, features.columns or {"zone": np.arange(1, count + 1)}), shapes.select(rings)
    codes = keys.pack([ranks(column) for column in features.columns.values()])
    zone_of, firsts = keys.number(codes, sort_by=codes)
    shapes.paths[:, OWNER] = zone_of[shapes.paths[:, OWNER]]
    zones = Zones(len(firsts), {name: column[firsts] for name, column in features.columns.items()})
    return zones, shapes.select(rings[np.argsort(shapes.paths[rings, OWNER], kind="stable")])
