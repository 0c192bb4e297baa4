"""Zones from a layer of polygons, and the cells that they cover."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..earth.grid import Grid, Window
from ..earth.measures import Earth
from ..engine.geometry import Placer, locally_owned, shapes_of, within
from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels import coverage, keys, polygons
from ..kernels.portions import portions_of_shapes
from ..kernels.runs import ID, whole_rows
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.summaries import UNWEIGHTED
from ..tables.columns import ranks
from .result import Zones
from .zones_plan import ZonesPlan

ZONE_TYPE = np.int32


class CoveredRuns(NamedTuple):
    """Some of the cells of a window that take part. A run's id is its index in the other arrays."""

    runs: np.ndarray
    weights: np.ndarray  # The share of each of its cells that a run covers, or `UNWEIGHTED`.
    keys: list[np.ndarray]  # A column with the zone of each run, or none if there are no zones.


class Cover(Protocol):
    """Which cells take part, and in which zones. Picklable."""

    def within(self, window: Window) -> Cover | None:
        """The part of the cover that matters to a window; None if it covers nothing there."""

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        """In portions that are not empty, so that memory stays bounded however many zones overlap."""


class WholeGrid:
    """The cover of a run without zones."""

    def within(self, window: Window) -> Cover | None:
        return self

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        yield CoveredRuns(whole_rows(window.shape), UNWEIGHTED, [])


@dataclass(frozen=True)
class PolygonCover:
    shapes: Shapes  # In cells, each owned by the number of its zone.
    cell_rule: str

    def within(self, window: Window) -> Cover | None:
        clipped = within(window, self.shapes)
        return None if clipped is None else PolygonCover(clipped, self.cell_rule)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        shapes, zones = locally_owned(self.shapes)
        for some in portions_of_shapes(shapes, window, OWNER):
            covered = self._scanned(some, zones, window)
            if len(covered.runs):
                yield covered

    def _scanned(self, shapes: Shapes, zones: np.ndarray, window: Window) -> CoveredRuns:
        """`zones[owner]` is the zone of each of the shapes."""
        if self.cell_rule == "center":
            runs, shares = polygons.centres(shapes, window), UNWEIGHTED
        elif self.cell_rule == "touched":
            runs, shares = coverage.touched(shapes, window), UNWEIGHTED
        else:
            runs, shares = coverage.fractions(shapes, window)
        zone_of_run = zones.astype(ZONE_TYPE)[runs[:, ID]]
        runs[:, ID] = np.arange(len(runs))
        return CoveredRuns(runs, shares, [zone_of_run])


def read_zones(plan: ZonesPlan, grid: Grid, earth: Earth, feedback: Feedback) -> tuple[Zones, Cover]:
    """The zones, numbered as their rows will be sorted, and their cover of the grid."""
    source = plan.source
    feedback.phase("Reading the zones", 0.1)
    features = source.read(plan.fields or source.attributes, feedback)
    own = shapes_of(features, with_z=False)
    rings = np.flatnonzero(own.paths[:, PART] != OPEN)
    if len(own.paths) and not len(rings):
        raise TerraburnError(f"ZONES must be polygons, and '{source.name}' holds lines or points. Buffer them first.")
    shapes = Placer(features, source.name, grid, feedback).place(own.select(rings)).shapes

    if plan.fields:
        zones, shapes = _dissolved(features.columns, shapes)
    else:
        count = len(features.geometries)
        zones = Zones(count, features.columns or {"zone": np.arange(1, count + 1)}, are_features=True)
    return zones, PolygonCover(shapes, plan.cell_rule)


def _dissolved(columns: dict[str, np.ndarray], shapes: Shapes) -> tuple[Zones, Shapes]:
    """A zone for each distinct row of the features' columns, and the shapes owned by those. Changes `shapes`."""
    codes = keys.pack([ranks(column) for column in columns.values()])
    zone_of_feature, first_features = keys.number(codes, sort_by=codes)
    zone_columns = {name: column[first_features] for name, column in columns.items()}
    shapes.paths[:, OWNER] = zone_of_feature[shapes.paths[:, OWNER]]
    by_owner = np.argsort(shapes.paths[:, OWNER], kind="stable")
    return Zones(len(first_features), zone_columns, are_features=False), shapes.select(by_owner)
