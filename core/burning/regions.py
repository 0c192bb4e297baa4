"""Regions as the rest of a burn sees them, whether they come from a mask or from features.

A region that lies within one tile is finished on the spot. A *shared* one has cells, or shore, in several tiles. It has
a number that all of them know it by, and is measured before any is painted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ..earth.grid import Window
from ..engine.groups import Groups
from ..engine.lazy import LazyTiles
from ..kernels.portions import portions_of_runs
from ..kernels.runs import END, ID, ROW, START, bounds, move, no_runs, single_cells, without
from ..rasters.tiling import Tile
from ..tables.contents import Contents
from .tile_heights import TakesHigher, TileHeights
from .tile_slopes import TileSlopes

NOT_SHARED = -1
MOST_CELLS = 2**20  # That a method is given at once.

Payload = TypeVar("Payload")
Given = TypeVar("Given", contravariant=True)  # A payload, where it is only taken and never returned.


def shared_numbers(is_shared: np.ndarray, first: int = 0) -> np.ndarray:
    """For each region its number among the shared ones, counted from `first`, or NOT_SHARED."""
    return np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) + np.int32(first - 1), NOT_SHARED)


def _no_numbers() -> np.ndarray:
    return np.empty(0)


def _checked_levels(levels: np.ndarray, count: int, unit: str) -> np.ndarray:
    """A method's levels, fit for the kernels, which would read past the end of too few without a word."""
    if np.shape(levels) != (count,):
        raise ValueError(f"A burn method must give a level for each of {count} {unit}, but gave {np.shape(levels)}.")
    # numba would compile a kernel again for an array that is strided, read-only or of another type.
    return np.require(levels, np.float64, ["C_CONTIGUOUS", "WRITEABLE"])


class Strokes(NamedTuple):
    """Runs with levels: what a method wants painted in a tile."""

    runs: np.ndarray  # A run's id is its index in `levels`.
    levels: np.ndarray
    regions: np.ndarray  # For each run, the region whose line of the report it counts towards.


@dataclass
class TileRegions:
    """The regions of one tile, numbered from 0 within it. Rows and columns count from the tile's corner."""

    runs: np.ndarray  # A run's id is its region.
    # An entry per region:
    amounts: np.ndarray  # Its burn value or offset, whichever the method uses.
    shared: np.ndarray  # Its number among the shared regions, or NOT_SHARED.
    keys: list[np.ndarray] = field(default_factory=list)  # Columns that name it in the report, alike in every tile.
    # The statistic of the whole region, if the method has a sample; NaN if the DEM has no value there.
    statistics: np.ndarray = field(default_factory=_no_numbers)
    # If the method needs Z: where that comes from, and in a portion, the Z of each run's feature there.
    z: TileHeights | None = None
    heights: np.ndarray = field(default_factory=_no_numbers)
    # Runs of shared regions up to a cell outside the tile, with their shared number as id. Only shorelines need them.
    beyond: np.ndarray = field(default_factory=no_runs)
    # If there are banks or tapers: what measures them, the cells around `runs` that a bank may reach, and the cells
    # among `runs` that a taper may reach. All three sets of runs are then a `union`.
    slopes: TileSlopes | None = None
    bank_runs: np.ndarray = field(default_factory=no_runs)
    taper_runs: np.ndarray = field(default_factory=no_runs)

    def __len__(self) -> int:
        return len(self.amounts)

    @property
    def is_empty(self) -> bool:
        return not len(self.runs) and not len(self.bank_runs)

    @property
    def region_of_run(self) -> np.ndarray:
        return self.runs[:, ID]

    def in_portions(self, window: Window, takes_higher: TakesHigher) -> Iterator[TileRegions]:
        """The same regions, with some of their untapered cells at a time. The runs count in `window`."""
        if self.z is None:
            untapered = without(self.runs, self.taper_runs) if len(self.taper_runs) else self.runs
            return (replace(self, runs=runs) for runs in portions_of_runs(untapered, MOST_CELLS))
        portions = self.z.in_portions(window, self.taper_runs, takes_higher)
        return (replace(self, runs=runs, heights=heights) for runs, heights in portions)

    def strokes_by_region(self, levels: np.ndarray) -> Strokes:
        """From a level for each region."""
        return Strokes(self.runs, _checked_levels(levels, len(self), "regions"), self.region_of_run)

    def strokes_by_run(self, levels: np.ndarray) -> Strokes:
        """From a level for each run."""
        runs = self.runs.copy()
        runs[:, ID] = np.arange(len(runs))
        return Strokes(runs, _checked_levels(levels, len(runs), "runs"), self.region_of_run)

    def cell_by_cell(self, dem: np.ndarray) -> tuple[TileRegions, np.ndarray]:
        """The same regions with each cell as a run of its own, and the tile's value in each of those cells."""
        cells = replace(self, runs=single_cells(self.runs))
        if len(self.heights):
            cells.heights = self.heights.repeat(self.runs[:, END] - self.runs[:, START])
        return cells, dem[cells.runs[:, ROW], cells.runs[:, START]]

    def needed_of(self, tile: Window) -> Window:
        """The part of the tile with the regions, their shores and their banks. Reading only that spares blocks."""
        tops, lefts, bottoms, rights = zip(bounds(self.runs), bounds(self.beyond), bounds(self.bank_runs))
        occupied = Window(min(tops), min(lefts), max(bottoms) - min(tops), max(rights) - min(lefts))
        with_shores = occupied.moved(tile.top, tile.left).grown(1)
        return with_shores.overlap(tile) or tile

    def count_from(self, part: Window, tile: Window) -> None:
        """Change the runs to count from the corner of a part of the tile."""
        if part != tile:
            for runs in (self.runs, self.beyond, self.bank_runs, self.taper_runs):
                move(runs, tile.top - part.top, tile.left - part.left)


class Finder(Protocol[Given]):
    """Finds a tile's regions, from what the survey has noted for that tile. Picklable."""

    regions_overlap: bool

    def find(self, window: Window, payload: Given, shared_only: bool) -> TileRegions | None:
        """None if there are none. With `shared_only`, the regions that are not shared need not be told apart."""


class RegionCounts(NamedTuple):
    """Both are None where regions were not told apart."""

    total: int | None
    skipped: int | None


class Survey(Protocol[Payload]):
    """Where the regions are. It stays with the run's own thread, while tasks get the finder and a tile."""

    finder: Finder[Payload]
    tiles: LazyTiles[Tile[Payload]]  # Those that may have a region, in order.
    shared_tiles: Sequence[Tile[Payload]]  # Those with some of a shared region's sample.
    shared_count: int

    def account(self, with_cells: int, unsampled: int) -> RegionCounts:
        """Tell the user of what was skipped, given how many regions got cells, and how many of those had no sample."""

    def report(self, measured: Groups | None) -> Contents:
        """The report, from what the tiles have measured; that is None if no region got a cell."""
