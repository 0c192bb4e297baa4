"""Copying compressed blocks between tiled TIFFs without recoding them (TIFF 6.0, section 15, and BigTIFF)."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

_OFFSETS, _BYTE_COUNTS = 324, 325
# The tags that decide what a block's bytes mean, and their defaults.
_ENCODING = {
    256: 0,  # ImageWidth
    257: 0,  # ImageLength
    258: 1,  # BitsPerSample
    259: 1,  # Compression
    262: 1,  # PhotometricInterpretation
    266: 1,  # FillOrder
    277: 1,  # SamplesPerPixel
    317: 1,  # Predictor
    322: 0,  # TileWidth
    323: 0,  # TileLength
    339: 1,  # SampleFormat
    50674: 0,  # LercParameters
}
_INTEGER_TYPES = {3: "u2", 4: "u4", 16: "u8"}  # By TIFF's number for them.
_BIGTIFF_VERSION = 43


class _Layout(NamedTuple):
    """What differs between a classic TIFF and a BigTIFF. Types are codes of `struct`."""

    pointer_type: str
    pointer_bytes: int  # The pointer to the first directory stands at this offset, too.
    entry_count_type: str


_CLASSIC, _BIG = _Layout("I", 4, "H"), _Layout("Q", 8, "Q")


class TiffDirectory:
    """The integer tags of a TIFF's first image, and where in the file their values stand."""

    def __init__(self, file: BinaryIO) -> None:
        self.tags: dict[int, np.ndarray] = {}
        self.positions: dict[int, int] = {}
        file.seek(0)
        self.order = "<" if file.read(2) == b"II" else ">"
        layout = _BIG if self._read_number(file, "H") == _BIGTIFF_VERSION else _CLASSIC
        file.seek(layout.pointer_bytes)
        file.seek(self._read_number(file, layout.pointer_type))
        entry_count = self._read_number(file, layout.entry_count_type)

        # An entry is a tag, a type, a count, and then the values if they fit there, or else a pointer to them.
        entry = struct.Struct(f"{self.order}HH{layout.pointer_type}{layout.pointer_type}")
        entry_end = file.tell()
        for tag, kind, count, pointer in entry.iter_unpack(file.read(entry_count * entry.size)):
            entry_end += entry.size
            if kind in _INTEGER_TYPES:
                dtype = np.dtype(self.order + _INTEGER_TYPES[kind])
                size = count * dtype.itemsize
                self.positions[tag] = entry_end - layout.pointer_bytes if size <= layout.pointer_bytes else pointer
                file.seek(self.positions[tag])
                self.tags[tag] = np.frombuffer(file.read(size), dtype).copy()

    @property
    def offsets(self) -> np.ndarray:
        return self.tags[_OFFSETS]

    @property
    def byte_counts(self) -> np.ndarray:
        return self.tags[_BYTE_COUNTS]

    def has_blocks_like(self, other: TiffDirectory) -> bool:
        are_tiled = _OFFSETS in self.tags and _OFFSETS in other.tags
        if not are_tiled or self.order != other.order:
            return False
        return all(
            np.array_equal(self.tags.get(tag, [default]), other.tags.get(tag, [default]))
            for tag, default in _ENCODING.items()
        )

    def _read_number(self, file: BinaryIO, code: str) -> int:
        number = struct.Struct(self.order + code)
        return int(number.unpack(file.read(number.size))[0])


def copy_blocks(source: BinaryIO, target: BinaryIO, blocks: Sequence[int]) -> Iterator[int]:
    """Append blocks that the target has left unwritten, and yield how many are done."""
    theirs, ours = TiffDirectory(source), TiffDirectory(target)
    largest_offset = np.iinfo(ours.offsets.dtype).max
    target.seek(0, os.SEEK_END)
    for done, block in enumerate(blocks):
        size = int(theirs.byte_counts[block])
        if target.tell() + size > largest_offset:
            raise OSError("it exceeds the 4 GB of a classic TIFF; add the creation option BIGTIFF=YES")
        source.seek(int(theirs.offsets[block]))
        ours.offsets[block] = target.tell()
        ours.byte_counts[block] = target.write(source.read(size))
        yield done
    for tag in (_OFFSETS, _BYTE_COUNTS):
        target.seek(ours.positions[tag])
        target.write(ours.tags[tag].tobytes())
