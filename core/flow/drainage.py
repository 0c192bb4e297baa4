"""Following the water: through the cells of a tile, and from tile to tile through the cells along their edges."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..engine.intermediate import IntermediateRaster
from ..engine.seams import EdgeNumbers, edge_of
from ..errors import TerraburnError
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..kernels.flow.directions import LEVEL, MISSING, NEIGHBOURS, downstream_cells
from ..kernels.flow.trees import add_down, add_up, copy_up, upstream_first

NO_CELLS = np.empty(0, np.int64)
NOWHERE = -1  # The end of water that comes to an outlet.
# The rows and the columns to the neighbours on a north-up grid, clockwise from east.
_COMPASS = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])


def moves_on(grid: Grid) -> np.ndarray:
    """The `moves` of the kernels. On a rotated grid, east is along the side that comes nearest to it."""
    if grid.transform == NO_TRANSFORM:  # Its first row is then shown at the top.
        return _COMPASS
    (east_per_column, east_per_row), (north_per_column, north_per_row) = grid.matrix
    if abs(east_per_column * north_per_row) >= abs(east_per_row * north_per_column):
        return _COMPASS * np.sign([-north_per_row, east_per_column]).astype(np.int64)
    return np.ascontiguousarray(_COMPASS[:, ::-1]) * np.sign([east_per_row, -north_per_column]).astype(np.int64)


def eroded(flags: np.ndarray) -> np.ndarray:
    """For all but the outermost cells, whether the cell and its eight neighbours are all flagged."""
    in_columns = flags[:-2] & flags[1:-1] & flags[2:]
    return in_columns[:, :-2] & in_columns[:, 1:-1] & in_columns[:, 2:]


class Loop(Exception):
    """Directions lead in a circle, through the cell that is the only argument."""

    def explained(self, name: str, grid: Grid) -> TerraburnError:
        return TerraburnError(
            f"The directions of '{name}' lead in a loop at {grid.place_in_words(*self.args)}, so its water reaches no "
            "outlet. Check that 1 is east, 2 south-east and so on (WhiteboxTools needs --esri_pntr for that), and that "
            "the raster has not been resampled or reprojected. If the loop is meant, give it as one of the SINKS."
        )


class Trees:
    """Nodes that each drain to one other, or to themselves if they are roots."""

    def __init__(self, downstream: np.ndarray) -> None:
        self.downstream = downstream
        self.order = upstream_first(downstream)

    def in_loops(self) -> np.ndarray:
        """The nodes whose water comes back to them."""
        is_looped = self.downstream != np.arange(len(self.downstream), dtype=np.int32)
        is_looped[self.order] = False
        return np.flatnonzero(is_looped)

    def accumulated(self, amounts: np.ndarray) -> np.ndarray:
        """For each node, its int64 amount and those of all that drain through it. It overwrites the given ones."""
        add_down(self.order, self.downstream, amounts)
        return amounts

    def of_roots(self, values: np.ndarray, stops: np.ndarray = NO_CELLS) -> np.ndarray:
        """For each node the value of its root, where the `stops` count as roots too. It overwrites the given ones."""
        copy_up(self.order, self._cut_at(stops), values)
        return values

    def to_roots(self, lengths: np.ndarray, stops: np.ndarray = NO_CELLS) -> np.ndarray:
        """As `of_roots`, for the sum of the float64 lengths on the way there, with that of a root but not of a stop."""
        lengths[stops] = 0
        add_up(self.order, self._cut_at(stops), lengths)
        return lengths

    def _cut_at(self, stops: np.ndarray) -> np.ndarray:
        if not len(stops):
            return self.downstream
        cut = self.downstream.copy()
        cut[stops] = stops
        return cut


class WalledTile:
    """A tile with a wall of one cell around it, so that each of its own cells has eight neighbours.

    A *place* is an index into a flat array of that shape. A *cell* is `row * width + column` on the grid.
    """

    def __init__(self, window: Window, grid_width: int, moves: np.ndarray, thickness: int = 1) -> None:
        """With a `thickness`, there are further cells between the tile and its wall."""
        self.window, self._grid_width = window, grid_width
        self.outer = window.grown(thickness)
        self.steps = moves @ np.array([self.outer.width, 1], np.int64)  # From a place to its neighbours.
        rows, columns = np.divmod(edge_of(window.shape), window.width)
        # The places that go with `EdgeNumbers.own` and `EdgeNumbers.around`.
        self.edge = (rows + thickness) * self.outer.width + columns + thickness
        self.wall = edge_of(self.outer.shape)

    def walled(self, cells: np.ndarray, wall: float, dtype: type[np.generic]) -> np.ndarray:
        """A flat array from the tile's own cells, or from what broadcasts to them."""
        values = np.empty(self.outer.height * self.outer.width, dtype)
        values[self.wall] = wall
        self.inner(values)[:] = cells
        return values

    def inner(self, values: np.ndarray) -> np.ndarray:
        """A view of the tile's own cells in a flat array."""
        return values.reshape(self.outer.shape)[self.window.slices_in(self.outer)]

    def downstream(self, ways: np.ndarray) -> np.ndarray:
        """For each place of a flat array of ways, the one that it drains to, or itself."""
        return downstream_cells(ways, np.pad(self.steps, (0, LEVEL + 1 - NEIGHBOURS)))

    def places_of(self, cells: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(self.outer.place_of(cells, self._grid_width), self.outer.shape)

    def cells_at(self, places: np.ndarray) -> np.ndarray:
        return self.outer.cells_at(places, self._grid_width)


class Drainage(WalledTile):
    """The cells of a tile as trees, whose roots are its outlets, its missing cells and its wall."""

    def __init__(self, window: Window, grid_width: int, moves: np.ndarray, ways: np.ndarray) -> None:
        super().__init__(window, grid_width, moves)
        self.ways = self.walled(ways, MISSING, np.uint8)
        self.trees = Trees(self.downstream(self.ways))

    @staticmethod
    def read(ways: IntermediateRaster, index: int, moves: np.ndarray) -> Drainage:
        window = ways.tiling.window(index)
        return Drainage(window, ways.tiling.extent.width, moves, ways.read(window, MISSING))

    def ends(self, stops: np.ndarray = NO_CELLS) -> np.ndarray:
        """For each place, where its water first comes to the wall or one of some other places, or else NOWHERE.

        An *end* counts through the places of the wall, and then through the `stops`.
        """
        ends = np.full(len(self.ways), NOWHERE, np.int32)
        ends[np.append(self.wall, stops)] = np.arange(len(self.wall) + len(stops))
        return self.trees.of_roots(ends, stops)


class Known(NamedTuple):
    """What a tile is told of the places where its water ends."""

    stops: np.ndarray  # As cells.
    values: np.ndarray  # By end. The last is that of NOWHERE.

    def carried_up(self, drainage: Drainage) -> np.ndarray:
        """For each of the tile's cells, the value where its water ends."""
        return self.values.take(drainage.inner(drainage.ends(drainage.places_of(self.stops))))


class EdgeTrees(Trees):
    """The edge cells of all tiles. Each drains to the first in another tile that its water comes to without a stop."""

    def __init__(self, numbers: EdgeNumbers, ends_of_tiles: Iterable[np.ndarray]) -> None:
        """It is given the `Drainage.ends` of the edge cells of every tile in order."""
        downstream = np.arange(numbers.count, dtype=np.int32)
        self._numbers = numbers
        self._own_stops = np.full(numbers.count, NOWHERE, np.int32)  # By their numbers within their tiles.
        for index, ends in enumerate(ends_of_tiles):
            own, around = numbers.own(index), numbers.around(index)
            leaves = (ends >= 0) & (ends < len(around))
            downstream[own][leaves] = around[ends[leaves]]
            self._own_stops[own] = np.maximum(ends - len(around), NOWHERE)
        super().__init__(downstream)

    def carried_up(self, values_of_stops: Iterable[np.ndarray], of_nowhere: np.number) -> np.ndarray:
        """For each edge cell, the value of the first stop that its water comes to. Those are given tile by tile."""
        values = np.full(len(self.downstream), of_nowhere)
        for index, of_stops in enumerate(values_of_stops):
            own = self._numbers.own(index)
            values[own] = np.append(of_stops, of_nowhere)[self._own_stops[own]]
        return values[self.of_roots(np.arange(len(values), dtype=np.int32))]

    def known(
        self, stops_at: Callable[[int], tuple[np.ndarray, np.ndarray]], of_nowhere: np.number
    ) -> Callable[[int], Known]:
        """Both functions take the index of a tile. The given one has its stops as cells, and their values."""
        numbers = self._numbers
        values = self.carried_up((stops_at(index)[1] for index in range(len(numbers.tiling))), of_nowhere)

        def known_to(index: int) -> Known:
            stops, of_stops = stops_at(index)
            return Known(stops, np.concatenate([values[numbers.around(index)], of_stops, [of_nowhere]]))

        return known_to
