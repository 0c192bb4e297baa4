"""Breaching: the cuts that let pits drain, as `kernels.depressions.breaches` finds them.

The searches read the DEM from an intermediate raster, in *squares* with a halo as wide as the longest cut. The squares
are fixed to the grid, whatever the tiles are, since a halo around a narrow strip would be many times the strip.

A flat floor may go on in other squares. Each then searches from its own part. If no part turns out to drain, the
cheapest of their ways is cut.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.runner import Runner
from ..engine.seams import EdgeCells, Seams, along_edge
from ..engine.tiling import LazySequence, Tiling
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import Lengths
from ..kernels.depressions.breaches import IN_HALO, UNSEEN, Limits, find_breaches
from ..kernels.depressions.neighbours import lower_neighbours, walled
from ..kernels.geometry.shapes import Shapes
from ..kernels.runs import ranges
from ..kernels.statistics.summaries import highest_by
from ..kernels.union_find import components_of_all
from ..spill import SpilledLists, storable
from .fill import Cuts
from .outlets import LevelledDem, Sinks, sink_cells

SQUARE_SIDE = 1024


@storable
class Ways(NamedTuple):
    """Lines of cells, each from a floor downstream, and cut to a level. One may skip cells that it does not cut."""

    # An entry for each cell, one way after the other:
    cells: np.ndarray  # As `row * width + column`.
    heights: np.ndarray
    # An entry for each way:
    lengths: np.ndarray
    levels: np.ndarray

    @staticmethod
    def joined(several: Sequence[Ways]) -> Ways:
        return Ways(*map(np.concatenate, zip(*several)))

    @property
    def firsts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def way_of_cell(self) -> np.ndarray:
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def select(self, ways: np.ndarray) -> Ways:
        return self._parts(self.firsts[ways], self.lengths[ways], self.levels[ways])

    def cuts(self) -> Cuts:
        levels = self.levels.repeat(self.lengths)
        is_cut = self.heights > levels
        return Cuts(self.cells[is_cut], levels[is_cut])

    def breaches(self, least_depth: float) -> Ways:
        """The stretches that are cut at least so deep, each with the uncut cell at both ends where there is one."""
        way_of_cell = self.way_of_cell
        depths = self.heights - self.levels[way_of_cell]
        changes = np.diff((depths > 0).astype(np.int8), prepend=0, append=0)
        # A way begins on its floor, which is not cut, so no stretch runs on into the next way.
        starts, stops = np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)
        lengths = stops - starts
        deepest = highest_by(np.arange(len(starts)).repeat(lengths), depths[ranges(starts, lengths)], len(starts))
        starts, stops = starts[deepest >= least_depth], stops[deepest >= least_depth]
        ways = way_of_cell[starts]
        firsts = starts - 1
        return self._parts(firsts, np.minimum(stops + 1, np.cumsum(self.lengths)[ways]) - firsts, self.levels[ways])

    def _parts(self, firsts: np.ndarray, lengths: np.ndarray, levels: np.ndarray) -> Ways:
        places = ranges(firsts, lengths)
        return Ways(self.cells[places], self.heights[places], lengths, levels)


@storable
class Excavation(NamedTuple):
    cuts: dict[int, Cuts]  # By the index of their tile.
    breaches: Ways


@storable
class SearchedSquare(NamedTuple):
    excavation: Excavation  # For the floors that lie wholly in it.
    edge: EdgeCells  # Each floor that goes on in another square is a node. Cells that drain have the node 0.
    # An entry for each of those floors:
    ways: Ways  # Without cells if there is nothing to cut.
    costs: np.ndarray


class _Square(NamedTuple):
    window: Window
    dem: LevelledDem
    sinks: Shapes | None


@dataclass(frozen=True)
class Breacher:
    """The work on one square. Picklable."""

    tiling: Tiling
    limits: Limits
    lengths: Lengths | None  # What gives the limits their metric. None if they count in cells.
    least_depth: float  # Of the breaches that are reported.

    def seen_from(self, square: Window) -> Window:
        """A way's last cell has neighbours too, which may lie just beyond the grid."""
        return square.grown(self.limits.halo + 1).overlap(self.tiling.extent.grown(1)) or square

    def __call__(self, square: _Square) -> SearchedSquare:
        seen = self.seen_from(square.window)
        with_wall = seen.grown(1)
        inside = square.window.slices_in(with_wall)
        terrain = walled(square.dem.heights.read(seen, beyond=-np.inf))
        floor_of_cell = np.full(terrain.shape, IN_HALO, np.int32)
        floor_of_cell[inside] = UNSEEN
        # A floor's first cell has no lower neighbour, unless the floor comes in across the edge.
        is_start = np.zeros(terrain.shape, bool)
        is_start[inside] = lower_neighbours(terrain)[inside] == 0
        is_start[inside][[0, -1]] = is_start[inside][:, [0, -1]] = True
        is_sink = sink_cells(square.sinks, with_wall)
        is_hole = np.pad(square.dem.is_missing.read(seen, beyond=False), 1)
        starts = np.flatnonzero(is_start)
        floors, cells = find_breaches(terrain, is_sink, is_hole, floor_of_cell, starts, self._limits_in(with_wall))

        on_grid = with_wall.cells_at(cells.astype(np.int64), self.tiling.extent.width)
        ways = Ways(on_grid, terrain.take(cells).astype(np.float64), floors.lengths, floors.levels)
        going_on = np.flatnonzero(floors.goes_on)
        node_of_floor = np.zeros(len(floors.goes_on) + 1, np.int32)
        node_of_floor[going_on + 1] = np.arange(1, len(going_on) + 1)
        edge = EdgeCells(node_of_floor[along_edge(floor_of_cell[inside])], along_edge(terrain[inside]), len(going_on))
        own = ways.select(np.flatnonzero(~floors.goes_on & (floors.lengths > 0)))
        return SearchedSquare(self.excavation(own), edge, ways.select(going_on), floors.costs[going_on])

    def excavation(self, ways: Ways) -> Excavation:
        cells, levels = ways.cuts()
        cuts = {tile: Cuts(cells[own], levels[own]) for tile, own in self.tiling.by_tile(cells).items()}
        return Excavation(cuts, ways.breaches(self.least_depth))

    def _limits_in(self, window: Window) -> Limits:
        if self.lengths is None:
            return self.limits
        metric = self.lengths.metric(window, 0)
        return self.limits._replace(metric=metric._replace(top=metric.top - window.top, left=metric.left - window.left))


