"""Regions as the rest of a burn sees them, whether they come from a mask or from features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..earth.grid import Window
from ..engine.groups import Groups
from ..kernels.runs import bounds, move
from ..table import Table

Tile = tuple[int, Any]  # Its index, and what the finder needs there.


@dataclass
class TileRegions:
    """A tile's runs, and for each of their ids an entry in the other arrays."""

    runs: np.ndarray
    amounts: np.ndarray  # The burn value, or the offset of a statistic or Z.
    shared: np.ndarray  # The region's number among those that reach into other tiles, or -1.
    # Runs of shared regions up to a cell outside the tile, with that number as id. Only shorelines need them.
    beyond: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.int32))
    keys: list[np.ndarray] = field(default_factory=list)  # Names the region in the report, the same in every tile.
    heights: np.ndarray | None = None  # The Z of each run.

    def __len__(self) -> int:
        return len(self.amounts)

    def crop(self, window: Window) -> Window:
        """Narrow the tile to the regions and their shores, so that fewer blocks are read. The runs move along."""
        boxes = [bounds(runs) for runs in (self.runs, self.beyond)]
        (top, left), (bottom, right) = np.min(boxes, axis=0)[:2].tolist(), np.max(boxes, axis=0)[2:].tolist()
        around = Window(window.top + top, window.left + left, bottom - top, right - left).grown(1)
        needed = around.overlap(window) or window
        for runs in (self.runs, self.beyond):
            move(runs, window.top - needed.top, window.left - needed.left)
        return needed


class Finder(Protocol):
    """Picklable."""

    regions_overlap: bool

    def find(self, window: Window, payload: Any, shared_only: bool) -> TileRegions | None:
        """With `shared_only`, the regions that are not shared need not be told apart."""


@dataclass
class Survey:
    """Where the regions are."""

    finder: Finder
    tiles: list[Tile]
    shared_tiles: list[Tile]  # Those with some of a shared region's sample.
    shared_count: int
    # From the number of regions that got cells and of those without a sample: region count and skipped regions.
    account: Callable[[int, int], tuple[int | None, int | None]]
    report: Callable[[Groups | None], Table]
