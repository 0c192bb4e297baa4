"""Zones from a layer of polygons, lines or points, and the cells that they cover."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ..earth.grid import Grid, Window
from ..earth.transformation import period
from ..engine.geometry import Placer, Widths, locally_owned, reowned, shapes_of, within
from ..engine.journal import Journal
from ..features.closed_lines import with_areas
from ..feedback import Feedback, QuietFeedback
from ..kernels import coverage, keys, polygons
from ..kernels.portions import portions_of_shapes
from ..kernels.runs import ID, whole_rows
from ..kernels.shapes import LOW_Y, OPEN, OWNER, PART, Shapes, X, Y
from ..kernels.summaries import UNWEIGHTED, occurring
from ..rasters.tiling import Tiling
from ..tables.columns import ranks
from .plan import ZonalPlan
from .result import Zones
from .wide_shapes import WideShapes
from .zone_geometries import with_geometries
from .zone_widths import refuse_nearing_a_pole, with_radii
from .zones_plan import ZonesPlan

ZONE_TYPE = np.int32
FEWEST_CELLS = 4  # With a smaller zone, CELL_RULE 'auto' is 'fraction'.
SLACK = 0.5  # In cells. A raster that was clipped to the zones may end so far short of them.
_AREA_ROUNDING = 1e-6  # In cells.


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
class Valueless:
    """A cover in a window where every value raster is known to be empty, so that none needs to be read."""

    cover: Cover

    def within(self, window: Window) -> Cover | None:
        narrowed = self.cover.within(window)
        return None if narrowed is None else Valueless(narrowed)

    def runs(self, window: Window) -> Iterator[CoveredRuns]:
        return self.cover.runs(window)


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


def read_zones(run: ZonalPlan, plan: ZonesPlan, journal: Journal, feedback: Feedback) -> tuple[Zones, Cover, str]:
    """The zones, numbered as their rows will be sorted, their cover of the grid, and its cell rule."""
    source, grid, earth = plan.source, run.grid, run.earth
    feedback.phase("Reading the zones", 0.1)
    titles = plan.fields or source.attributes
    width_fields = [] if plan.width.field is None or plan.width.field in titles else [plan.width.field]
    features = source.read([*titles, *width_fields], feedback)
    journal.depend_on(features)
    feature_count = len(features.geometries)
    given_widths = plan.width.of(features)
    features = with_areas(features, given_widths, source.name, feedback)
    own, radii = with_radii(shapes_of(features, with_z=False), given_widths, plan.width.field, source.name, feedback)
    widths = Widths(radii, earth.lengths(feedback) if radii.any() else earth.rough_lengths())
    shapes, failed = Placer(features, source.name, grid, feedback, widths if radii.any() else None).place(own)

    columns = {title: features.columns[title] for title in titles}
    columns, zone_of_feature = _dissolved(columns) if plan.fields else _one_each(columns, feature_count)
    count = int(zone_of_feature.max(initial=-1)) + 1
    boxes = shapes.boxes()
    is_beyond = _reach_beyond(own, shapes, boxes, widths, grid)
    is_beyond[failed] = False  # They have had their own warning.
    zones = Zones(count, columns, not plan.fields, reach_beyond=occurring(zone_of_feature[is_beyond], count))

    cell_rule = plan.cell_rule
    if cell_rule == "auto":
        cell_rule = _suitable_rule(run, shapes, boxes, zone_of_feature, feedback)
    if cell_rule == "fraction":
        refuse_nearing_a_pole(shapes, radii, grid, source.name)
    if plan.keeps_geometry:
        zones = with_geometries(zones, features, zone_of_feature, failed, plan.map_destination, feedback)
    if (shapes.paths[:, PART] == OPEN).any():
        return zones, MixedCover(WideShapes.of_features(shapes, zone_of_feature, widths), cell_rule), cell_rule
    return zones, PolygonCover(reowned(shapes, zone_of_feature) if plan.fields else shapes, cell_rule), cell_rule


def _one_each(columns: dict[str, np.ndarray], count: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns of a zone for each of `count` features, and the zone of each feature."""
    return columns or {"zone": np.arange(1, count + 1)}, np.arange(count)


