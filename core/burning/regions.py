"""Regions as the rest of a burn sees them, whether they come from a mask or from features, and REGION_FIELDS.

A region that lies within one tile is finished on the spot. A shared one has a number that all tiles know it by, and is
measured before any is painted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ..engine.groups import Groups
from ..engine.tiling import LazyTiles, Tile
from ..errors import TerraburnError
from ..features.source import Features
from ..feedback import Feedback
from ..geo.geometry import collected
from ..geo.grid import Window
from ..kernels.runs import END, ID, ROW, START, bounds, move, no_runs, portions_of_runs, single_cells, without
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import occurring
from ..tables.columns import Contents, nulls, ranks
from .banks import TileSlopes
from .z_values import TakesHigher, TileHeights

MOST_CELLS = 2**20  # That a method is given at once.

Payload = TypeVar("Payload")
_Given = TypeVar("_Given", contravariant=True)  # A payload, where it is only taken and never returned.


class RunLevels(NamedTuple):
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
    statistics: np.ndarray = field(default_factory=lambda: np.empty(0))
    # If the method needs Z: where that comes from, and in a portion, the Z of each run's feature there.
    z: TileHeights | None = None
    heights: np.ndarray = field(default_factory=lambda: np.empty(0))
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

    def levels_by_region(self, levels: np.ndarray) -> RunLevels:
        """From a level for each region."""
        return RunLevels(self.runs, _checked_levels(levels, len(self), "regions"), self.region_of_run)

    def levels_by_run(self, levels: np.ndarray) -> RunLevels:
        """From a level for each run."""
        runs = self.runs.copy()
        runs[:, ID] = np.arange(len(runs))
        return RunLevels(runs, _checked_levels(levels, len(runs), "runs"), self.region_of_run)

    def cell_by_cell(self, dem: np.ndarray) -> tuple[TileRegions, np.ndarray]:
        """The same regions with each cell as a run of its own, and the tile's value in each of those cells."""
        cells = replace(self, runs=single_cells(self.runs))
        if len(self.heights):
            cells.heights = self.heights.repeat(self.runs[:, END] - self.runs[:, START])
        return cells, dem[cells.runs[:, ROW], cells.runs[:, START]]

    def needed_of(self, tile: Window) -> Window:
        """The part of the tile with the regions, their shores and their banks. Reading only that spares blocks."""
        if 4 * len(self.runs) > tile.height * tile.width:  # They leave too little to be worth a search.
            return tile
        tops, lefts, bottoms, rights = zip(bounds(self.runs), bounds(self.beyond), bounds(self.bank_runs))
        occupied = Window(min(tops), min(lefts), max(bottoms) - min(tops), max(rights) - min(lefts))
        with_shores = occupied.moved(tile.top, tile.left).grown(1)
        return with_shores.overlap(tile) or tile

    def count_from(self, part: Window, tile: Window) -> None:
        """Change the runs to count from the corner of a part of the tile."""
        if part != tile:
            for runs in (self.runs, self.beyond, self.bank_runs, self.taper_runs):
                move(runs, tile.top - part.top, tile.left - part.left)


class RegionsIn(Protocol[_Given]):
    def __call__(self, window: Window, payload: _Given, shared_only: bool) -> TileRegions | None:
        """A tile's regions, from what the survey has noted for it; None if there are none. Picklable.

        With `shared_only`, the regions that are not shared need not be told apart.
        """


class Survey(Protocol[Payload]):
    """Where the regions are. It stays with the run's own thread, while tasks get `regions_in` and a tile."""

    regions_in: RegionsIn[Payload]
    regions_overlap: bool
    tiles: LazyTiles[Tile[Payload]]  # Those that may have a region, in order.
    shared_tiles: Sequence[Tile[Payload]]  # Those with some of a shared region's sample.
    shared_count: int

    def account(self, with_cells: int, unsampled: int) -> tuple[int | None, int | None]:
        """Tell the user of what was skipped, given how many regions got cells, and how many of those had no sample.

        Returns the numbers of all regions and of the skipped ones. Both are None if regions were not told apart.
        """

    def report(self, measured: Groups | None) -> Contents:
        """The report, from what the tiles have measured; that is None if no region got a cell."""


