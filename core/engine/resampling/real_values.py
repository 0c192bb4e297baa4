"""A raster whose bands are described as they are once resampled."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ...earth.grid import Window
from ...rasters.band import Band, Cells
from ...rasters.chunks import chunks_of
from ...rasters.source import Category, RasterSource


class RealValues:
    """A `RasterSource` with the cells of another, on the same grid, as float64 in real units with NaN for missing."""

    def __init__(self, original: RasterSource) -> None:
        self._original = original
        self.name, self.grid, self.block = original.name, original.grid, original.block
        self.operation, self.file, self.remarks = original.operation, original.file, original.remarks
        self.chunks = chunks_of(original)
        self.files: Collection[str] = original.files
        self.has_met_fills = False
        self.bands: Sequence[Band] = [_as_real(band) for band in original.bands]

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "files": ()}  # Only planning needs them.

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        cube = self.read_cube(window, places).astype(np.float64, copy=False)
        return [self.bands[place].cells(values) for place, values in zip(places, cube)]

    def read_cube(self, window: Window, places: Sequence[int]) -> np.ndarray:
        """Some bands as one array, of float32 where that loses nothing."""
        read = self._original.read(window, places)
        if any(cells.fills is not None for cells in read):
            self.has_met_fills = True
        values = [self._original.bands[place].values(cells) for place, cells in zip(places, read)]
        return np.ascontiguousarray(values[0][None] if len(values) == 1 else np.stack(values))

    def is_empty(self, window: Window) -> bool:
        return self._original.is_empty(window)

    def categories(self) -> list[Category]:
        return []

    def signature(self) -> object:
        original = self._original.signature()
        return None if original is None else (original, list(self._original.bands))

    def check_unchanged(self) -> None:
        self._original.check_unchanged()

    def stop_reading(self) -> None:
        self._original.stop_reading()

    def close(self) -> None:
        self._original.close()


class Ones(RealValues):
    """A 1 in each cell that has a value."""

    def read_cube(self, window: Window, places: Sequence[int]) -> np.ndarray:
        cube = super().read_cube(window, places)
        return np.where(np.isnan(cube), cube, cube.dtype.type(1))


def _as_real(band: Band) -> Band:
    return replace(
        band,
        dtype=np.dtype(np.float64),
        scale=1.0,
        offset=0.0,
        nodata_tag=None,
        also_missing=(),
        invalid=(),
        is_masked=False,
        fills_are_missing=False,
    )
