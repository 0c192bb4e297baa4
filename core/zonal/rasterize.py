"""The cells that zones cover in a window, as runs, by each CELL_RULE.

Polygons are clipped to the window and scanned, or for 'fraction' swept into trapezoids. Lines and points take their
cells as in a burn, except that under 'fraction' a wide one is first buffered into polygons.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ..features.placing import Widths, within
from ..geo.grid import Window
from ..geo.measures import Lengths
from ..kernels.geometry import coverage, lines, polygons
from ..kernels.geometry.buffers import buffered, corner_angles
from ..kernels.geometry.coverage import Coverage
from ..kernels.geometry.shapes import (
    MARGIN,
    MOST_EXTENT,
    OPEN,
    OWNER,
    PART,
    Shapes,
    combined,
    locally_owned,
    portions_of_paths,
    portions_of_shapes,
    reowned,
    sides_in,
    vertex_counts,
)
from ..kernels.runs import ID, cell_count, move, no_runs, relabelled, union, whole_rows
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import UNWEIGHTED

ZONE_TYPE = np.int32
_SMALLEST_SIDE = 64  # In cells. No window that is as small is halved, however crowded.


class CoveredRuns(NamedTuple):
    """Some of the cells of a window that take part. A run's id is its index in the other arrays."""

    runs: np.ndarray
    shares: np.ndarray  # The share of each of its cells that a run covers, or `UNWEIGHTED`.
    keys: list[np.ndarray]  # A column with the zone of each run, or none if there are no zones.
    is_repeat: bool = False  # Whether these cells have been given before, and now come for a subtotal.


class PlacedZones(Protocol):
    """The zones on the grid, which tell the cells that take part. Picklable."""

    def within(self, window: Window) -> PlacedZones | None:
        """What matters of them to a window; None if they cover nothing there."""

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        """In portions that are not empty, so that memory stays bounded however many zones overlap."""

    def joined(self, new_zones: np.ndarray) -> PlacedZones:
        """With each zone as a part of `new_zones[zone]`. Those numbers must not fall."""


def placed_zones(shapes: Shapes, zone_of_feature: np.ndarray | None, widths: Widths, cell_rule: str) -> PlacedZones:
    """From shapes in cells that their features own. Without `zone_of_feature`, each feature is a zone."""
    if not (shapes.paths[:, PART] == OPEN).any():
        return PolygonZones(shapes if zone_of_feature is None else reowned(shapes, zone_of_feature), cell_rule)
    zones = np.arange(len(widths.radii)) if zone_of_feature is None else zone_of_feature
    codes = keys.pack([zones, widths.radii])
    owner_of_feature, firsts = keys.number(codes, sort_by=codes)
    return _MixedZones(
        reowned(shapes, owner_of_feature), zones[firsts], widths.radii[firsts], widths.lengths, cell_rule
    )


class WholeGrid:
    """Stands for the zones of a run that has none."""

    def within(self, window: Window) -> PlacedZones | None:
        return self

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        yield CoveredRuns(whole_rows(window.shape), UNWEIGHTED, [])

    def joined(self, new_zones: np.ndarray) -> PlacedZones:
        return self


@dataclass(frozen=True)
class AllNodata:
    """The zones in a window where every value raster is known to be empty, so that none needs to be read."""

    placed: PlacedZones

    def within(self, window: Window) -> PlacedZones | None:
        narrowed = self.placed.within(window)
        return None if narrowed is None else AllNodata(narrowed)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        return self.placed.runs(window)

    def joined(self, new_zones: np.ndarray) -> PlacedZones:
        return AllNodata(self.placed.joined(new_zones))


@dataclass(frozen=True)
class PolygonZones:
    shapes: Shapes  # In cells, each owned by the number of its zone.
    cell_rule: str

    def within(self, window: Window) -> PlacedZones | None:
        clipped = within(window, self.shapes)
        return None if clipped is None else PolygonZones(clipped, self.cell_rule)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        shapes, zones = locally_owned(self.shapes)
        for some in portions_of_shapes(shapes, window, OWNER):
            runs, shares = _scanned_polygons(some, self.cell_rule, window)
            if len(runs):
                yield _covered(runs, shares, zones[runs[:, ID]])

    def joined(self, new_zones: np.ndarray) -> PlacedZones:
        return PolygonZones(reowned(self.shapes, new_zones), self.cell_rule)


