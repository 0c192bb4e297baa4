"""Telling that two GeoTIFFs differ only in their cells, as the thousands of files of a series do.

Opening a file through GDAL and asking for all that a job must know takes 0.7 ms, which is longer than reading a small
one. Comparing its tags with those of a file that has been opened takes a tenth of that.
"""

from __future__ import annotations

import re
import struct
from typing import BinaryIO, NamedTuple

_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_BYTES_BY_TYPE = dict(zip((*range(1, 14), 16, 17, 18), (1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 8, 8, 8)))
_GDAL_METADATA = 42112
# Where the blocks lie and how long they are; the document's name and description; and when, how and where it was made.
_OF_NO_CONSEQUENCE = (273, 279, 324, 325, 269, 270, 305, 306, 316)
_STATISTICS = re.compile(rb'\s*<Item name="STATISTICS_\w+"[^>]*>[^<]*</Item>')
_MOST_IMAGES, _MOST_TAGS, _MOST_BYTES = 64, 256, 2**20


class _Formats(NamedTuple):
    """Those of `struct`, for TIFF 6.0 or for BigTIFF."""

    first_offset_at: int
    offset: str
    tag_count: str
    entry: str  # The tag, its type, its number of values, and those values or their offset.


_FORMATS = {42: _Formats(4, "I", "H", "HHI4s"), 43: _Formats(8, "Q", "Q", "HHQ8s")}


def tags_of(path: str) -> tuple[object, ...] | None:
    """A value that is equal for two files only if all their tags that matter are. None if the file is at all odd."""
    try:
        with open(path, "rb") as file:
            return _tags_in(file)
    except (OSError, KeyError, ValueError, OverflowError, struct.error):
        return None


def _tags_in(file: BinaryIO) -> tuple[object, ...] | None:
    order = _BYTE_ORDERS[file.read(2)]

    def number(form: str, stored: bytes | None = None) -> int:
        return int(struct.unpack(order + form, stored or file.read(struct.calcsize(order + form)))[0])

    formats = _FORMATS[number("H")]
    file.seek(formats.first_offset_at)
    start = number(formats.offset)
    tags: list[object] = [order]
    for image in range(_MOST_IMAGES):  # Further images are overviews and masks.
        if not start:
            return tuple(tags)
        file.seek(start)
        if (count := number(formats.tag_count)) > _MOST_TAGS:
            return None
        entries = file.read(count * struct.calcsize(order + formats.entry))
        start = number(formats.offset)
        for tag, kind, length, value in struct.iter_unpack(order + formats.entry, entries):
            if tag in _OF_NO_CONSEQUENCE:
                continue
            if (size := length * _BYTES_BY_TYPE[kind]) > _MOST_BYTES:
                return None
            if size > len(value):
                file.seek(number(formats.offset, value))
                value = file.read(size)
            tags += [image, tag, kind, _STATISTICS.sub(b"", value) if tag == _GDAL_METADATA else value[:size]]
    return None
