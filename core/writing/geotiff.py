"""Writing a GeoTIFF tile by tile. Blocks that are as in the base are copied, not compressed again."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..feedback import Feedback
from ..gdal_threads import with_threads
from ..guard import close, collected_warnings, writing
from .raster_format import TIFF_BLOCK_STEP, RasterFormat
from .raster_tiles import Parcel, TileCells, write_cells
from .staging import Stage
from .tiff_blocks import TiffDirectory, UnsoundTiff, copy_blocks
from .wholeness import check_files, check_tiff

BLOCK_SIDE = 512
LARGEST_KEPT_BLOCK_SIDE = 2048
_DRAFT_NAME = "raster"  # No extension: what a killed run leaves must not look like a result.
_WORLD_FILES = (".tfw", ".wld")


class _Donor(NamedTuple):
    """A file whose blocks are encoded just as the output's."""

    path: str
    block_sizes: np.ndarray  # In bytes; 0 for a block that a sparse file leaves out.


class GeoTiffSink:
    """A `RasterSink`. GDAL compresses on several threads, but only the run's own may write."""

    needs_all_tiles = True
    finishing_share = 0.0
    pack = Parcel  # The cells travel as they are.

    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], threads: int, feedback: Feedback
    ) -> None:
        self._form, self._stage, self._feedback = form, stage, feedback
        self._path = stage.scratch / _DRAFT_NAME
        self._blocks_to_copy: list[int] = []
        options = with_threads(form.geotiff_options(_block_shape(form, tile_shape), form.options), threads)
        if "SPARSE_OK" not in options:
            # Leave out the blocks that are never written, but only those: they will be copied, or the run has failed.
            options |= {"SPARSE_OK": "YES", "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES"}
        with writing(stage.name):
            with collected_warnings() as warnings:
                self._dataset = form.create("GTiff", str(self._path), form.grid.window, options)
            self._block_width, self._block_height = self._dataset.GetRasterBand(1).GetBlockSize()
            sides = zip(tile_shape, (self._block_height, self._block_width), form.grid.window.shape)
            self._tiles_hold_whole_blocks = all(tile % block == 0 or tile >= whole for tile, block, whole in sides)
            self._donor = self._find_donor()
        for warning in warnings:
            feedback.warn(f"CREATION_OPTIONS: {warning}")

    def add(self, parcel: Parcel) -> None:
        window, cells = parcel
        if cells is None:
            return
        with writing(self._stage.name):
            if self._donor:
                self._write_changed_blocks(window, cells, self._donor)
            else:
                write_cells(self._dataset, window.top, window.left, cells)
            if self._completes_its_blocks(window):
                self._flush()

    def finish(self, share: float) -> None:
        self._feedback.phase("Finishing the file", share / 2)
        with writing(self._stage.name):
            close(self._dataset)
            if self._donor and self._blocks_to_copy:
                with open(self._donor.path, "rb") as source, open(self._path, "r+b") as target:
                    for done in copy_blocks(source, target, self._blocks_to_copy):
                        self._feedback.advance(done / len(self._blocks_to_copy))
            self._give_final_names()
            check_files(self._stage.finished)
            check_tiff(self._stage.path)

    def close(self) -> None:
        is_open = getattr(self._dataset, "this", None)  # GDAL's bindings clear this on closing.
        if is_open:
            with suppress(RuntimeError):
                close(self._dataset)

    def _find_donor(self) -> _Donor | None:
        base = self._form.base
        if base is None or base.file.driver != "GTiff":
            return None
        path = base.file.address.path
        if base.file.address.open_options or not os.path.isfile(path):
            return None
        if base.band.is_masked or self._form.options or not self._tiles_hold_whole_blocks:
            return None
        self._dataset.FlushCache()  # Writes the directory.
        try:
            with open(path, "rb") as source, open(self._path, "rb") as target:
                theirs, ours = TiffDirectory(source), TiffDirectory(target)
        except UnsoundTiff:
            return None  # GDAL may still read it, and else says why not.
        return _Donor(path, theirs.byte_counts) if theirs.has_blocks_like(ours) else None

    def _write_changed_blocks(self, window: Window, cells: TileCells, donor: _Donor) -> None:
        height, width = self._block_height, self._block_width
        blocks_per_row = math.ceil(self._form.grid.width / width)
        for top, left in product(range(window.top, window.bottom, height), range(window.left, window.right, width)):
            block = (top // height) * blocks_per_row + left // width
            part = Window(top, left, height, width).slices_in(window)
            is_changed = cells.changed is not None and cells.changed[part].any()
            if donor.block_sizes[block] and not is_changed:
                self._blocks_to_copy.append(block)
            else:
                write_cells(self._dataset, top, left, TileCells(cells.stored[part]))

    def _completes_its_blocks(self, window: Window) -> bool:
        """A block that is flushed half full would be compressed and written twice."""
        ends_block_row = window.bottom // self._block_height > window.top // self._block_height
        return self._tiles_hold_whole_blocks or (window.right == self._form.grid.width and ends_block_row)

    def _flush(self) -> None:
        band = self._dataset.GetRasterBand(1)
        band.FlushCache()
        if self._form.band.is_masked:
            band.GetMaskBand().FlushCache()

    def _give_final_names(self) -> None:
        """To the draft, and to the files that GDAL wrote beside it."""
        final = self._stage.path
        for path in self._stage.scratch.glob(f"{_DRAFT_NAME}*"):
            if path.suffix in _WORLD_FILES:
                path.rename(final.with_suffix(path.suffix))
            else:
                path.rename(final.with_name(final.name + path.name.removeprefix(_DRAFT_NAME)))


def _block_shape(form: RasterFormat, tile_shape: tuple[int, int]) -> tuple[int, int]:
    """The base's own blocks if it has square ones, else the largest that divide the tiles."""
    if form.base and form.base.file.driver == "GTiff":
        height, width = form.base.block.shape
        if height == width and height % TIFF_BLOCK_STEP == 0 and height <= LARGEST_KEPT_BLOCK_SIDE:
            return height, width
    return _block_side(tile_shape[0], form.grid.height), _block_side(tile_shape[1], form.grid.width)


def _block_side(tile: int, whole: int) -> int:
    dividing = math.gcd(tile, BLOCK_SIDE) if tile % TIFF_BLOCK_STEP == 0 else BLOCK_SIDE
    spanning = math.ceil(whole / TIFF_BLOCK_STEP) * TIFF_BLOCK_STEP
    return min(dividing, spanning)
