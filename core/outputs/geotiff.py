"""Writing a tiled GeoTIFF block by block: the tasks compress what they change, and the rest is copied from the DEM."""

from __future__ import annotations

import io
import math
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Union

import numpy as np
from osgeo import gdal

from ..errors import Cancelled
from ..feedback import Advance, Feedback
from ..gdal_utils import close, closed, collected_warnings, writing
from ..geo.grid import Window
from ..kernels.predictor import float_differences
from ..paths_and_urls import Address
from ..spill import SpillFolder
from .format import LOSSLESS_CODECS, RasterFormat, as_list, gdal_type
from .staging import Stage, check_files
from .tiff_blocks import BlockAppender, TiffDirectory, UnsoundTiff, check_tiff
from .tiles import Encode, EncodedTile, TaskRunner, TileCells

_CODEC_OPTIONS = ("COMPRESS", "PREDICTOR", "ZLEVEL", "ZSTD_LEVEL", "LZMA_PRESET")
# With these, a block's bytes depend on nothing else in the file.
_KNOWN_OPTIONS = {*_CODEC_OPTIONS, "BIGTIFF", "TILED", "BLOCKXSIZE", "BLOCKYSIZE", "NUM_THREADS", "TFW"}
# Options that leave out the blocks that GDAL is never given, but only those: they will be added, or the run has failed.
ONLY_GIVEN_BLOCKS = {"SPARSE_OK": "YES", "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES"}
_DRAFT_NAME = "raster"  # No extension: what a killed run leaves must not look like a result.
_WORLD_FILES = (".tfw", ".wld")
_CELLS_PER_CHECK = 2**21
_MOST_WAITING_CELLS = 2**26  # In a row of blocks that the tiles split.

_Blocks = Union[EncodedTile, np.ndarray]  # New ones, or the numbers of some that are copied from the base.


class BlockSink:
    """A `RasterSink`. On threads, blocks go into the file as they come. On a cluster, a worker adds all at the end.

    Where the tiles split the blocks, tasks return their cells as they are, and the run's own thread compresses each
    block once it is complete.
    """

    @staticmethod
    def suits(form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], runner: TaskRunner) -> bool:
        if form.driver != "GTiff" or form.band.is_masked or not form.options.keys() <= _KNOWN_OPTIONS:
            return False
        options = form.geotiff_options(form.block_shape(tile_shape))
        height, width = options.get("BLOCKYSIZE", ""), options.get("BLOCKXSIZE", "")
        is_tiled = options["TILED"].upper() == "YES" and all(side.isdecimal() and int(side) for side in (height, width))
        if not is_tiled or options.get("COMPRESS", "NONE").upper() not in LOSSLESS_CODECS:
            return False
        if _holds_whole_blocks(tile_shape, (int(height), int(width)), form.grid.window):
            return True
        # Cells that are not compressed are too many to send from a cluster, or to keep in a checkpoint.
        cells_stay_in_memory = runner.checkpoint_spill is None and not runner.spill_folder(stage.scratch).folder
        return cells_stay_in_memory and int(height) * form.grid.width <= _MOST_WAITING_CELLS

    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], runner: TaskRunner, feedback: Feedback
    ) -> None:
        self._stage, self._runner, self._feedback = stage, runner, feedback
        self._draft = stage.scratch / _DRAFT_NAME
        options = form.geotiff_options(form.block_shape(tile_shape))
        with writing(stage.name):
            directory = _create_without_blocks(form, self._draft, options, feedback)
            base = _BaseBlocks.find(form, directory)
            codec = _Codec.like(directory, form.band.dtype, options)
            self._encoder = _TileEncoder(stage.name, form.grid.width, codec, base, runner.spill_folder(stage.scratch))
            self._appender = None if self._encoder.spill.folder else _open_draft(self._draft, base)
        self._is_new = np.zeros(len(directory.offsets), bool)  # For each block, whether it has been compressed anew.
        self._waiting: list[_Blocks] = []  # For the worker, if there is no appender here.
        self._split_blocks = _SplitBlocks(codec.shape, form.grid.window)

        holds_whole_blocks = _holds_whole_blocks(tile_shape, codec.shape, form.grid.window)
        self.encode: Encode = self._encoder if holds_whole_blocks else EncodedTile
        self.needs_all_tiles = not holds_whole_blocks or base is None or not base.has_block.all()
        self.alignment = codec.shape
        self.finishing_share = 0.3 if base or self._appender is None else 0.0

    def add(self, tile: EncodedTile) -> None:
        if tile.cells is None:
            self._is_new[list(tile.block_sizes or ())] = True
            self._store(tile)
        else:
            for block, cells in self._split_blocks.completed_by(tile.window, tile.cells):
                self.add(self._encoder(block, cells))

    def finish(self, share: float) -> None:
        if base := self._encoder.base:
            self._feedback.phase("Copying the untouched blocks", share * 0.8)
            groups = base.in_groups(np.flatnonzero(~self._is_new))
            for _, blocks in zip(self._runner.map(base.check, groups), groups):
                self._store(blocks)
        self._feedback.phase("Finishing the file", share / 2)
        if self._appender is None:
            self._runner.call(partial(_append_all, self._encoder, self._draft, self._waiting))
        with writing(self._stage.name):
            if self._appender:
                self._appender.finish()
            self._give_final_names()
            check_files(self._stage.finished)
            check_tiff(self._stage.path)

    def close(self) -> None:
        if self._appender:
            self._appender.close()

    def _store(self, blocks: _Blocks) -> None:
        if self._appender is None:
            self._waiting.append(blocks)
            return
        with writing(self._stage.name):
            _append(self._appender, blocks, self._encoder.spill)

    def _give_final_names(self) -> None:
        """To the draft, and to the files that GDAL wrote beside it."""
        final = self._stage.path
        for path in self._stage.scratch.glob(f"{_DRAFT_NAME}*"):
            if path.suffix in _WORLD_FILES:
                path.rename(final.with_suffix(path.suffix))
            else:
                path.rename(final.with_name(final.name + path.name.removeprefix(_DRAFT_NAME)))


