"""The streams: the cells through which at least THRESHOLD drains, as reaches between junctions.

A reach's *own* cells go from a source or a junction to the last one before the next junction. Its line goes on to that.
A *piece* is what one tile has of a reach in one go.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ..dem.run import DemRun
from ..engine.runner import local_threads
from ..geo.grid import Grid
from ..geo.measures import known_scale
from ..kernels.flow.directions import MISSING
from ..kernels.flow.trees import in_sequence, strahler_orders
from ..kernels.geometry.metric import SampledMetric, metres_along_paths
from ..kernels.geometry.shapes import FIRST, OPEN, STOP, Shapes, of_lengths
from ..kernels.runs import portions, ranges
from ..spill import SpilledBytes, storable
from ..tables.columns import Contents, Geometries, with_nulls, wkbs_on_map
from .drainage import NOWHERE, Drainage, Trees

_CELLS_AT_ONCE = 2**18


@storable
class Pieces(NamedTuple):
    cells: np.ndarray  # Piece by piece, and downstream.
    heights: np.ndarray  # Of those cells. NaN if they are not needed, or not known.
    lengths: np.ndarray  # In cells.
    next_cells: np.ndarray  # Where the last cell drains to, or NOWHERE.
    areas: np.ndarray  # What drains through the last cell.


def pieces_in(
    drainage: Drainage, areas: np.ndarray, threshold: int, inflows: np.ndarray, heights: np.ndarray | None
) -> Pieces:
    """`areas` are accumulated over the tile and its wall, and `inflows` are those of its edge cells."""
    places = np.flatnonzero(areas >= threshold)
    places = places[drainage.ways[places] != MISSING]
    below = drainage.trees.downstream[places]
    # Another tile's stream may join where so much flows in.
    begins_anew = np.isin(below, drainage.edge[inflows >= threshold])
    order, firsts = _sequences(np.where((below == places) | begins_anew, NOWHERE, _indexes(below, places)))
    lasts = order[firsts[1:] - 1]
    next_cells = np.where(below[lasts] == places[lasts], NOWHERE, drainage.cells_at(below[lasts]))
    rows, columns = np.divmod(places[order], drainage.outer.width)
    levels = np.full(len(places), np.nan, np.float32) if heights is None else heights[rows - 1, columns - 1]
    return Pieces(drainage.cells_at(places[order]), levels, np.diff(firsts), next_cells, areas[places[lasts]])


def _indexes(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Of each within sorted numbers, or NOWHERE."""
    indexes = among.searchsorted(wanted)
    return np.where(np.append(among, -2)[indexes] == wanted, indexes, NOWHERE)


