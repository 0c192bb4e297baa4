"""The structure of a TIFF (TIFF 6.0, section 15, and BigTIFF), to copy its blocks as bytes and to check it."""

from __future__ import annotations

import math
import os
import struct
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..rasters.tiff_tags import BYTE_ORDERS, LAYOUTS, TYPE_BYTES, Layout

_WIDTH, _HEIGHT, _BITS, _COMPRESSION = 256, 257, 258, 259
_STRIP_OFFSETS, _STRIP_BYTE_COUNTS = 273, 279
_BLOCK_WIDTH, _BLOCK_HEIGHT, _OFFSETS, _BYTE_COUNTS = 322, 323, 324, 325
_PREDICTOR = 317
_UNCOMPRESSED, _FLOAT_PREDICTOR = 1, 3
# The tags that decide what a block's bytes mean, and their defaults.
_ENCODING = {
    _WIDTH: 0,
    _HEIGHT: 0,
    _BITS: 1,
    _COMPRESSION: _UNCOMPRESSED,
    262: 1,  # PhotometricInterpretation
    266: 1,  # FillOrder
    277: 1,  # SamplesPerPixel
    _PREDICTOR: 1,
    _BLOCK_WIDTH: 0,
    _BLOCK_HEIGHT: 0,
    339: 1,  # SampleFormat
    32997: 1,  # ImageDepth
    32998: 1,  # TileDepth
    50674: 0,  # LercParameters
}
_USED_TAGS = {*_ENCODING, _STRIP_OFFSETS, _STRIP_BYTE_COUNTS, _OFFSETS, _BYTE_COUNTS}
# By TIFF's number for a type.
_INTEGER_TYPES = {3: "u2", 4: "u4", 16: "u8"}


class UnsoundTiff(OSError):
    """The file is damaged, or so unusual that GDAL might understand it otherwise than this module."""


