"""The last pass: one tile of the DEM, with its rivers burned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..burning.tile_painter import PaintedTile, TilePainter
from ..burning.totals import Extreme, Totals
from ..earth.grid import Window
from ..earth.measures import Lengths
from ..engine.fill_values import fill_counts
from ..kernels import lines, polygons
from ..kernels.banks import AND_THE_RIM, rim_metres
from ..kernels.nearest import nearest
from ..kernels.places import Places
from ..kernels.portions import portions, portions_of_runs
from ..kernels.rivers.surface import (
    BANK_WIDTH,
    RADIUS,
    changed_cells,
    changed_surface,
    lower_to_channels,
    lower_to_levels,
    lowerable,
)
from ..kernels.runs import END, ID, START, blank_out, first_cells_among, relabelled, runs_before, union
from ..kernels.spreading import boxes_of
from ..rasters.tiling import Tile, Tiling
from .cells import RiverCells
from .channels import TileChannels
from .water import TileWater

MOST_CELLS = 2**18  # That are measured at once, at about 40 bytes each.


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
        sheet = self.tile_painter.read(window)
        rows -= window.top
        columns -= window.left
        if rivers.is_false_zero.any():
            sheet = sheet._replace(dem=sheet.dem.copy())
            sheet.dem[rows[rivers.is_false_zero], columns[rivers.is_false_zero]] = np.nan
        brush = self.tile_painter.brush
        strokes = [(changed_cells(rows, columns, rivers.levels, sheet.dem, brush), rivers.levels)]

        beside = Totals()
        if has_width:
            surface = np.full(window.shape, np.nan)
            if rivers.channels is not None:
                beside.bank_step = self._add_channels(rivers.channels, window, sheet.dem, surface)
            if rivers.water is not None:
                self._add_water(rivers.water, window, surface)
                if self.has_false_zeros and not brush.fill_voids:
                    surface[(sheet.dem == 0) & (surface > 0)] = np.nan
            surface[rows, columns] = np.nan
            strokes.append((changed_surface(surface, sheet.dem, brush), surface.ravel()))
            if sheet.fills is not None:
                beside.fill_values = fill_counts(sheet.fills[~np.isnan(surface)])
        painted = self.tile_painter.paint(whole, sheet, strokes)
        painted.totals.add(beside)
        return painted

    def _add_channels(self, channels: TileChannels, window: Window, dem: np.ndarray, surface: np.ndarray) -> Extreme:
        """Returns the greatest step at the edge of a bank."""
        ruler = self.lengths.ruler(window, channels.margin)

        def in_cells(metres: np.ndarray) -> np.ndarray:
            return np.minimum(metres * ruler.most_cells_per_metre(), channels.margin)

        radii, bank_widths = self.sections[:, RADIUS], self.sections[:, BANK_WIDTH]
        reaches = np.where(bank_widths > 0, (radii + bank_widths) * AND_THE_RIM, radii)
        points, segments = channels.lines.points, lines.segments(channels.lines)
        owners = segments[:, lines.SEGMENT_OWNER]
        # The lines came with margins that reach the gauges, which is more than they need themselves.
        margins = in_cells(reaches[owners])
        segments[:, lines.SEGMENT_MARGIN] = np.ceil(margins)
        boxes = boxes_of(points, segments, margins)
        # A cell within reach of a line has a river cell this near, unless that part of the line is off the DEM.
        most_to_gauges = reaches + self.metres_to_corner
        nearest_gauges = channels.gauges().finder(ruler, window, in_cells(most_to_gauges[owners]).max())

        all_have_banks = bool(bank_widths[owners].all())
        all_reached = lines.swept(points, segments, reaches, ruler, False, window, rough=all_have_banks)
        # All cross sections share the gauges, so a cell is looked up once, however many of them reach it.
        as_one = relabelled(all_reached, np.zeros(len(self.sections), np.int32))
        distinct = union(as_one, window.shape)
        to_gauges, gauge_levels = _gauged(distinct, nearest_gauges)
        firsts = first_cells_among(distinct, runs_before(distinct, as_one, window.shape), as_one)
        step = Extreme()
        rim = rim_metres(self.metres_to_corner)
        for some in portions(all_reached[:, END] - all_reached[:, START], MOST_CELLS):
            runs, levels = lowerable(all_reached[some], firsts[some], to_gauges, gauge_levels, most_to_gauges, dem)
            has_banks = bank_widths[runs[:, ID]].any()
            to_lines = nearest(points, segments, runs, ruler, window, boxes).metres if has_banks else np.empty(0)
            highest = lower_to_channels(runs, self.sections, to_lines, levels, dem, surface, rim)
            step = step.or_greater(Extreme.of(highest, window))
        return step

    def _add_water(self, water: TileWater, window: Window, surface: np.ndarray) -> None:
        """Where polygons overlap, the lowest level wins."""
        all_runs = union(polygons.centres(water.shapes, window), window.shape)
        blank_out(surface, all_runs)
        nearest_gauges = water.gauges.finder(self.lengths.ruler(window, 0), window)
        for runs in portions_of_runs(all_runs, MOST_CELLS):
            lower_to_levels(runs, nearest_gauges(runs).levels, surface)


def _gauged(runs: np.ndarray, nearest_gauges: Callable[[np.ndarray], Places]) -> np.ndarray:
    """For the cells of `single_cells(runs)`, the metres to the nearest gauge and its level, as two rows."""
    found = np.empty((2, (runs[:, END] - runs[:, START]).sum()))
    done = 0
    for some in portions_of_runs(runs, MOST_CELLS):
        metres, levels, _ = nearest_gauges(some)
        found[0, done : done + len(metres)] = metres
        found[1, done : done + len(metres)] = levels
        done += len(metres)
    return found
