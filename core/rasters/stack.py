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

    numbers: Sequence[int]
    bands: list[Band]
    cells: list[Cells]

    def values(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each band's number and its real values. They are made one by one, being larger than the stored ones."""
        for number, band, cells in zip(self.numbers, self.bands, self.cells):
            yield number, band.values(cells)

    def valueless(self) -> np.ndarray | None:
        """The cells that are missing in every band; None if there are no bands, or one has no missing cell."""
        common = None
        for cells in self.cells:
            if cells.missing is None:
                return None
            common = cells.missing if common is None else common & cells.missing
        return common


class BandStack:
    """Picklable. A band's number is its position in the stack, from 0."""

    def __init__(self, rasters: Sequence[AlignedRaster]) -> None:
        self.rasters = rasters
        self._homes = [_Home(raster, place) for raster in rasters for place in range(len(raster.source.bands))]
        self.bands = [home.raster.source.bands[home.place] for home in self._homes]

    def __len__(self) -> int:
        return len(self.bands)

    def batches(self, window_cells: int) -> list[list[int]]:
        """The numbers of the bands to read at once, in windows of this size. An empty stack has one empty batch."""
        batches: list[list[int]] = [[]]
        room = BATCH_BYTES
        for numbers in self._sharing_blocks():
            size = window_cells * bytes_per_cell([self.bands[number] for number in numbers])
            if batches[-1] and size > room:
                batches.append([])
                room = BATCH_BYTES
            batches[-1] += numbers
            room -= size
        return batches

    def read(self, window: Window, numbers: Sequence[int]) -> Batch:
        cells = []
        for raster, homes in groupby((self._homes[number] for number in numbers), key=lambda home: home.raster):
            cells += raster.read(window, [home.place for home in homes])
        return Batch(numbers, [self.bands[number] for number in numbers], cells)

    def _sharing_blocks(self) -> Iterator[list[int]]:
        def block_of(number: int) -> tuple[AlignedRaster, int]:
            raster, place = self._homes[number]
            return raster, place // raster.source.block.bands

        for _, numbers in groupby(range(len(self)), key=block_of):
            yield list(numbers)
