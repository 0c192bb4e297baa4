"""The finished tiles of an output raster, on their way from the task that made them to a sink."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from osgeo import gdal

from ..feedback import Advance
from ..geo.grid import Window
from ..spill import Spilled, SpillFolder, storable

Item = TypeVar("Item")
Result = TypeVar("Result")


class TileCells(NamedTuple):
    stored: np.ndarray  # In the output's type.
    masked: np.ndarray | None = None  # The cells that the output's mask hides; None if there are none.
    changed: np.ndarray | None = None  # The cells that differ from those of the format's base; None if none does.

    def write_to(self, dataset: gdal.Dataset) -> None:
        """Fill a dataset of their shape, and its mask if it has one."""
        band = dataset.GetRasterBand(1)
        band.WriteArray(self.stored)
        if band.GetMaskFlags() == gdal.GMF_PER_DATASET:
            is_valid = np.ones(self.stored.shape, bool) if self.masked is None else ~self.masked
            band.GetMaskBand().WriteArray(is_valid * np.uint8(255))


@storable
class EncodedTile(NamedTuple):
    """What a task hands to the run's own thread for one tile."""

    window: Window
    cells: TileCells | None = None  # None if the task has compressed them itself.
    spilled: Spilled | None = None  # What it has compressed them to, if the sink or a checkpoint needs that.
    block_sizes: dict[int, int] | None = None  # If that is a series of blocks: the bytes of each, by its number.


Encode = Callable[[Window, TileCells], EncodedTile]  # What a task calls on each finished tile.


class TaskRunner(Protocol):
    """What a sink uses of the engine's `Runner`. On a cluster, a worker completes the file, near the data."""

    threads: int

    @property
    def checkpoint_spill(self) -> SpillFolder | None:
        """That of the checkpoint, if there is one. An `EncodedTile` must then hold all that a later run needs."""

    def spill_folder(self, scratch: Path) -> SpillFolder:
        """Where tasks put their bytes. It has no folder if they run in this process."""

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]: ...

    def call(self, task: Callable[[Advance], Result]) -> Result: ...
