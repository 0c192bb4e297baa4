"""The records that a checkpoint's files consist of. They hold data, and nothing that reading would run.

A record is a header, a tree in JSON, and the bytes of the tree's arrays one after the other. In the tree, None, numbers
and text stand for themselves. All else is a list that begins with its kind.
"""

from __future__ import annotations

import dataclasses
import json
import math
import os
import struct
import zlib
from collections.abc import Callable
from enum import Enum
from typing import Any, BinaryIO

import numpy as np

from ..storable import STORABLE

FORMAT = 1
_MARK = b"Terraburn"
_HEADER = struct.Struct("<9sHQQI")  # The mark, the format, the bytes of the tree and of the arrays, and their checksum.


class Unreadable(Exception):
    """The record is damaged, or of another format."""


class CutShort(Unreadable):
    """The file ends within the record, as when a run was killed while it wrote."""


def write_record(file: BinaryIO, value: object) -> None:
    buffers: list[bytes | memoryview] = []
    tree = json.dumps(_as_tree(value, buffers)).encode()
    checksum = zlib.adler32(tree)
    for buffer in buffers:
        checksum = zlib.adler32(buffer, checksum)
    header = _HEADER.pack(_MARK, FORMAT, len(tree), sum(map(len, buffers)), checksum)
    file.writelines([header, tree, *buffers])
    file.flush()


def read_record(file: BinaryIO, check: Callable[[object], None]) -> Any:
    """The next one. `check` is given each object of a storable class, and raises an `OSError` to refuse it."""
    header = file.read(_HEADER.size)
    if not header.startswith(_MARK[: len(header)]):
        raise Unreadable
    if len(header) < _HEADER.size:
        raise CutShort
    _, version, tree_bytes, array_bytes, checksum = _HEADER.unpack(header)
    if version != FORMAT:
        raise Unreadable
    if file.tell() + tree_bytes + array_bytes > os.fstat(file.fileno()).st_size:
        raise CutShort
    body = file.read(tree_bytes + array_bytes)
    if zlib.adler32(body) != checksum:
        raise Unreadable
    try:
        return _Builder(memoryview(body)[tree_bytes:], check).built(json.loads(body[:tree_bytes]))
    except (ValueError, TypeError, LookupError, OSError) as error:
        raise Unreadable from error


def _as_tree(value: Any, buffers: list[bytes | memoryview]) -> object:
    """Adds the bytes of the value's arrays to `buffers`."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is bytes:
        buffers.append(value)
        return ["bytes", len(value)]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        buffers.append(value.ravel().view(np.uint8).data)
        return ["array" if kind is np.ndarray else "scalar", value.dtype.str, value.shape]
    if kind in (list, tuple):
        return [kind.__name__, *(_as_tree(item, buffers) for item in value)]
    if kind is dict:
        return ["dict", *(_as_tree(pair, buffers) for pair in value.items())]
    if STORABLE.get(kind.__name__) is not kind:
        raise TypeError(f"A checkpoint cannot hold a {kind.__name__}. If tasks return one, mark it as storable.")
    if isinstance(value, Enum):
        return [kind.__name__, value.name]
    parts = value if isinstance(value, tuple) else [getattr(value, field.name) for field in dataclasses.fields(value)]
    return [kind.__name__, *(_as_tree(part, buffers) for part in parts)]


class _Builder:
    """Undoes `_as_tree`."""

    def __init__(self, buffers: memoryview, check: Callable[[object], None]) -> None:
        self._unread, self._check = buffers, check

    def built(self, tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        name, *parts = tree
        if name == "bytes":
            return bytes(self._take(*parts))
        if name in ("array", "scalar"):
            array = self._array(*parts)
            return array if name == "array" else array[()]
        parts = [self.built(part) for part in parts]
        if name in ("list", "tuple", "dict"):
            return {"list": list, "tuple": tuple, "dict": dict}[name](parts)
        kind = STORABLE[name]
        value = kind[parts[0]] if issubclass(kind, Enum) else kind(*parts)
        self._check(value)
        return value

    def _array(self, dtype: str, shape: list[int]) -> np.ndarray:
        size = np.dtype(dtype).itemsize * math.prod(shape)
        return np.frombuffer(self._take(size), dtype).reshape(shape).copy()  # The kernels need it aligned and writable.

    def _take(self, size: int) -> memoryview:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken
