"""The bands of several rasters as one stack, which is read a batch of bands at a time.

Batches keep memory bounded however many bands there are. Bands that share their blocks stay in one batch, since each
batch would otherwise decode those blocks again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from .aligned import AlignedRaster
from .band import Band, Cells
from .tiling import bytes_per_cell

BATCH_BYTES = 2**26


class _Home(NamedTuple):
    """Where a band of the stack comes from."""

    raster: AlignedRaster
    place: int


@dataclass
class Batch:
    """Some bands of a stack, in one window."""

    indexes: Sequence[int]
    bands: list[Band]
    cells: list[Cells]

    def values(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each band's index and its real values. They are made one by one, being larger than the stored ones."""
        for index, band, cells in zip(self.indexes, self.bands, self.cells):
            yield index, band.values(cells)

    def fills(self) -> list[tuple[int, np.ndarray]]:
        """The index and the `fills` of each band that has any."""
        return [(index, cells.fills) for index, cells in zip(self.indexes, self.cells) if cells.fills is not None]

    def valueless(self) -> np.ndarray | None:
        """The cells that are missing in every band; None if there are no bands, or one has no missing cell."""
        common = None
        for cells in self.cells:
            if cells.missing is None:
                return None
            common = cells.missing if common is None else common & cells.missing
        return common


class BandStack:
    """Picklable. A band's index counts from 0 through all the rasters."""

    def __init__(self, rasters: Sequence[AlignedRaster]) -> None:
        self.rasters = rasters
        self._homes = [_Home(raster, place) for raster in rasters for place in range(len(raster.source.bands))]
        self.bands = [home.raster.source.bands[home.place] for home in self._homes]

    def __len__(self) -> int:
        return len(self.bands)

    def raster_of(self, index: int) -> AlignedRaster:
        return self._homes[index].raster

    def batches(self, window_cells: int) -> list[list[int]]:
        """The indexes of the bands to read at once, in windows of this size. An empty stack has one empty batch."""
        batches: list[list[int]] = [[]]
        room = BATCH_BYTES
        for indexes in self._sharing_blocks():
            size = window_cells * bytes_per_cell([self.bands[index] for index in indexes])
            if batches[-1] and size > room:
                batches.append([])
                room = BATCH_BYTES
            batches[-1] += indexes
            room -= size
        return batches

    def read(self, window: Window, indexes: Sequence[int]) -> Batch:
        cells = []
        for raster, homes in groupby((self._homes[index] for index in indexes), key=lambda home: home.raster):
            cells += raster.read(window, [home.place for home in homes])
        return Batch(indexes, [self.bands[index] for index in indexes], cells)

    def _sharing_blocks(self) -> Iterator[list[int]]:
        def block_of(index: int) -> tuple[AlignedRaster, int]:
            raster = self._homes[index].raster
            # By its number in the file, since the bands before it need not have been chosen.
            return raster, (self.bands[index].number - 1) // raster.source.block.bands

        for _, indexes in groupby(range(len(self)), key=block_of):
            yield list(indexes)
