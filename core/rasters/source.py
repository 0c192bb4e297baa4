"""All that the jobs know of a raster, whatever holds its cells."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..address import Address
from ..earth.grid import Grid, Window
from ..earth.transformation import Operation
from ..parsing import whole_number
from .band import Band, Cells
from .huge_blocks import HugeBlocks
from .remarks import Remarks


class Block(NamedTuple):
    """The size of the pieces in which a raster is stored. Reading any cell of a block decodes all of it."""

    height: int
    width: int
    bands: int = 1  # More than 1 in a file that is interleaved by pixel, or chunked along time.

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


class Category(NamedTuple):
    """The name of the stored values from `low` to `high`, both included."""

    low: float
    high: float
    name: str


@dataclass(frozen=True)
class RasterFile:
    """The file behind a source, which an output may refer to, copy blocks from, and take its codec from."""

    address: Address
    driver: str
    is_temporary: bool  # It will be gone after the run.
    has_alpha: bool
    structure: Mapping[str, str]  # GDAL's IMAGE_STRUCTURE metadata, which names the codec.
    metadata: Mapping[str, str]  # What an output should keep.
    huge_blocks: HugeBlocks
    is_shown_as_read: bool = True  # False if GDAL and QGIS show its cells elsewhere, as they do with some netCDF.


class RasterSource(Protocol):
    """Picklable, and safe to read from several threads at once."""

    name: str  # For messages and for the names of columns.
    grid: Grid
    block: Block
    bands: Sequence[Band]  # Those that were opened. A band's index here is its *place*.
    operation: Operation | None  # The user's datum transformation to the CRS of the job's grid.
    file: RasterFile | None
    files: Collection[str]  # Every file that reading may touch. No output may overwrite one.
    remarks: Remarks

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        """The cells of some bands, in a window that lies inside the grid. The caller may change the arrays."""

    def is_empty(self, window: Window) -> bool:
        """Whether every cell of every band is known to be missing, without reading. False is always safe."""

    def categories(self) -> list[Category]:
        """The names of the first band's classes, sorted by value."""

    def signature(self) -> object:
        """A value that is another whenever the cells are, and is known without reading them; None if there is none."""

    def check_unchanged(self) -> None:
        """Raise a `TerraburnError` if the cells may no longer be those that it had when it was made."""

    def stop_reading(self) -> None:
        """The run is over. Until `close`, a read that would take long may raise `Cancelled`."""

    def close(self) -> None:
        """Let go of open files. A later read opens them again."""


def numbers_to_open(name: str, band: int | None, band_count: int) -> Sequence[int]:
    """The user's band of the raster `name`, checked, or else all of its bands."""
    if band is None:
        return range(1, band_count + 1)
    return [whole_number(f"The band of '{name}'", band, 1, band_count)]


def read_values(source: RasterSource, window: Window) -> np.ndarray:
    """The first band in real units, with NaN for missing cells."""
    (cells,) = source.read(window, [0])
    return source.bands[0].values(cells)


def read_values_at(source: RasterSource, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As `read_values`, for one or more single cells. It reads the window around them, so they should lie close."""
    window = Window.around(rows, columns)
    return read_values(source, window)[rows - window.top, columns - window.left]
