"""Zones from a layer of polygons, lines or points, and the cells that they cover."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ..earth.grid import Grid, Window
from ..earth.measures import Earth
from ..engine.geometry import Placer, Widths, locally_owned, reowned, shapes_of, within
from ..engine.journal import Journal
from ..feedback import Feedback
from ..kernels import coverage, keys, polygons
from ..kernels.portions import portions_of_shapes
from ..kernels.runs import ID, whole_rows
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.summaries import UNWEIGHTED
from ..tables.columns import ranks
from .result import Zones
from .wide_shapes import WideShapes
from .zone_geometries import with_geometries
from .zone_widths import refuse_nearing_a_pole, with_radii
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
        return _covered(runs, shares, zones[runs[:, ID]])


@dataclass(frozen=True)
class MixedCover:
    """Of zones among which are lines or points."""

    shapes: WideShapes
    cell_rule: str

    def within(self, window: Window) -> Cover | None:
        clipped = self.shapes.within(window)
        return None if clipped is None else MixedCover(clipped, self.cell_rule)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        for some in self.shapes.in_portions(window):
            zones, local_zones = np.unique(some.zones, return_inverse=True)
            local = replace(some, zones=local_zones)
            if self.cell_rule == "fraction":
                runs, shares = local.fractions(window)
            else:
                runs, shares = local.cells(window, touched=self.cell_rule == "touched"), UNWEIGHTED
            if len(runs):
                yield _covered(runs, shares, zones[runs[:, ID]])


def _covered(runs: np.ndarray, shares: np.ndarray, zone_of_run: np.ndarray) -> CoveredRuns:
    """Changes `runs`."""
    runs[:, ID] = np.arange(len(runs))
    return CoveredRuns(runs, shares, [zone_of_run.astype(ZONE_TYPE)])


def read_zones(plan: ZonesPlan, grid: Grid, earth: Earth, journal: Journal, feedback: Feedback) -> tuple[Zones, Cover]:
    """The zones, numbered as their rows will be sorted, and their cover of the grid."""
    source = plan.source
    feedback.phase("Reading the zones", 0.1)
    titles = plan.fields or source.attributes
    width_fields = [] if plan.width.field is None or plan.width.field in titles else [plan.width.field]
    features = source.read([*titles, *width_fields], feedback)
    journal.depend_on(features)
    own, radii = with_radii(shapes_of(features, with_z=False), plan.width.of(features), source.name, feedback)
    widths = Widths(radii, earth.lengths(feedback) if radii.any() else earth.rough_lengths())
    shapes, failed = Placer(features, source.name, grid, feedback, widths if radii.any() else None).place(own)
    if plan.cell_rule == "fraction":
        refuse_nearing_a_pole(shapes, radii, grid, source.name)

    columns = {title: features.columns[title] for title in titles}
    zones, zone_of_feature = _dissolved(columns) if plan.fields else _one_each(columns, len(features.geometries))
    if plan.keeps_geometry:
        zones = with_geometries(zones, features, zone_of_feature, failed, plan.map_destination, feedback)
    if (shapes.paths[:, PART] == OPEN).any():
        return zones, MixedCover(WideShapes.of_features(shapes, zone_of_feature, widths), plan.cell_rule)
    return zones, PolygonCover(reowned(shapes, zone_of_feature) if plan.fields else shapes, plan.cell_rule)


def _one_each(columns: dict[str, np.ndarray], count: int) -> tuple[Zones, np.ndarray]:
    """A zone for each of `count` features, and the zone of each feature."""
    return Zones(count, columns or {"zone": np.arange(1, count + 1)}, are_features=True), np.arange(count)


def _dissolved(columns: dict[str, np.ndarray]) -> tuple[Zones, np.ndarray]:
    """A zone for each distinct row of the features' columns, and the zone of each feature."""
    codes = keys.pack([ranks(column) for column in columns.values()])
    zone_of_feature, first_features = keys.number(codes, sort_by=codes)
    zone_columns = {name: column[first_features] for name, column in columns.items()}
    return Zones(len(first_features), zone_columns, are_features=False), zone_of_feature