class FeatureGroups:
    """Which features make up each region: one each, or all that share their values in REGION_FIELDS.

    Regions are numbered in the order of their first features.
    """

    def __init__(self, features: Features, fields: Sequence[str], feedback: Feedback) -> None:
        self.region_of_feature = self.first_features = np.arange(len(features.geometries))
        if fields:
            feedback.advance()  # With these, the whole layer is one batch.
            codes = _codes([features.columns[field] for field in fields], feedback)
            regions, self.first_features = keys.number(codes)
            self.region_of_feature = regions.astype(np.int64)

    def __len__(self) -> int:
        return len(self.first_features)

    @property
    def has_pieces(self) -> bool:
        """Whether any region has several features."""
        return len(self) < len(self.region_of_feature)

    def with_any(self, is_such_a_feature: np.ndarray) -> np.ndarray:
        """For each region, whether it has such a feature."""
        return occurring(self.region_of_feature[is_such_a_feature], len(self))

    def one_each(self, name: str, values: np.ndarray, counts: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
        """For each region, the value of those of its features that count. It is an error if they disagree."""
        features = np.flatnonzero(counts)
        regions = self.region_of_feature[features]
        of_regions = np.full(len(self), otherwise, np.float64)
        of_regions[regions] = values[features]
        if self.has_pieces:
            agrees = np.isclose(values[features], of_regions[regions], rtol=0, atol=0, equal_nan=True)
            if not agrees.all():
                odd = features[~agrees][0]
                other = features[regions == self.region_of_feature[odd]][-1]
                raise TerraburnError(
                    f"REGION_FIELDS makes one region of the features number {odd + 1} and {other + 1}, but their "
                    f"{name} is {_spelled(values[odd])} and {_spelled(values[other])}, and a region has only one. "
                    "Give them the same, or add a field that tells them apart to REGION_FIELDS."
                )
        return of_regions

    def as_features(self, features: Features) -> Features:
        """A feature for each region, with all its pieces as one geometry and the attributes of the first."""
        if not self.has_pieces:
            return features
        pieces: list[list[bytes]] = [[] for _ in range(len(self))]
        for region, wkb in zip(self.region_of_feature.tolist(), features.geometries):
            if wkb:
                pieces[region].append(wkb)
        columns = {name: column[self.first_features] for name, column in features.columns.items()}
        return replace(features, geometries=[collected(some) if some else None for some in pieces], columns=columns)


def _checked_levels(levels: np.ndarray, count: int, unit: str) -> np.ndarray:
    """A method's levels, fit for the kernels, which would read past the end of too few without a word."""
    if np.shape(levels) != (count,):
        raise ValueError(f"A burn method must give a level for each of {count} {unit}, but gave {np.shape(levels)}.")
    # numba would compile a kernel again for an array that is strided, read-only or of another type.
    return np.require(levels, np.float64, ["C_CONTIGUOUS", "WRITEABLE"])


def _codes(columns: Sequence[np.ndarray], feedback: Feedback) -> np.ndarray:
    """A number for each feature, which it shares with the others of its region."""
    # Lakes without a name are not one lake, and one level for all of them would ruin the DEM.
    is_alone = np.any([_is_blank(column) for column in columns], axis=0)
    if is_alone.any():
        feedback.note(f"{is_alone.sum():,} feature(s) lack a value in REGION_FIELDS, so each is a region of its own.")
    own_numbers = np.where(is_alone, np.arange(len(is_alone)), -1)
    return keys.pack([*map(ranks, columns), own_numbers])


def _is_blank(column: np.ndarray) -> np.ndarray:
    """Empty text counts as NULL, since some formats cannot tell them apart."""
    if column.dtype.kind not in "OU":
        return nulls(column)
    return np.array([item is None or (isinstance(item, str) and not item.strip()) for item in column], bool)


def _spelled(value: float) -> str:
    return "NULL" if np.isnan(value) else f"{value:.15g}"