def breach(
    breacher: Breacher,
    dem: LevelledDem,
    sinks: Sinks,
    cuts: SpilledLists,
    runner: Runner,
    feedback: Feedback,
) -> Ways:
    """Add the `Cuts` of each tile to its list, and return the breaches that are deep enough to report."""
    squares = Tiling(breacher.tiling.extent, SQUARE_SIDE, SQUARE_SIDE)
    sinks_of = sinks.by_tile(squares, breacher.limits.halo + 2, feedback)
    breaches = []

    def square_at(index: int) -> _Square:
        window = squares.window(index)
        return _Square(window, dem.part_for(breacher.seen_from(window)), sinks_of.get(index))

    def excavate(excavation: Excavation) -> None:
        breaches.append(excavation.breaches)
        for tile, own in excavation.cuts.items():
            cuts.append(tile, own)

    feedback.phase("Looking for ways out of the pits", 0.5)
    seams = Seams(squares)
    links, ways, costs = [], [], []
    for searched in runner.map(breacher, LazySequence(range(len(squares)), square_at)):
        excavate(searched.excavation)
        contacts = seams.add(searched.edge)
        links.append(contacts.links(np.equal(*contacts.heights.T)))
        ways.append(searched.ways)
        costs.append(searched.costs)
    floor_of_part = components_of_all(links, seams.firsts[-1])[1:]
    excavate(breacher.excavation(Ways.joined(ways).select(_cheapest(floor_of_part, np.concatenate(costs)))))
    return Ways.joined(breaches)


def _cheapest(floor_of_part: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The part with the cheapest way, for each floor but number 0, which is all that drains."""
    by_cost = np.argsort(costs, kind="stable")
    floors, firsts = np.unique(floor_of_part[by_cost], return_index=True)
    return by_cost[firsts[floors > 0]]
