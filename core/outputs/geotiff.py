"""Writing a GeoTIFF tile by tile, from blocks that the tasks have compressed."""

from __future__ import annotations

import io
import math
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np
from osgeo import gdal

from ..address import Address
from ..errors import Cancelled
from ..feedback import Advance, Feedback
from ..gdal_utils import close, closed, collected_warnings, with_threads, writing
from ..geo.grid import Window
from ..spill import SpillFolder
from .format import (
    LOSSLESS_CODECS,
    TIFF_BLOCK_STEP,
    EncodedTile,
    Pack,
    RasterFormat,
    TileCells,
    Workers,
    as_list,
    gdal_type,
    write_cells,
)
from .staging import Stage
from .tiff_blocks import BlockAppender, TiffDirectory, UnsoundTiff, check_files, check_tiff

## Compressing the blocks of a GeoTIFF apart from the file, so that every thread and worker can do its own.


CODEC_OPTIONS = ("COMPRESS", "PREDICTOR", "ZLEVEL", "ZSTD_LEVEL", "LZMA_PRESET")


@dataclass(frozen=True)
class BlockEncoder:
    """Picklable. GDAL writes the blocks one below the other into a TIFF in memory, from which they are taken."""

    shape: tuple[int, int]
    dtype: np.dtype  # Of the cells that GDAL is given.
    options: Mapping[str, str]
    predicts_floats: bool  # Whether the floating-point predictor is applied here, and GDAL is given its bytes.

    @staticmethod
    def like(directory: TiffDirectory, dtype: np.dtype, options: Mapping[str, str]) -> BlockEncoder:
        """For the file that GDAL has created with these options."""
        codec = {key: options[key] for key in CODEC_OPTIONS if key in options}
        if directory.has_float_predictor and dtype in (np.float32, np.float64):
            del codec["PREDICTOR"]
            return BlockEncoder(directory.block_shape, np.dtype(np.uint8), codec, predicts_floats=True)
        return BlockEncoder(directory.block_shape, dtype, codec, predicts_floats=False)

    def encode(self, blocks: Sequence[np.ndarray]) -> list[memoryview]:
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
                    band.WriteArray(_float_differences(whole) if self.predicts_floats else whole, 0, place * len(whole))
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


def _float_differences(block: np.ndarray) -> np.ndarray:
    """The floating-point predictor of TIFF Technical Note 3, which libtiff applies several times more slowly.

    A row holds the highest byte of each of its cells, then their second bytes, and so on. Each byte is then replaced
    by its difference from the one before.
    """
    height, width = block.shape
    bits = block.view(f"u{block.itemsize}")
    planes = np.empty((height, block.itemsize, width), np.uint8)
    for plane in range(block.itemsize):
        lower_bytes = block.itemsize - 1 - plane
        planes[:, plane] = bits >> (8 * lower_bytes)  # This keeps only the lowest byte.
    differences = np.empty((height, block.itemsize * width), np.uint8)
    np.subtract(planes.ravel()[1:], planes.ravel()[:-1], out=differences.ravel()[1:])
    differences[:, 0] = planes[:, 0, 0]  # A row's first byte has none before it.
    return differences


## The base of a GeoTIFF, where its blocks are encoded just as the output's, and so can be copied as bytes.


CELLS_PER_CHECK = 2**21