def _holds_whole_blocks(tile_shape: tuple[int, int], block_shape: tuple[int, int], extent: Window) -> bool:
    """Whether no block lies in two tiles."""
    return all(tile % block == 0 or tile >= whole for tile, block, whole in zip(tile_shape, block_shape, extent.shape))


def _create_without_blocks(
    form: RasterFormat, path: Path, options: Mapping[str, str], feedback: Feedback
) -> TiffDirectory:
    with collected_warnings() as warnings:
        dataset = form.create("GTiff", str(path), form.grid.window, {**options, **ONLY_GIVEN_BLOCKS})
    close(dataset)
    for warning in warnings:
        feedback.warn(f"CREATION_OPTIONS: {warning}")
    with open(path, "rb") as file:
        return TiffDirectory(file)


def _open_draft(path: Path, base: _BaseBlocks | None) -> BlockAppender:
    return BlockAppender(path, base.address.path if base else None)


def _append(appender: BlockAppender, blocks: _Blocks, spill: SpillFolder) -> None:
    if isinstance(blocks, np.ndarray):
        for number in blocks.tolist():
            appender.copy(number)
    elif blocks.spilled and blocks.block_sizes:
        data = memoryview(spill.get(blocks.spilled))
        for number, size in blocks.block_sizes.items():
            appender.append(number, data[:size])
            data = data[size:]


def _append_all(encoder: _TileEncoder, path: Path, waiting: Sequence[_Blocks], _advance: Advance) -> None:
    """The task of a cluster's worker."""
    with writing(encoder.name), closing(_open_draft(path, encoder.base)) as appender:
        for blocks in waiting:
            if not path.exists():  # How it learns that the run is over.
                raise Cancelled
            _append(appender, blocks, encoder.spill)
        appender.finish()


