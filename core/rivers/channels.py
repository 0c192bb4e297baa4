"""The last pass: burning the river cells, their channels and banks, and the polygons of wide rivers into a tile.

A cell of a channel, a bank or a polygon takes the level of the nearest river cell.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.cut_and_fill import Extreme, Totals
from ..dem.paint import PaintedTile, TilePainter
from ..engine.tiling import Tile, Tiling
from ..errors import TerraburnError
from ..features.dxf import with_areas
from ..features.placing import Placer, near_owners, shapes_of, within
from ..features.source import Features
from ..feedback import Feedback
from ..geo.grid import Grid, Window
from ..geo.measures import Lengths, most_cells_per_metre
from ..kernels.geometry import lines, polygons
from ..kernels.geometry.metric import MOST_DOUBT, SampledMetric, jacobian_at
from ..kernels.geometry.nearest import NearestPoints, boxes_of, nearest
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Point, Shapes, Z, reowned
from ..kernels.paint import AND_THE_RIM, rim_metres
from ..kernels.rivers.channels import (
    BANK_WIDTH,
    RADIUS,
    changed_cells,
    changed_surface,
    lower_to_channels,
    lower_to_levels,
    lowerable,
    narrow_by_neighbours,
)
from ..kernels.runs import (
    END,
    ID,
    START,
    blank_out,
    cell_count,
    first_cells_among,
    portions,
    portions_of_runs,
    relabelled,
    runs_before,
    union,
)
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import lowest_by, occurring
from ..rasters.nodata import fill_counts
from .network import RiverCells

MOST_CELLS = 2**18  # That are measured at once, at about 40 bytes each.
_ANY_DISTANCE = 2**40  # As the margin of a point.
_METRIC_TOLERANCE = 0.01  # By which the metric that thins the points may differ from the one that measures them.


class TileRivers(NamedTuple):
    cells: RiverCells  # Those in the tile.
    levels: np.ndarray
    is_false_zero: np.ndarray  # Whether each is a void although the DEM has a 0 there.
    channels: TileChannels | None
    water: TileWater | None


@dataclass
class RiverPainter:
    """A task. Picklable."""

    tiling: Tiling
    tile_painter: TilePainter
    lengths: Lengths
    sections: np.ndarray  # The cross sections that own the lines of the channels.
    metres_to_corner: float  # From the centre of a cell.
    has_false_zeros: bool  # Then the zeros beside the rivers are likely voids too, which water must not raise.

    def __call__(self, tile: Tile[TileRivers | None]) -> PaintedTile:
        """Water overrides the channels, and the river cells override both, so that no step goes up."""
        whole = self.tiling.window(tile.index)
        rivers = tile.payload
        if rivers is None:
            return self.tile_painter.untouched(whole)
        rows, columns = rivers.cells.rows_and_columns()
        has_width = rivers.channels is not None or rivers.water is not None
        window = whole if has_width else self.tile_painter.window_for(Window.around(rows, columns), whole)
        original = self.tile_painter.read(window)
        rows -= window.top
        columns -= window.left
        if rivers.is_false_zero.any():
            original = original._replace(dem=original.dem.copy())
            original.dem[rows[rivers.is_false_zero], columns[rivers.is_false_zero]] = np.nan
        rule = self.tile_painter.paint_rule
        runs_with_levels = [(changed_cells(rows, columns, rivers.levels, original.dem, rule), rivers.levels)]

        beside = Totals()
        if has_width:
            surface = np.full(window.shape, np.nan)
            if rivers.channels is not None:
                beside.bank_step = self._add_channels(rivers.channels, window, original.dem, surface)
            if rivers.water is not None:
                self._add_water(rivers.water, window, surface)
                if self.has_false_zeros and not rule.fill_voids:
                    surface[(original.dem == 0) & (surface > 0)] = np.nan
            surface[rows, columns] = np.nan
            runs_with_levels.append((changed_surface(surface, original.dem, rule), surface.ravel()))
            if original.fills is not None:
                beside.fill_values = fill_counts(original.fills[~np.isnan(surface)])
        painted = self.tile_painter.paint(whole, original, runs_with_levels)
        painted.totals.add(beside)
        return painted

    def _add_channels(self, channels: TileChannels, window: Window, dem: np.ndarray, surface: np.ndarray) -> Extreme:
        """Returns the greatest step at the edge of a bank."""
        metric = self.lengths.metric(window, channels.margin)

        def in_cells(metres: np.ndarray) -> np.ndarray:
            return np.minimum(metres * most_cells_per_metre(metric), channels.margin)

        radii, bank_widths = self.sections[:, RADIUS], self.sections[:, BANK_WIDTH]
        reaches = np.where(bank_widths > 0, (radii + bank_widths) * AND_THE_RIM, radii)
        points, segments = channels.lines.points, lines.segments(channels.lines)
        owners = segments[:, lines.SEGMENT_OWNER]
        # The lines came with margins that reach the river cells, which is more than they need themselves.
        margins = in_cells(reaches[owners])
        segments[:, lines.SEGMENT_MARGIN] = np.ceil(margins)
        boxes = boxes_of(points, segments, margins)
        # A cell within reach of a line has a river cell this near, unless that part of the line is off the DEM.
        most_to_rivers = reaches + self.metres_to_corner
        nearest_river_cells = channels.level_points().search(metric, window, in_cells(most_to_rivers[owners]).max())

        all_have_banks = bool(bank_widths[owners].all())
        all_reached = lines.rasterize_lines(points, segments, reaches, metric, False, window, rough=all_have_banks)
        # All cross sections share the river cells, so a cell is looked up once, however many of them reach it.
        as_one = relabelled(all_reached, np.zeros(len(self.sections), np.int32))
        distinct = union(as_one, window.shape)
        to_rivers, river_levels = _nearest_levels(distinct, nearest_river_cells)
        firsts = first_cells_among(distinct, runs_before(distinct, as_one, window.shape), as_one)
        step = Extreme()
        rim = rim_metres(self.metres_to_corner)
        for some in portions(all_reached[:, END] - all_reached[:, START], MOST_CELLS):
            runs, levels = lowerable(all_reached[some], firsts[some], to_rivers, river_levels, most_to_rivers, dem)
            has_banks = bank_widths[runs[:, ID]].any()
            to_lines = nearest(points, segments, runs, metric, window, boxes).metres if has_banks else np.empty(0)
            highest = lower_to_channels(runs, self.sections, to_lines, levels, dem, surface, rim)
            step = step.or_greater(Extreme.of(highest, window))
        return step

    def _add_water(self, water: TileWater, window: Window, surface: np.ndarray) -> None:
        """Where polygons overlap, the lowest level wins."""
        all_runs = union(polygons.centres(water.shapes, window), window.shape)
        blank_out(surface, all_runs)
        nearest_river_cells = water.level_points.search(self.lengths.metric(window, 0), window)
        for runs in portions_of_runs(all_runs, MOST_CELLS):
            lower_to_levels(runs, nearest_river_cells(runs).levels, surface)


def _nearest_levels(runs: np.ndarray, nearest_river_cells: Callable[[np.ndarray], NearestPoints]) -> np.ndarray:
    """For the cells of `single_cells(runs)`, the metres to the nearest river cell and its level, as two rows."""
    found = np.empty((2, cell_count(runs)))
    done = 0
    for some in portions_of_runs(runs, MOST_CELLS):
        metres, levels, _ = nearest_river_cells(some)
        found[0, done : done + len(metres)] = metres
        found[1, done : done + len(metres)] = levels
        done += len(metres)
    return found


class TileChannels(NamedTuple):
    """What matters to a tile of the rivers that have a width or a bank."""

    lines: Shapes  # Owned by their cross section.
    cells: RiverCells  # Those in and around the tile that may be the nearest to one of its cells.
    levels: np.ndarray

    @property
    def margin(self) -> int:
        return self.lines.widest_margin()

    def level_points(self) -> LevelPoints:
        """All have the owner 0, since a cell takes the level of the nearest one, whatever river that is on."""
        return LevelPoints.at(self.cells, self.levels, np.zeros(len(self.cells)))


def cross_sections(
    placed: Shapes, radii: np.ndarray, bank_widths: np.ndarray, rises: np.ndarray
) -> tuple[np.ndarray, Shapes]:
    """A row for each distinct cross section, and the lines that have a width or a bank, each owned by its row.

    Lines of one cross section are measured together, so a cell near many of them is measured once. `placed` are the
    lines in cells, with the margins that they need. The other arrays have an entry per feature.
    """
    section_of_feature, examples = keys.number(keys.pack([radii, bank_widths, np.nan_to_num(rises, nan=-1)]))
    sections = np.column_stack([radii, bank_widths, rises])[examples]
    return sections, reowned(placed.of_owners(radii + bank_widths > 0), section_of_feature)


def channels_in(
    window: Window, lines: Shapes, cells: RiverCells, levels: np.ndarray, metric: SampledMetric
) -> TileChannels:
    """`lines` are those of the window. `levels` has an entry for each river cell, and the metric spans the grid."""
    margin = lines.widest_margin()
    near = cells.within(window.grown(margin).overlap(cells.extent) or window)
    if margin > window.height + window.width:  # Most of those are then behind others.
        near = near[~np.isnan(levels[near])]
        level_points = TileChannels(lines, cells.subset(near), levels[near]).level_points()
        near = near[level_points.may_serve(window, metric)]
    return TileChannels(lines, cells.subset(near), levels[near])


class TileWater(NamedTuple):
    """Both are owned by features."""

    shapes: Shapes
    level_points: LevelPoints


class Water:
    """The polygons of wide rivers: which river cells each has, and which of those matter to each tile."""

    def __init__(self, features: Features, name: str, grid: Grid, feedback: Feedback) -> None:
        self._name, self._feedback = name, feedback
        own = shapes_of(with_areas(features, None, name, feedback), with_z=False)
        others = own.paths[own.paths[:, PART] == OPEN, OWNER]
        if len(others):
            raise TerraburnError(
                f"WATER must be polygons, and feature number {others[0] + 1} of '{name}' is none. "
                "Give lines as RIVERS, with a WIDTH if they are wide."
            )
        self._shapes = Placer(features, name, grid, feedback).place(own).shapes
        self._is_near = near_owners(self._shapes, grid, len(features.geometries))

    def tiles(
        self, cells: RiverCells, levels: np.ndarray, tiling: Tiling, metric: SampledMetric
    ) -> list[Tile[TileWater]]:
        """`levels` has an entry for each river cell, and the metric spans the grid."""
        level_points = self._level_points(cells, levels, tiling)
        has_river = occurring(level_points.owners, len(self._is_near))
        self._warn(has_river)

        def narrow(window: Window, parent: TileWater) -> TileWater | None:
            shapes = within(window, parent.shapes)
            if shapes is None:
                return None
            points = parent.level_points.where(np.isin(parent.level_points.owners, shapes.paths[:, OWNER]))
            return TileWater(shapes, points.where(points.may_serve(window, metric)))

        with_rivers = self._shapes.of_owners(has_river)
        return tiling.search(TileWater(with_rivers, level_points), narrow, self._feedback)

    def _level_points(self, cells: RiverCells, levels: np.ndarray, tiling: Tiling) -> LevelPoints:
        """A point for each river cell in each polygon."""

        def narrow(window: Window, shapes: Shapes) -> Shapes | None:
            return within(window, shapes) if cells.any_in(window) else None

        found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        for tile in tiling.search(self._shapes, narrow, self._feedback):
            self._feedback.advance()
            window = tiling.window(tile.index)
            found.append(cells.under(polygons.centres(tile.payload, window), window))
        inside, owners = map(np.concatenate, zip(*found))
        by_owner = np.argsort(owners, kind="stable")
        return LevelPoints.at(cells.subset(inside[by_owner]), levels[inside[by_owner]], owners[by_owner])

    def _warn(self, has_river: np.ndarray) -> None:
        dry = np.flatnonzero(self._is_near & ~has_river)
        if len(dry):
            self._feedback.warn(
                f"{len(dry):,} polygon(s) of '{self._name}', the first being number {dry[0] + 1}, hold no river cell "
                "with a level, and were left alone. Draw a river through them, or flatten them with Burn features."
            )
        if not self._is_near.any():
            self._feedback.warn(f"No polygon of '{self._name}' lies on the DEM. Check the CRS of both layers.")


class LevelPoints(NamedTuple):
    """The centres of river cells. Each gives its level to those cells of its owner to which it is the nearest."""

    points: np.ndarray  # A row (x, y, level) for each.
    owners: np.ndarray  # In rising order.

    @staticmethod
    def at(cells: RiverCells, levels: np.ndarray, owners: np.ndarray) -> LevelPoints:
        """Those of the cells that have a level."""
        points = np.column_stack([*cells.centres(), levels])
        return LevelPoints(points, owners.astype(np.int64)).where(~np.isnan(levels))

    def where(self, is_kept: np.ndarray) -> LevelPoints:
        return self if is_kept.all() else LevelPoints(self.points[is_kept], self.owners[is_kept])

    def may_serve(self, window: Window, metric: SampledMetric) -> np.ndarray:
        """For each, whether it may be the nearest of its owner to some cell of a window."""
        error = metric.drift * (window.height + window.width) + _METRIC_TOLERANCE
        if error >= MOST_DOUBT:
            return np.ones(len(self.owners), bool)
        centre = Point(window.left + window.width / 2, window.top + window.height / 2)
        to_metres = np.reshape(jacobian_at(metric, centre), (2, 2)).T
        metres = np.linalg.norm((self.points[:, :Z] - centre) @ to_metres, axis=1)
        corners = np.array([[window.width, window.height], [window.width, -window.height]]) / 2
        to_corner = np.linalg.norm(corners @ to_metres, axis=1).max()

        owners, numbers = np.unique(self.owners, return_inverse=True)
        # No cell is further than this from the point that is the nearest to the centre.
        furthest = lowest_by(numbers, metres, len(owners))[numbers] + to_corner
        return metres - to_corner <= furthest * (1 + error) / (1 - error)

    def search(
        self, metric: SampledMetric, window: Window, margin: float = _ANY_DISTANCE
    ) -> Callable[[np.ndarray], NearestPoints]:
        """A function that finds the nearest point for each cell of some runs, and of equally near ones the lowest.

        The runs have the owner as id, and are sorted by it. A point that is more than `margin` rows or columns from a
        cell may be overlooked.
        """
        each = np.arange(len(self.owners))
        pieces = np.column_stack([each, each, self.owners, np.full(len(each), math.ceil(margin))])
        boxes = boxes_of(self.points, pieces, np.full(len(each), float(margin)))
        if _are_rectangles(metric):
            narrow_by_neighbours(self.points, self.owners, boxes)
        return lambda runs: nearest(self.points, pieces, runs, metric, window, boxes)


def _are_rectangles(metric: SampledMetric) -> bool:
    """Whether rows and columns cross at right angles."""
    along_rows, along_columns = metric.knots[..., 0], metric.knots[..., 1]
    return not (along_rows * along_columns).sum(axis=-1).any()