def _dissolved(columns: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The distinct rows of the features' columns, which are the zones, and the zone of each feature."""
    codes = keys.pack([ranks(column) for column in columns.values()])
    zone_of_feature, first_features = keys.number(codes, sort_by=codes)
    return {name: column[first_features] for name, column in columns.items()}, zone_of_feature


def _reach_beyond(own: Shapes, placed: Shapes, boxes: np.ndarray, widths: Widths, grid: Grid) -> np.ndarray:
    """For each feature, whether some of it lies outside the grid. `boxes` are those of its `placed` paths."""
    count = len(widths.radii)
    owners = placed.paths[:, OWNER]
    lows, highs = boxes[:, :2], boxes[:, 2:]
    if widths.radii.any():
        radii = np.where(placed.paths[:, PART] == OPEN, widths.radii[owners], 0)
        reach = radii[:, None] * widths.lengths.cells_per_metre(boxes[:, LOW_Y].clip(0, grid.height - 1))
        lows, highs = lows - reach, highs + reach
    sides = np.array([grid.width, grid.height])
    is_outside = (lows < -SLACK) | (highs > sides + SLACK) | (highs < 0) | (lows > sides)
    turn = period(grid.crs)
    goes_round = turn and grid.rows_are_level and (grid.width + SLACK) * abs(grid.transform[1]) >= turn
    is_path_beyond = is_outside[:, Y] if goes_round else is_outside[:, X] | is_outside[:, Y]
    # Placing drops the paths that are far away.
    has_lost_paths = np.bincount(owners, minlength=count) < np.bincount(own.paths[:, OWNER], minlength=count)
    return occurring(owners[is_path_beyond], count) | has_lost_paths


def _suitable_rule(
    run: ZonalPlan, shapes: Shapes, boxes: np.ndarray, zone_of_feature: np.ndarray, feedback: Feedback
) -> str:
    """What CELL_RULE 'auto' stands for. Only the rings count that lie where a cell can take part."""
    extent = run.grid.window
    for grouper in run.groupers:
        if not grouper.counts_missing:  # So a value raster that reaches further cannot change the rule.
            extent = extent.overlap(grouper.raster.extent()) or extent
    overlaps = (boxes[:, 2:] > (extent.left, extent.top)) & (boxes[:, :2] < (extent.right, extent.bottom))
    rings = np.flatnonzero(overlaps[:, X] & overlaps[:, Y] & (shapes.paths[:, PART] != OPEN))
    zone_of_ring = zone_of_feature[shapes.paths[rings, OWNER]]
    ring_areas, ring_lengths = (sizes[rings] for sizes in coverage.ring_sizes(*shapes))
    # The largest ring of a polygon is its outline, and the others are its holes.
    firsts = np.flatnonzero(np.diff(shapes.paths[rings, PART], prepend=OPEN))
    polygon_areas = 2 * np.maximum.reduceat(ring_areas, firsts) - np.add.reduceat(ring_areas, firsts)
    areas = np.bincount(zone_of_ring[firsts], polygon_areas)
    has_polygons = occurring(zone_of_ring, len(areas))
    if small := np.count_nonzero(has_polygons & (areas < FEWEST_CELLS - _AREA_ROUNDING)):
        feedback.note(f"CELL_RULE is 'fraction', since {small:,} zone(s) are smaller than {FEWEST_CELLS} cells.")
        return "fraction"

    # A polygon whose area exceeds half its perimeter holds the centre of a cell. A thinner one may miss them all.
    is_thin = areas <= np.bincount(zone_of_ring, ring_lengths) / 2
    thin = reowned(shapes.select(rings[is_thin[zone_of_ring]]), zone_of_feature)
    if missing := _count_without_centres(thin, run.tiling, extent, feedback):
        feedback.note(f"CELL_RULE is 'fraction', since {missing:,} zone(s) are too thin to hold a cell's centre.")
        return "fraction"
    feedback.note(f"CELL_RULE is 'center', since no polygon zone is smaller than {FEWEST_CELLS} cells.")
    return "center"


def _count_without_centres(shapes: Shapes, tiling: Tiling, extent: Window, feedback: Feedback) -> int:
    """How many of the shapes' owners hold the centre of no cell in the extent."""
    has_none = occurring(shapes.paths[:, OWNER], 0)
    whole: Cover = PolygonCover(shapes, "center")
    only_cancelling = QuietFeedback(lambda *_: feedback.advance())
    for tile in tiling.search(whole, lambda window, cover: cover.within(window), only_cancelling):
        feedback.advance()
        if window := tiling.window(tile.index).overlap(extent):
            for covered in tile.payload.runs(window):
                has_none[covered.keys[0]] = False
    return int(has_none.sum())
