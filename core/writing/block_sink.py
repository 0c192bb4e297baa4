"""Writing a GeoTIFF from blocks that the tasks have compressed. Those that are as in the base are copied from it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..errors import Cancelled
from ..feedback import Advance, Feedback
from ..guard import close, writing
from ..shelf import Shelf, Shelved
from .block_encoding import CODEC_OPTIONS, BlockEncoder
from .geotiff_draft import GeoTiffDraft, holds_whole_blocks, options_of
from .raster_format import LOSSLESS_CODECS, RasterFormat
from .raster_tiles import Parcel, TileCells, Workers
from .staging import Stage
from .tiff_blocks import BlockAppender, TiffDirectory, UnsoundTiff

# With these, a block's bytes depend on nothing else in the file.
_KNOWN_OPTIONS = {*CODEC_OPTIONS, "BIGTIFF", "TILED", "BLOCKXSIZE", "BLOCKYSIZE", "NUM_THREADS", "TFW"}


class _Donor(NamedTuple):
    """A file whose blocks are encoded just as the output's."""

    path: str
    has_block: np.ndarray  # False for one that a sparse file leaves out.


class _BlockGrid(NamedTuple):
    shape: tuple[int, int]
    blocks_per_row: int

    def blocks_in(self, window: Window) -> Iterator[tuple[int, Window]]:
        """The number and the window of each, in a tile that holds whole blocks."""
        height, width = self.shape
        for top, left in product(range(window.top, window.bottom, height), range(window.left, window.right, width)):
            yield (top // height) * self.blocks_per_row + left // width, Window(top, left, height, width)


@dataclass(frozen=True)
class _Packer:
    """Picklable."""

    name: str
    grid: _BlockGrid
    encoder: BlockEncoder
    donor: _Donor | None
    shelf: Shelf

    def __call__(self, window: Window, cells: TileCells) -> Parcel:
        new_blocks = {}
        for number, block in self.grid.blocks_in(window):
            part = block.slices_in(window)
            is_donated = self.donor is not None and self.donor.has_block[number]
            if not is_donated or (cells.changed is not None and cells.changed[part].any()):
                new_blocks[number] = cells.stored[part]
        if not new_blocks:
            return Parcel(window)
        with writing(self.name):
            encoded = self.encoder.encode(list(new_blocks.values()))
            sizes = np.array([list(new_blocks), [len(data) for data in encoded]])
            return Parcel(window, shelved=self.shelf.put(b"".join(encoded)), blocks=sizes)


class _Assembly:
    """The draft, while blocks are added to it."""

    def __init__(self, packer: _Packer, path: Path) -> None:
        self._packer = packer
        with ExitStack() as files:
            target = files.enter_context(open(path, "r+b"))
            donor = files.enter_context(open(packer.donor.path, "rb")) if packer.donor else None
            self._appender = BlockAppender(target, donor)
            self._files = files.pop_all()

    def add(self, parcel: Parcel) -> None:
        sizes = {} if parcel.blocks is None else dict(parcel.blocks.T.tolist())
        data = memoryview(self._packer.shelf.get(parcel.shelved or Shelved()))
        for number, _ in self._packer.grid.blocks_in(parcel.window):
            if number in sizes:
                self._appender.append(number, data[: sizes[number]])
                data = data[sizes[number] :]
            else:
                self._appender.copy(number)

    def finish(self) -> None:
        self._appender.finish()
        self._files.close()

    def close(self) -> None:
        with suppress(OSError):  # Only a run that has failed already leaves anything to flush.
            self._files.close()


class BlockSink:
    """A `RasterSink`. On threads, blocks go into the file as they come. On a cluster, a worker adds all at the end."""

    needs_all_tiles = True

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
        self.finishing_share = 0.0 if workers.is_local else 0.2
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
                donor=_find_donor(form, directory),
                shelf=workers.lasting_shelf or Shelf(None if workers.is_local else stage.scratch),
            )
            self._assembly = _Assembly(self._packer, self._draft.path) if workers.is_local else None
        self.pack: Callable[[Window, TileCells], Parcel] = self._packer
        self._waiting: list[Parcel] = []

    def add(self, parcel: Parcel) -> None:
        if self._assembly is None:
            self._waiting.append(parcel)
            return
        with writing(self._stage.name):
            self._assembly.add(parcel)

    def finish(self, share: float) -> None:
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


def _assemble(packer: _Packer, path: Path, parcels: Sequence[Parcel], _advance: Advance) -> None:
    """The task of a cluster's worker."""
    with writing(packer.name), closing(_Assembly(packer, path)) as assembly:
        for parcel in parcels:
            if not path.exists():  # How it learns that the run is over.
                raise Cancelled
            assembly.add(parcel)
        assembly.finish()


def _find_donor(form: RasterFormat, ours: TiffDirectory) -> _Donor | None:
    base = form.base
    if base is None or base.file.driver != "GTiff" or base.band.is_masked or form.options:
        return None
    path = base.file.address.path
    if base.file.address.open_options or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            theirs = TiffDirectory(file)
    except UnsoundTiff:
        return None  # GDAL may still read it, and else says why not.
    return _Donor(path, theirs.byte_counts > 0) if theirs.has_blocks_like(ours) else None