@dataclass(frozen=True)
class _TileEncoder:
    """Compresses those blocks of a window that cannot be copied. The window holds whole blocks. Picklable."""

    name: str
    grid_width: int
    codec: _Codec
    base: _BaseBlocks | None
    spill: SpillFolder

    def __call__(self, window: Window, cells: TileCells) -> EncodedTile:
        blocks_per_row = math.ceil(self.grid_width / self.codec.shape[1])
        new_blocks = {}
        for block in window.blocks(self.codec.shape):
            number = (block.top // block.height) * blocks_per_row + block.left // block.width
            part = block.slices_in(window)
            is_in_base = self.base is not None and self.base.has_block[number]
            if not is_in_base or (cells.changed is not None and cells.changed[part].any()):
                new_blocks[number] = cells.stored[part]
        if not new_blocks:
            return EncodedTile(window)
        with writing(self.name):
            compressed = self.codec.compress(list(new_blocks.values()))
            spilled = self.spill.put(b"".join(compressed))
        return EncodedTile(window, spilled=spilled, block_sizes=dict(zip(new_blocks, map(len, compressed))))


class _SplitBlocks:
    """Puts blocks together from the tiles that split them. Each cell must be given once."""

    def __init__(self, shape: tuple[int, int], extent: Window) -> None:
        self._shape, self._extent = shape, extent
        # For each block that has begun: its cells, which of those have changed, and how many are yet to come.
        self._begun: dict[Window, tuple[np.ndarray, np.ndarray, int]] = {}

    def completed_by(self, tile: Window, cells: TileCells) -> Iterator[tuple[Window, TileCells]]:
        for uncut in tile.snapped(self._shape).blocks(self._shape):
            block = uncut.overlap(self._extent) or uncut
            part = block.overlap(tile) or block
            if block in self._begun:
                stored, changed, to_come = self._begun.pop(block)
            else:
                stored = np.empty(block.shape, cells.stored.dtype)
                changed = np.zeros(block.shape, bool)
                to_come = stored.size
            stored[part.slices_in(block)] = cells.stored[part.slices_in(tile)]
            if cells.changed is not None:
                changed[part.slices_in(block)] = cells.changed[part.slices_in(tile)]
            to_come -= part.height * part.width
            if to_come:
                self._begun[block] = stored, changed, to_come
            else:
                yield block, TileCells(stored, changed=changed)


@dataclass(frozen=True)
class _BaseBlocks:
    """The blocks of a base that are encoded just as the output's, and so can be copied as bytes. Picklable."""

    address: Address
    has_block: np.ndarray  # False for one that a sparse file leaves out.
    blocks_per_check: int

    @staticmethod
    def find(form: RasterFormat, output: TiffDirectory) -> _BaseBlocks | None:
        base = form.unchanged_base
        if base is None or base.file.driver != "GTiff" or base.band.is_masked or form.options:
            return None
        address = base.file.address
        if address.open_options or not os.path.isfile(address.path):
            return None
        try:
            with open(address.path, "rb") as file:
                theirs = TiffDirectory(file)
        except UnsoundTiff:
            return None  # GDAL may still read it, and else says why not.
        if not theirs.has_blocks_like(output):
            return None
        height, width = theirs.block_shape
        return _BaseBlocks(address, theirs.byte_counts > 0, max(_CELLS_PER_CHECK // (height * width), 1))

    def in_groups(self, blocks: np.ndarray) -> list[np.ndarray]:
        """The numbers of some blocks, as items for `check`."""
        size = self.blocks_per_check
        return [blocks[start : start + size] for start in range(0, len(blocks), size)]

    def check(self, blocks: np.ndarray) -> None:
        """A task. It decodes blocks that will be copied, so that a corrupt one is noticed and not passed on."""
        with self.address.reading(), self.address.open(gdal.OF_RASTER) as dataset:
            band = dataset.GetRasterBand(1)
            width, _ = band.GetBlockSize()
            blocks_per_row = -(-dataset.RasterXSize // width)
            cells = None  # GDAL makes this buffer for the first block, and fills it again for the others.
            for block in blocks.tolist():
                row, column = divmod(block, blocks_per_row)
                cells = band.ReadBlock(column, row, cells)
                if cells is None:
                    raise RuntimeError(f"the block at X offset {column}, Y offset {row} is damaged")


@dataclass(frozen=True)
class _Codec:
    """Compresses blocks apart from the file, so that every thread and worker can do its own. Picklable.

    GDAL writes the blocks one below the other into a TIFF in memory, from which they are taken.
    """

    shape: tuple[int, int]
    dtype: np.dtype  # Of the cells that GDAL is given.
    options: Mapping[str, str]
    predicts_floats: bool  # Whether the floating-point predictor is applied here, and GDAL is given its bytes.

    @staticmethod
    def like(directory: TiffDirectory, dtype: np.dtype, options: Mapping[str, str]) -> _Codec:
        """For the file that GDAL has created with these options."""
        codec = {key: options[key] for key in _CODEC_OPTIONS if key in options}
        if directory.has_float_predictor and dtype in (np.float32, np.float64):
            del codec["PREDICTOR"]
            return _Codec(directory.block_shape, np.dtype(np.uint8), codec, predicts_floats=True)
        return _Codec(directory.block_shape, dtype, codec, predicts_floats=False)

    def compress(self, blocks: Sequence[np.ndarray]) -> list[memoryview]:
        """The compressed bytes of one or more blocks, which may be cut short by the raster's edge."""
        tiff = self._as_tiff(blocks)
        directory = TiffDirectory(io.BytesIO(tiff))
        spans = zip(directory.offsets.tolist(), directory.byte_counts.tolist())
        return [memoryview(tiff)[offset : offset + size] for offset, size in spans]

    def _as_tiff(self, blocks: Sequence[np.ndarray]) -> bytes:
        path = f"/vsimem/{uuid.uuid4().hex}"
        dataset = self._created(path, blocks[0].itemsize, len(blocks))
        try:
            with closed(dataset):
                band = dataset.GetRasterBand(1)
                for place, block in enumerate(blocks):  # Each goes through all steps while it is in the cache.
                    whole = _padded(block, self.shape)
                    band.WriteArray(float_differences(whole) if self.predicts_floats else whole, 0, place * len(whole))
                    band.FlushCache()
            return bytes(gdal.VSIGetMemFileBuffer_unsafe(path))
        finally:
            gdal.Unlink(path)

    def _created(self, path: str, cell_bytes: int, block_count: int) -> gdal.Dataset:
        height, width = self.shape
        if self.predicts_floats:
            width *= cell_bytes
        options = {**self.options, "TILED": "YES", "BLOCKYSIZE": height, "BLOCKXSIZE": width, "NUM_THREADS": 1}
        create = gdal.GetDriverByName("GTiff").Create
        # The options were checked, and the user was warned, when the output was created.
        with gdal.config_option("GDAL_VALIDATE_CREATION_OPTIONS", "NO"), collected_warnings():
            return create(path, width, height * block_count, 1, gdal_type(self.dtype), as_list(options))


def _padded(block: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if block.shape == shape:
        return block
    return np.pad(block, [(0, wanted - side) for wanted, side in zip(shape, block.shape)])
