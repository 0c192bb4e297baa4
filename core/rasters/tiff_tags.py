"""Telling that two GeoTIFFs differ only in their cells, as the thousands of files of a series do.

Opening a file through GDAL and asking for all that a job must know takes 0.7 ms, which is longer than reading a small
one. Comparing its tags with those of a file that has been opened takes a tenth of that.
"""

from __future__ import annotations

import re
import struct
from typing import BinaryIO, NamedTuple

BYTE_ORDERS = {b"II": "<", b"MM": ">"}
# By TIFF's number for a type.
TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
_GDAL_METADATA = 42112
# Where the blocks lie and how long they are; the document's name and description; and when, how and where it was made.
_OF_NO_CONSEQUENCE = (273, 279, 324, 325, 269, 270, 305, 306, 316)
_STATISTICS = re.compile(rb'\s*<Item name="STATISTICS_\w+"[^>]*>[^<]*</Item>')
_MOST_IMAGES, _MOST_TAGS, _MOST_BYTES = 64, 256, 2**20


class Layout(NamedTuple):
    """What differs between a classic TIFF and a BigTIFF. Types are codes of `struct`."""

    pointer_type: str
    pointer_bytes: int  # The pointer to the first directory stands at this offset, too.
    entry_count_type: str


LAYOUTS = {42: Layout("I", 4, "H"), 43: Layout("Q", 8, "Q")}  # By the version in the header.


def tags_of(path: str) -> tuple[object, ...] | None:
    """A value that is equal for two files only if all their tags that matter are. None if the file is at all odd."""
    try:
        with open(path, "rb") as file:
            return _tags_in(file)
    except (OSError, KeyError, ValueError, OverflowError, struct.error):
        return None


def _tags_in(file: BinaryIO) -> tuple[object, ...] | None:
    order = BYTE_ORDERS[file.read(2)]

    def number(form: str, stored: bytes | None = None) -> int:
        return int(struct.unpack(order + form, stored or file.read(struct.calcsize(order + form)))[0])

    layout = LAYOUTS[number("H")]
    # An entry is a tag, a type, a count, and then the values if they fit there, or else a pointer to them.
    entry = struct.Struct(f"{order}HH{layout.pointer_type}{layout.pointer_bytes}s")
    file.seek(layout.pointer_bytes)
    start = number(layout.pointer_type)
    tags: list[object] = [order]
    for image in range(_MOST_IMAGES):  # Further images are overviews and masks.
        if not start:
            return tuple(tags)
        file.seek(start)
        if (count := number(layout.entry_count_type)) > _MOST_TAGS:
            return None
        entries = file.read(count * entry.size)
        start = number(layout.pointer_type)
        for tag, kind, length, value in entry.iter_unpack(entries):
            if tag in _OF_NO_CONSEQUENCE:
                continue
            if (size := length * TYPE_BYTES[kind]) > _MOST_BYTES:
                return None
            if size > len(value):
                file.seek(number(layout.pointer_type, value))
                value = file.read(size)
            tags += [image, tag, kind, _STATISTICS.sub(b"", value) if tag == _GDAL_METADATA else value[:size]]
    return None