def _sequences(below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `in_sequence`, for items that drain to others or NOWHERE. A sequence ends above a junction."""
    inflow_counts = np.bincount(below + 1, minlength=len(below) + 1)
    return in_sequence(np.where(inflow_counts[below + 1] == 1, below, NOWHERE))


class Streams:
    """All reaches, in the order of their last cells by rows. A reach's `id` is its index plus 1.

    A single cell at an outlet would be a line without length, so it is no reach. If streams meet there, each has a
    mouth of its own, and the cell counts with the largest.
    """

    def __init__(self, tiles: list[Pieces]) -> None:
        """The list is emptied, since it is large."""
        self._tile_firsts = np.cumsum([0, *(len(tile.cells) for tile in tiles)])
        self._cells, self._heights, lengths, next_cells, areas = map(np.concatenate, zip(*tiles))
        tiles.clear()
        self._piece_lengths, self._piece_firsts = lengths, np.cumsum(lengths) - lengths
        by_first_cell = np.argsort(self._cells[self._piece_firsts])
        found = _indexes(next_cells, self._cells[self._piece_firsts[by_first_cell]])
        next_pieces = np.append(by_first_cell, NOWHERE)[found]
        self._pieces, firsts = _sequences(next_pieces)
        first_pieces, last_pieces = self._pieces[firsts[:-1]], self._pieces[firsts[1:] - 1]
        starts = self._piece_firsts[first_pieces]  # As indexes of cells, as are the next two.
        lasts = self._piece_firsts[last_pieces] + lengths[last_pieces] - 1
        sequence_of_piece = np.full(len(lengths) + 1, NOWHERE)
        sequence_of_piece[first_pieces] = np.arange(len(first_pieces))
        below = sequence_of_piece[next_pieces[last_pieces]]
        ends = np.where(below == NOWHERE, lasts, starts[below])

        reaches = np.flatnonzero(starts != ends)
        reaches = reaches[np.argsort(self._cells[lasts[reaches]])]
        reach_of_sequence = np.full(len(starts) + 1, NOWHERE)
        reach_of_sequence[reaches] = np.arange(len(reaches))
        self._first_pieces, self._piece_counts = firsts[reaches], np.diff(firsts)[reaches]
        self._starts, self._lasts, self._ends = starts[reaches], lasts[reaches], ends[reaches]
        self.next_reaches = reach_of_sequence[below[reaches]]
        self.areas = areas[last_pieces[reaches]]

        meeting = np.flatnonzero((self.next_reaches == NOWHERE) & (self._lasts != self._ends))
        meeting = meeting[np.lexsort((-self.areas[meeting], self._ends[meeting]))]
        groups = np.flatnonzero(np.diff(self._ends[meeting], prepend=NOWHERE))
        largest = meeting[groups]
        if len(largest):
            tributaries = np.add.reduceat(self.areas[meeting], groups)
            self.areas[largest] += areas[last_pieces[below[reaches[largest]]]] - tributaries
        # The cells where catchments end, and the reach of each.
        self.stops = self._cells[np.append(self._lasts, self._ends[largest])]
        self.reaches_of_stops = np.append(np.arange(len(reaches)), largest)

    def __len__(self) -> int:
        return len(self.areas)

    def in_tile(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """All stream cells of a tile, and their heights."""
        own = slice(*self._tile_firsts[index : index + 2])
        return self._cells[own], self._heights[own]

    def own_areas(self) -> np.ndarray:
        """What drains to each reach directly."""
        areas = np.append(self.areas, 0)
        np.subtract.at(areas, self.next_reaches, self.areas)
        return areas[:-1]

    def table(self, square_km: float, metric: SampledMetric, run: DemRun) -> Contents:
        """`square_km` is the unit of the areas."""
        grid = run.plan.dem.grid
        cells_before = np.append(0, np.cumsum(self._piece_lengths[self._pieces]))
        counts = cells_before[self._first_pieces + self._piece_counts] - cells_before[self._first_pieces]
        metres = np.empty(len(self))

        def draw(some: slice) -> list[bytes]:
            metres[some], lines = self._lines(some, counts[some], metric, grid)
            return wkbs_on_map(lines, grid)

        with local_threads(run.plan.threads, run.feedback) as here:
            wkbs = SpilledBytes(here.map(draw, list(portions(counts, _CELLS_AT_ONCE))))
        trees = trees_of(self.next_reaches)
        columns = {
            **id_columns(np.arange(len(self)), self.next_reaches),
            "strahler": strahler_orders(trees.order, trees.downstream),
            "length_m": metres * known_scale(grid),
            "area_km2": self.areas * square_km * known_scale(grid),
            "level_start": self._heights[self._starts].astype(np.float64),
            "level_end": self._heights[self._ends].astype(np.float64),
        }
        return Contents(columns, geometries=Geometries(wkbs, grid.crs, ogr.wkbLineString))

    def _lines(
        self, reaches: slice, counts: np.ndarray, metric: SampledMetric, grid: Grid
    ) -> tuple[np.ndarray, Shapes]:
        """Their lengths and geometries. A line has a vertex only where it turns."""
        pieces = self._pieces[ranges(self._first_pieces[reaches], self._piece_counts[reaches])]
        own = ranges(self._piece_firsts[pieces], self._piece_lengths[pieces])
        goes_on = self._lasts[reaches] != self._ends[reaches]
        cells = self._cells[np.insert(own, np.cumsum(counts)[goes_on], self._ends[reaches][goes_on])]
        rows, columns = np.divmod(cells, grid.width)
        owners = np.arange(len(counts))
        points, paths = of_lengths(np.column_stack([columns, rows]) + 0.5, counts + goes_on, owners, OPEN)
        metres = metres_along_paths(points, paths, metric)[paths[:, STOP] - 1]
        is_vertex = np.ones(len(cells), bool)
        is_vertex[1:-1] = (np.diff(rows, 2) != 0) | (np.diff(columns, 2) != 0)
        is_vertex[paths[:, FIRST]] = is_vertex[paths[:, STOP] - 1] = True
        lines = of_lengths(points[is_vertex], np.add.reduceat(is_vertex, paths[:, FIRST]), owners, OPEN)
        return metres, lines


def trees_of(below: np.ndarray) -> Trees:
    """Of reaches or gauges, which each drain to another or NOWHERE."""
    return Trees(np.where(below == NOWHERE, np.arange(len(below)), below).astype(np.int32))


def id_columns(numbers: np.ndarray, below: np.ndarray) -> dict[str, np.ndarray]:
    """For rows that have these numbers from 0, and each drain to another row or NOWHERE."""
    return {"id": numbers + 1, "next_id": with_nulls(numbers[below] + 1, below == NOWHERE)}
