"""Copying compressed blocks between tiled TIFFs without recoding them (TIFF 6.0, section 15, and BigTIFF)."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

_OFFSETS, _BYTE_COUNTS = 324, 325
# The tags that decide what a block's bytes mean, and their defaults.
_ENCODING = {256: 0, 257: 0, 258: 1, 259: 1, 262: 1, 266: 1, 277: 1, 317: 1, 322: 0, 323: 0, 339: 1, 50674: 0}
_INTEGER_TYPES = {3: "u2", 4: "u4", 16: "u8"}


class TiffDirectory:
    """The integer tags of a TIFF's first image, and where in the file they stand."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        header = file.read(16)
        self.order = "<" if header[:2] == b"II" else ">"
        big = struct.unpack_from(self.order + "H", header, 2)[0] == 43
        word, size = ("Q", 8) if big else ("I", 4)
        file.seek(struct.unpack_from(self.order + word, header, size)[0])
        (entries,) = struct.unpack(self.order + ("Q" if big else "H"), file.read(8 if big else 2))
        entry = struct.Struct(f"{self.order}HH{word}{word}")
        start = file.tell()
        self.tags: dict[int, np.ndarray] = {}
        self.positions: dict[int, int] = {}
        for number, (tag, kind, count, pointer) in enumerate(entry.iter_unpack(file.read(entries * entry.size))):
            if kind in _INTEGER_TYPES:
                dtype = np.dtype(self.order + _INTEGER_TYPES[kind])
                inline = count * dtype.itemsize <= size
                self.positions[tag] = start + (number + 1) * entry.size - size if inline else pointer
                file.seek(self.positions[tag])
                self.tags[tag] = np.frombuffer(file.read(count * dtype.itemsize), dtype).copy()

    @property
    def byte_counts(self) -> np.ndarray:
        return self.tags[_BYTE_COUNTS]

    def has_blocks_like(self, other: TiffDirectory) -> bool:
        if self.order != other.order or _OFFSETS not in self.tags or _OFFSETS not in other.tags:
            return False
        pairs = ((self.tags.get(tag, [usual]), other.tags.get(tag, [usual])) for tag, usual in _ENCODING.items())
        return all(np.array_equal(*pair) for pair in pairs)


def copy_blocks(source: BinaryIO, target: BinaryIO, blocks: Sequence[int]) -> Iterator[int]:
    """Append blocks that the target has left unwritten, and yield how many are done."""
    theirs, ours = TiffDirectory(source), TiffDirectory(target)
    target.seek(0, 2)
    for done, block in enumerate(blocks):
        size = int(theirs.byte_counts[block])
        if target.tell() + size > np.iinfo(ours.tags[_OFFSETS].dtype).max:
            raise OSError("it exceeds the 4 GB of a classic TIFF; add the creation option BIGTIFF=YES")
        source.seek(int(theirs.tags[_OFFSETS][block]))
        ours.tags[_OFFSETS][block] = target.tell()
        ours.byte_counts[block] = target.write(source.read(size))
        yield done
    for tag in (_OFFSETS, _BYTE_COUNTS):
        target.seek(ours.positions[tag])
        target.write(ours.tags[tag].tobytes())