class TiffDirectory:
    """The tags that describe the blocks of one image in a TIFF, and where in the file their values stand."""

    def __init__(self, file: BinaryIO, position: int | None = None) -> None:
        """Without a `position`, the first image. Raises `UnsoundTiff`."""
        self.tags: dict[int, np.ndarray] = {}
        self.positions: dict[int, int] = {}
        self._file_size = file.seek(0, os.SEEK_END)
        self.order = BYTE_ORDERS.get(self._read(file, 0, 2), "")
        layout = LAYOUTS.get(self._read_number(file, 2, "H")) if self.order else None
        if layout is None:
            raise UnsoundTiff("it has no header")
        if position is None:
            position = self._read_number(file, layout.pointer_bytes, layout.pointer_type)
        entries_end = self._read_entries(file, position, layout)
        self.next_position = self._read_number(file, entries_end, layout.pointer_type)  # 0 after the last image.
        self._check_blocks()

    @property
    def offsets(self) -> np.ndarray:
        return self.tags[_OFFSETS]

    @property
    def byte_counts(self) -> np.ndarray:
        return self.tags[_BYTE_COUNTS]

    @property
    def block_shape(self) -> tuple[int, int]:
        return int(self.tags[_BLOCK_HEIGHT][0]), int(self.tags[_BLOCK_WIDTH][0])

    @property
    def has_float_predictor(self) -> bool:
        return _PREDICTOR in self.tags and bool(self.tags[_PREDICTOR][0] == _FLOAT_PREDICTOR)

    def has_blocks_like(self, other: TiffDirectory) -> bool:
        """Whether each block of this image would mean the same in the other one, which must be sound."""
        if not self._is_tiled() or not other._is_tiled() or self.order != other.order:
            return False
        is_encoded_alike = all(
            np.array_equal(self.tags.get(tag, [default]), other.tags.get(tag, [default]))
            for tag, default in _ENCODING.items()
        )
        if not is_encoded_alike or len(self.offsets) != len(other.offsets):
            return False
        sizes_fit = self.byte_counts.max() <= np.iinfo(other.byte_counts.dtype).max
        return bool(sizes_fit) and self._has_credible_byte_counts()

    def _is_tiled(self) -> bool:
        return _OFFSETS in self.tags and _STRIP_OFFSETS not in self.tags

    def _has_credible_byte_counts(self) -> bool:
        """libtiff corrects the sizes of uncompressed blocks by itself."""
        if self.tags[_COMPRESSION][0] != _UNCOMPRESSED:
            return True
        bits = math.prod(int(self.tags[tag][0]) for tag in (_BLOCK_WIDTH, _BLOCK_HEIGHT, _BITS))
        return bool(np.isin(self.byte_counts, (0, bits // 8)).all())

    def _read_entries(self, file: BinaryIO, position: int, layout: Layout) -> int:
        """Returns the position after the last one."""
        entry_count = self._read_number(file, position, layout.entry_count_type)
        # An entry is a tag, a type, a count, and then the values if they fit there, or else a pointer to them.
        entry = struct.Struct(f"{self.order}HH{layout.pointer_type}{layout.pointer_type}")
        entry_end = position + struct.calcsize(layout.entry_count_type)
        for tag, kind, count, pointer in entry.iter_unpack(self._read(file, entry_end, entry_count * entry.size)):
            entry_end += entry.size
            size = count * TYPE_BYTES.get(kind, 0)
            values_at = entry_end - layout.pointer_bytes if size <= layout.pointer_bytes else pointer
            self._check_within(values_at, size)
            if tag not in _USED_TAGS:
                continue
            if tag in self.tags or kind not in _INTEGER_TYPES:
                raise UnsoundTiff(f"tag {tag} is repeated, or of an unusual type")
            self.positions[tag] = values_at
            self.tags[tag] = np.frombuffer(self._read(file, values_at, size), self.order + _INTEGER_TYPES[kind]).copy()
        return entry_end

    def _check_blocks(self) -> None:
        none = np.empty(0, np.uint64)
        for tags in ((_OFFSETS, _BYTE_COUNTS), (_STRIP_OFFSETS, _STRIP_BYTE_COUNTS)):
            offsets, sizes = (self.tags.get(tag, none).astype(float) for tag in tags)  # Integers could overflow.
            if len(offsets) != len(sizes) or (sizes[offsets == 0] > 0).any():
                raise UnsoundTiff("the places and sizes of its blocks do not match")
            self._check_within(0, int((offsets + sizes).max(initial=0)))
        if _COMPRESSION not in self.tags or not {_OFFSETS, _STRIP_OFFSETS} & self.tags.keys():
            raise UnsoundTiff("a directory does not describe its blocks")

    def _check_within(self, position: int, size: int) -> None:
        if position + size > self._file_size:
            raise UnsoundTiff("it points beyond its end")

    def _read(self, file: BinaryIO, position: int, size: int) -> bytes:
        self._check_within(position, size)
        file.seek(position)
        return file.read(size)

    def _read_number(self, file: BinaryIO, position: int, code: str) -> int:
        number = struct.Struct(self.order + code)
        return int(number.unpack(self._read(file, position, number.size))[0])


class BlockAppender:
    """Adds the blocks that a tiled TIFF has left unwritten. They count once `finish` has been called."""

    def __init__(self, target: Path, base: str | None) -> None:
        """The base is a file whose blocks are like the target's."""
        with ExitStack() as files:
            self._target = files.enter_context(open(target, "r+b"))
            self._ours = TiffDirectory(self._target)
            base_file = files.enter_context(open(base, "rb")) if base else None
            self._base = (base_file, TiffDirectory(base_file)) if base_file else None
            self._files = files.pop_all()
        self._largest_offset = np.iinfo(self._ours.offsets.dtype).max
        self._end = self._target.seek(0, os.SEEK_END)

    def append(self, block: int, data: bytes | memoryview) -> None:
        if self._end + len(data) > self._largest_offset:
            raise OSError("it exceeds the 4 GB of a classic TIFF; add the creation option BIGTIFF=YES")
        self._ours.offsets[block] = self._end
        self._ours.byte_counts[block] = len(data)
        self._end += self._target.write(data)

    def copy(self, block: int) -> None:
        """Append the base's block as it is."""
        if self._base is None:
            raise OSError("the DEM's blocks can no longer be copied")
        file, theirs = self._base
        file.seek(int(theirs.offsets[block]))
        self.append(block, file.read(int(theirs.byte_counts[block])))

    def finish(self) -> None:
        for tag in (_OFFSETS, _BYTE_COUNTS):
            self._target.seek(self._ours.positions[tag])
            self._target.write(self._ours.tags[tag].tobytes())
        self._files.close()

    def close(self) -> None:
        with suppress(OSError):  # Only a run that has failed already leaves anything to flush.
            self._files.close()


def check_tiff(path: Path) -> None:
    """Raise `UnsoundTiff` unless all images lie within the file, which is much cheaper than decoding them.

    Masks and overviews are images too.
    """
    with open(path, "rb") as file:
        directory = TiffDirectory(file)
        visited = {0}
        while directory.next_position not in visited:
            visited.add(directory.next_position)
            directory = TiffDirectory(file, directory.next_position)