@dataclass(frozen=True)
class BaseBlocks:
    """Picklable."""

    address: Address
    has_block: np.ndarray  # False for one that a sparse file leaves out.
    blocks_per_check: int

    @staticmethod
    def find(form: RasterFormat, output: TiffDirectory) -> BaseBlocks | None:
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
        return BaseBlocks(address, theirs.byte_counts > 0, max(CELLS_PER_CHECK // (height * width), 1))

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


## The GeoTIFF that a sink fills, from its creation to its final name.


BLOCK_SIDE = 512
LARGEST_KEPT_BLOCK_SIDE = 2048
_DRAFT_NAME = "raster"  # No extension: what a killed run leaves must not look like a result.
_WORLD_FILES = (".tfw", ".wld")


class GeoTiffDraft:
    def __init__(self, form: RasterFormat, stage: Stage, options: Mapping[str, str], feedback: Feedback) -> None:
        self._stage = stage
        self.path = stage.scratch / _DRAFT_NAME
        if "SPARSE_OK" not in options:
            # Leave out the blocks that GDAL is never given, but only those: they will be added, or the run has failed.
            options = {**options, "SPARSE_OK": "YES", "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES"}
        with writing(stage.name), collected_warnings() as warnings:
            self.dataset = form.create("GTiff", str(self.path), form.grid.window, options)
        for warning in warnings:
            feedback.warn(f"CREATION_OPTIONS: {warning}")

    def finish(self) -> None:
        """Give the closed draft, and the files that GDAL wrote beside it, their names. Call it within `writing`."""
        final = self._stage.path
        for path in self._stage.scratch.glob(f"{_DRAFT_NAME}*"):
            if path.suffix in _WORLD_FILES:
                path.rename(final.with_suffix(path.suffix))
            else:
                path.rename(final.with_name(final.name + path.name.removeprefix(_DRAFT_NAME)))
        check_files(self._stage.finished)
        check_tiff(final)


def options_of(form: RasterFormat, tile_shape: tuple[int, int]) -> dict[str, str]:
    """The creation options of a GeoTIFF that is written in such tiles."""
    return form.geotiff_options(_block_shape(form, tile_shape), form.options)


def holds_whole_blocks(tile_shape: tuple[int, int], block_shape: tuple[int, int], extent: Window) -> bool:
    """Whether no block lies in two tiles."""
    return all(tile % block == 0 or tile >= whole for tile, block, whole in zip(tile_shape, block_shape, extent.shape))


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


## Writing a GeoTIFF from blocks that the tasks have compressed. Those that are as in the base are copied from it.


# With these, a block's bytes depend on nothing else in the file.
_KNOWN_OPTIONS = {*CODEC_OPTIONS, "BIGTIFF", "TILED", "BLOCKXSIZE", "BLOCKYSIZE", "NUM_THREADS", "TFW"}

Piece = Union[EncodedTile, np.ndarray]  # New blocks, or the numbers of some that are copied from the donor.


class _BlockGrid(NamedTuple):
    shape: tuple[int, int]
    blocks_per_row: int

    def blocks_in(self, window: Window) -> Iterator[tuple[int, Window]]:
        """The number and the window of each, in a window that holds whole blocks."""
        height, width = self.shape
        for block in window.blocks(self.shape):
            yield (block.top // height) * self.blocks_per_row + block.left // width, block


@dataclass(frozen=True)
class _Packer:
    """Picklable."""

    name: str
    grid: _BlockGrid
    encoder: BlockEncoder
    donor: BaseBlocks | None
    shelf: SpillFolder

    def __call__(self, window: Window, cells: TileCells) -> EncodedTile:
        new_blocks = {}
        for number, block in self.grid.blocks_in(window):
            part = block.slices_in(window)
            is_donated = self.donor is not None and self.donor.has_block[number]
            if not is_donated or (cells.changed is not None and cells.changed[part].any()):
                new_blocks[number] = cells.stored[part]
        if not new_blocks:
            return EncodedTile(window)
        with writing(self.name):
            encoded = self.encoder.encode(list(new_blocks.values()))
            shelved = self.shelf.put(b"".join(encoded))
        return EncodedTile(window, shelved=shelved, block_sizes=dict(zip(new_blocks, map(len, encoded))))


class _Assembly:
    """The draft, while blocks are added to it."""

    def __init__(self, packer: _Packer, path: Path) -> None:
        self._packer = packer
        with ExitStack() as files:
            target = files.enter_context(open(path, "r+b"))
            donor = files.enter_context(open(packer.donor.address.path, "rb")) if packer.donor else None
            self._appender = BlockAppender(target, donor)
            self._files = files.pop_all()

    def add(self, piece: Piece) -> None:
        if isinstance(piece, np.ndarray):
            for number in piece.tolist():
                self._appender.copy(number)
        elif piece.shelved and piece.block_sizes:
            data = memoryview(self._packer.shelf.get(piece.shelved))
            for number, size in piece.block_sizes.items():
                self._appender.append(number, data[:size])
                data = data[size:]

    def finish(self) -> None:
        self._appender.finish()
        self._files.close()

    def close(self) -> None:
        with suppress(OSError):  # Only a run that has failed already leaves anything to flush.
            self._files.close()


class BlockSink:
    """A `RasterSink`. On threads, blocks go into the file as they come. On a cluster, a worker adds all at the end."""

    @staticmethod
    def suits(form: RasterFormat, tile_shape: tuple[int, int]) -> bool:
        if form.band.is_masked or not form.options.keys() <= _KNOWN_OPTIONS:
            return False
        options = options_of(form, tile_shape)
        height, width = options.get("BLOCKYSIZE", ""), options.get("BLOCKXSIZE", "")
        is_tiled = options["TILED"].upper() == "YES" and all(side.isdecimal() and int(side) for side in (height, width))
        if not is_tiled or options.get("COMPRESS", "NONE").upper() not in LOSSLESS_CODECS:
            return False
        return holds_whole_blocks(tile_shape, (int(height), int(width)), form.grid.window)

    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], workers: Workers, feedback: Feedback
    ) -> None:
        self._stage, self._workers, self._feedback = stage, workers, feedback
        options = options_of(form, tile_shape)
        self._draft = GeoTiffDraft(form, stage, options, feedback)
        with writing(stage.name):
            close(self._draft.dataset)
            with open(self._draft.path, "rb") as file:
                directory = TiffDirectory(file)
            _, block_width = directory.block_shape
            self._packer = _Packer(
                name=stage.name,
                grid=_BlockGrid(directory.block_shape, math.ceil(form.grid.width / block_width)),
                encoder=BlockEncoder.like(directory, form.band.dtype, options),
                donor=BaseBlocks.find(form, directory),
                shelf=workers.spill_folder(stage.scratch),
            )
            self._assembly = None if self._packer.shelf.folder else _Assembly(self._packer, self._draft.path)
        self.pack: Pack = self._packer
        self.grain = directory.block_shape
        donor = self._packer.donor
        self.needs_all_tiles = donor is None or not donor.has_block.all()
        self.finishing_share = 0.3 if donor or self._assembly is None else 0.0
        self._is_new = np.zeros(len(directory.offsets), bool)  # For each block, whether a task has compressed it.
        self._waiting: list[Piece] = []

    def add(self, parcel: EncodedTile) -> None:
        self._is_new[list(parcel.block_sizes or ())] = True
        self._add(parcel)

    def finish(self, share: float) -> None:
        if donor := self._packer.donor:
            self._feedback.phase("Copying the untouched blocks", share * 0.8)
            groups = donor.in_groups(np.flatnonzero(~self._is_new))
            for _, blocks in zip(self._workers.map(donor.check, groups), groups):
                self._add(blocks)
        self._feedback.phase("Finishing the file", share / 2)
        if self._assembly is None:
            self._workers.call(partial(_assemble, self._packer, self._draft.path, self._waiting))
        with writing(self._stage.name):
            if self._assembly:
                self._assembly.finish()
            self._draft.finish()

    def close(self) -> None:
        if self._assembly:
            self._assembly.close()

    def _add(self, piece: Piece) -> None:
        if self._assembly is None:
            self._waiting.append(piece)
            return
        with writing(self._stage.name):
            self._assembly.add(piece)


def _assemble(packer: _Packer, path: Path, pieces: Sequence[Piece], _advance: Advance) -> None:
    """The task of a cluster's worker."""
    with writing(packer.name), closing(_Assembly(packer, path)) as assembly:
        for piece in pieces:
            if not path.exists():  # How it learns that the run is over.
                raise Cancelled
            assembly.add(piece)
        assembly.finish()


## Writing a GeoTIFF of any kind tile by tile, through GDAL: with a mask, in strips, or with unusual options.


class GeoTiffSink:
    """A `RasterSink`. GDAL compresses on several threads, but only the run's own may write."""

    needs_all_tiles = True
    grain = (1, 1)
    finishing_share = 0.0
    pack = EncodedTile  # The cells travel as they are.

    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], threads: int, feedback: Feedback
    ) -> None:
        self._form, self._stage, self._feedback = form, stage, feedback
        self._draft = GeoTiffDraft(form, stage, with_threads(options_of(form, tile_shape), threads), feedback)
        self._dataset = self._draft.dataset
        block_width, self._block_height = self._dataset.GetRasterBand(1).GetBlockSize()
        block_shape = self._block_height, block_width
        self._tiles_hold_whole_blocks = holds_whole_blocks(tile_shape, block_shape, form.grid.window)

    def add(self, parcel: EncodedTile) -> None:
        if parcel.cells is None:
            return
        with writing(self._stage.name):
            write_cells(self._dataset, parcel.window.top, parcel.window.left, parcel.cells)
            if self._completes_its_blocks(parcel.window):
                self._flush()

    def finish(self, share: float) -> None:
        self._feedback.phase("Finishing the file", share / 2)
        with writing(self._stage.name):
            close(self._dataset)
            self._draft.finish()

    def close(self) -> None:
        is_open = getattr(self._dataset, "this", None)  # GDAL's bindings clear this on closing.
        if is_open:
            with suppress(RuntimeError):
                close(self._dataset)

    def _completes_its_blocks(self, window: Window) -> bool:
        """A block that is flushed half full would be compressed and written twice."""
        ends_block_row = window.bottom // self._block_height > window.top // self._block_height
        return self._tiles_hold_whole_blocks or (window.right == self._form.grid.width and ends_block_row)

    def _flush(self) -> None:
        band = self._dataset.GetRasterBand(1)
        band.FlushCache()
        if self._form.band.is_masked:
            band.GetMaskBand().FlushCache()
