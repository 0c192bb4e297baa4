"""Polygons as a grouper."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Grid
from ..engine.geometry import Placer, shapes_of
from ..errors import TerraburnError
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..kernels import keys
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..tables.columns import ranks


@dataclass
class Zones:
    count: int
    columns: dict[str, np.ndarray]  # An entry per zone.


def read_zones(source: FeatureSource, fields: list[str], grid: Grid, feedback: Feedback) -> tuple[Zones, Shapes]:
    """The zones, numbered as their rows will be sorted, and their polygons owned by those numbers."""
    feedback.phase("Reading the zones", 0.1)
    features = source.read(fields or source.attributes, feedback)
    own = shapes_of(features, with_z=False)
    rings = np.flatnonzero(own.paths[:, PART] != OPEN)
    if len(own.paths) and not len(rings):
        raise TerraburnError(f"ZONES must be polygons, and '{source.name}' holds lines or points. Buffer them first.")
    shapes = Placer(features, source.name, grid, feedback).place(own.select(rings)).shapes
    count = len(features.geometries)
    if not fields:
        return Zones(count, features.columns or {"zone": np.arange(1, count + 1)}), shapes
    codes = keys.pack([ranks(column) for column in features.columns.values()])
    zone_of, firsts = keys.number(codes, sort_by=codes)
    shapes.paths[:, OWNER] = zone_of[shapes.paths[:, OWNER]]
    zones = Zones(len(firsts), {name: column[firsts] for name, column in features.columns.items()})
    return zones, shapes.select(np.argsort(shapes.paths[:, OWNER], kind="stable"))
