"""Writing a GeoTIFF tile by tile. Blocks that the burn left alone are copied, not compressed again."""

from __future__ import annotations

import math
import os
from contextlib import suppress

import numpy as np

from ..earth.grid import Window
from ..feedback import Feedback
from ..guard import close, collected_warnings, writing
from .raster_format import RasterFormat, write_cells
from .staging import Stage
from .tiff_blocks import TiffDirectory, copy_blocks

BLOCK_SIDE = 512


class GeoTiffWriter:
    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], threads: int, feedback: Feedback
    ) -> None:
        self._form, self._stage, self._feedback = form, stage, feedback
        self._path = stage.scratch / "raster"  # No extension: what a killed run leaves must not look like a result.
        self._grid = form.dem.grid
        self._copied: list[int] = []
        self._source_sizes: np.ndarray | None = None
        may_copy = form.dem.driver == "GTiff" and os.path.isfile(form.dem.path) and not form.band.is_masked
        may_copy = may_copy and not form.options
        options = {"NUM_THREADS": str(threads), **form.geotiff_options(self._block_shape(tile_shape), own=False)}
        if "SPARSE_OK" not in options:
            # Leave out the blocks that are never written, but only those: they will be copied, or the run has failed.
            options |= {"SPARSE_OK": "YES", "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES"}
        with writing(stage.name):
            with collected_warnings() as warnings:
                self._dataset = form.create("GTiff", str(self._path), self._grid.window, options)
            self._block = self._dataset.GetRasterBand(1).GetBlockSize()[::-1]
            sizes = zip(tile_shape, self._block, self._grid.window.shape)
            self._aligned = all(tile % block == 0 or tile >= whole for tile, block, whole in sizes)
            if may_copy and self._aligned:
                self._dataset.FlushCache()
                with open(form.dem.path, "rb") as source, open(self._path, "rb") as target:
                    theirs = TiffDirectory(source)
                    self._source_sizes = theirs.byte_counts if theirs.has_blocks_like(TiffDirectory(target)) else None
        for warning in warnings:
            feedback.warn(f"CREATION_OPTIONS: {warning}")

    def write(self, window: Window, stored: np.ndarray, masked: np.ndarray | None, changed: np.ndarray | None) -> None:
        """Write a tile, in row-major order. `changed` marks the cells that differ from the DEM's."""
        with writing(self._stage.name):
            if self._source_sizes is None:
                write_cells(self._dataset, window.top, window.left, stored, masked)
            else:
                self._write_changed_blocks(window, stored, changed, self._source_sizes)
            ends_block_row = window.bottom // self._block[0] > window.top // self._block[0]
            if self._aligned or (window.right == self._grid.width and ends_block_row):
                band = self._dataset.GetRasterBand(1)
                band.FlushCache()
                if self._form.band.is_masked:
                    band.GetMaskBand().FlushCache()

    def finish(self) -> None:
        self._feedback.phase("Finishing the file", 0.5)
        with writing(self._stage.name):
            close(self._dataset)
            if self._copied:
                with open(self._form.dem.path, "rb") as source, open(self._path, "r+b") as target:
                    for done in copy_blocks(source, target, self._copied):
                        self._feedback.advance(done / len(self._copied))
            name = self._stage.path
            for path in self._stage.scratch.glob("raster*"):
                beside = name.with_suffix(path.suffix) if path.suffix in (".tfw", ".wld") else None
                path.rename(beside or name.with_name(name.name + path.name.removeprefix("raster")))

    def abandon(self) -> None:
        """Let go of the file, whatever state it is in."""
        if getattr(self._dataset, "this", None):
            with suppress(RuntimeError):
                close(self._dataset)

    def _block_shape(self, tile_shape: tuple[int, int]) -> tuple[int, int]:
        """The DEM's own blocks if it has such, else the largest that divide the tiles."""
        own = self._form.band.block_shape
        if self._form.dem.driver == "GTiff" and own[0] == own[1] and own[0] % 16 == 0 and own[0] <= 2048:
            return own
        fitting = (math.gcd(tile, BLOCK_SIDE) if tile % 16 == 0 else BLOCK_SIDE for tile in tile_shape)
        height, width = (min(side, -(-whole // 16) * 16) for side, whole in zip(fitting, self._grid.window.shape))
        return height, width

    def _write_changed_blocks(
        self, window: Window, stored: np.ndarray, changed: np.ndarray | None, source_sizes: np.ndarray
    ) -> None:
        height, width = self._block
        for top in range(0, window.height, height):
            for left in range(0, window.width, width):
                block = (window.top + top) // height * -(-self._grid.width // width) + (window.left + left) // width
                cells = slice(top, top + height), slice(left, left + width)
                if source_sizes[block] and (changed is None or not changed[cells].any()):
                    self._copied.append(block)
                else:
                    write_cells(self._dataset, window.top + top, window.left + left, stored[cells], None)