@dataclass(frozen=True)
class _MixedZones:
    """Zones among which are lines or points, with or without a width.

    An owner here is a part of a zone that has one width, and the owners are sorted by zone. The runs of the private
    methods count from their window's corner, and have the zone as id.
    """

    shapes: Shapes  # In cells, with margins.
    zones: np.ndarray  # Of each owner.
    radii: np.ndarray  # Half the width of each owner, in metres.
    lengths: Lengths
    cell_rule: str

    def within(self, window: Window) -> _MixedZones | None:
        clipped = within(window, self.shapes)
        return None if clipped is None else self._only(clipped)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        zone_of_path = self.zones[self.shapes.paths[:, OWNER]]
        for paths in portions_of_paths(self.shapes, _extents(self.shapes, window), zone_of_path):
            some = self._only(paths)
            zones, local_zones = np.unique(some.zones, return_inverse=True)
            runs, shares = replace(some, zones=local_zones)._scanned(window)
            if len(runs):
                yield _covered(runs, shares, zones[runs[:, ID]])

    def joined(self, new_zones: np.ndarray) -> PlacedZones:
        return replace(self, zones=new_zones[self.zones])

    def _scanned(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The runs and their shares. Under 'fraction', what has no width takes its cells whole."""
        if self.cell_rule == "fraction":
            passed = self._swept(np.where(self.radii == 0, 0, np.nan), window)
            return coverage.with_whole(self._shares(window), passed, window.shape)
        inside, _ = _scanned_polygons(self._rings(), self.cell_rule, window)
        near = self._swept(self.radii, window, touched=self.cell_rule == "touched")
        return union(np.concatenate([inside, near]), window.shape) if len(inside) else near, UNWEIGHTED

    def _only(self, some: Shapes) -> _MixedZones:
        shapes, owners = locally_owned(some)
        return replace(self, shapes=shapes, zones=self.zones[owners], radii=self.radii[owners])

    def _rings(self) -> Shapes:
        """The polygons, owned by their zones."""
        return reowned(self.shapes.where(self.shapes.paths[:, PART] != OPEN), self.zones)

    def _lines(self, is_wanted: np.ndarray) -> Shapes:
        """The lines and points of some owners."""
        paths = self.shapes.paths
        return self.shapes.where((paths[:, PART] == OPEN) & is_wanted[paths[:, OWNER]])

    def _swept(self, radii: np.ndarray, window: Window, touched: bool = False) -> np.ndarray:
        """The `union` of the cells on the lines and points, or within their owner's radius. NaN leaves one out."""
        wanted = self._lines(~np.isnan(radii))
        found = no_runs()
        if len(wanted.paths):
            metric = self.lengths.metric(window, wanted.widest_margin())
            # One zone may have any number of paths, whose runs are few once they are united.
            for some in portions_of_paths(wanted, _extents(wanted, window), np.arange(len(wanted.paths))):
                runs = lines.rasterize_lines(some.points, lines.segments(some), radii, metric, touched, window)
                found = union(np.concatenate([found, relabelled(runs, self.zones)]), window.shape)
        return found

    def _shares(self, window: Window) -> Coverage:
        """Of the polygons and of what has a width. The runs are in no order."""
        wide = self._lines(self.radii > 0)
        if not len(wide.paths):
            return coverage.fractions(self._rings(), window)
        is_one_zone = self.zones[0] == self.zones[-1]
        if is_one_zone and _extents(wide, window).sum() > MOST_EXTENT:  # Most of its outlines are then hidden.
            whole = self._wholly_covered(window)
            if cell_count(whole) == window.height * window.width:
                return Coverage(whole, np.ones(len(whole)))
            if max(window.shape) > _SMALLEST_SIDE:
                return self._shares_by_halves(window)

        # A ring's corners lie up to a knot and two margins from the window, and all tiles must agree on them.
        knot = math.ceil(self.lengths.metric(window, 0).spacing)
        metric = self.lengths.metric(window, 2 * wide.widest_margin() + knot)
        first_part = int(self.shapes.paths[:, PART].max()) + 1
        outlines = buffered(wide.points, lines.segments(wide), self.radii, metric, window, first_part)
        return coverage.fractions(combined(self._rings(), reowned(outlines, self.zones)), window)

    def _wholly_covered(self, window: Window) -> np.ndarray:
        """The `union` of cells that lie deep inside a width. It lacks some along the outlines."""
        to_corner = self.lengths.most_metres_to_corner()
        return self._swept(np.where(self.radii > 2 * to_corner, self.radii - to_corner, np.nan), window)

    def _shares_by_halves(self, window: Window) -> Coverage:
        found = [Coverage(no_runs(), np.empty(0))]
        for half in window.halves(side_by_side=window.width >= window.height):
            if near := self.within(half):
                found.append(near._shares(half))
                move(found[-1].runs, half.top - window.top, half.left - window.left)
        return coverage.joined(found)


def _extents(shapes: Shapes, window: Window) -> np.ndarray:
    """For each path, about how many runs or corners it may make in a window."""
    heights, widths = sides_in(shapes, window)
    margins = shapes.paths[:, MARGIN]
    around = np.minimum(2 * margins, window.height) + np.minimum(2 * margins, window.width)
    corners = np.where(margins > 0, 2 * math.pi / corner_angles(margins), 0)
    return heights + widths + around + corners + vertex_counts(shapes.paths)


def _scanned_polygons(shapes: Shapes, cell_rule: str, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The runs, with their owners as ids, and their shares."""
    if cell_rule == "center":
        return polygons.centres(shapes, window), UNWEIGHTED
    if cell_rule == "touched":
        return coverage.touched(shapes, window), UNWEIGHTED
    return coverage.fractions(shapes, window)


def _covered(runs: np.ndarray, shares: np.ndarray, zone_of_run: np.ndarray) -> CoveredRuns:
    """Changes `runs`."""
    runs[:, ID] = np.arange(len(runs))
    return CoveredRuns(runs, shares, [zone_of_run.astype(ZONE_TYPE)])
