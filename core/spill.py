"""Spilling what does not fit in memory, or must outlast a run, to disk."""

from __future__ import annotations

import dataclasses
import io
import json
import math
import struct
import threading
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

## The classes that a checkpoint may hold. Reading one makes objects of these classes and of no others.


Kind = TypeVar("Kind", bound=type)

STORABLE: dict[str, type] = {}


def storable(kind: Kind) -> Kind:
    """Mark a dataclass, named tuple or enumeration that is part of what tasks return."""
    STORABLE[kind.__name__] = kind
    return kind


## Where tasks put bytes that the run needs later, such as the compressed blocks of an output.


@storable
class Spilled(NamedTuple):
    """Either the bytes themselves, or the name and the checksum of the file that holds them."""

    data: bytes = b""
    name: str = ""
    checksum: int = 0


class SpillFolder(NamedTuple):
    """Picklable. A cluster's workers need a folder, so that the bytes do not all pass through the client."""

    folder: Path | None = None

    def put(self, data: bytes) -> Spilled:
        if self.folder is None:
            return Spilled(data)
        name = uuid.uuid4().hex  # So that a task may die or run twice.
        (self.folder / name).write_bytes(data)
        return Spilled(name=name, checksum=zlib.adler32(data))

    def get(self, shelved: Spilled) -> bytes:
        """Raises an `OSError` if the bytes are gone or are no longer the same."""
        if not shelved.name:
            return shelved.data
        data = (self.folder / shelved.name).read_bytes() if self.folder else b""
        if zlib.adler32(data) != shelved.checksum:
            raise OSError(f"a tile that was saved in '{self.folder}' is damaged")
        return data


class SpillFile:
    """A temporary file of records, which stays in memory while it is small. Any thread may use it.

    Its methods raise an `OSError` if the disk fails them.
    """

    def __init__(self, folder: Path | None, most_bytes_in_memory: int) -> None:
        self._file: Any = SpooledTemporaryFile(most_bytes_in_memory, dir=str(folder) if folder else None)  # noqa: SIM115
        self._lock = threading.Lock()

    def append(self, value: object) -> int:
        """Returns the offset to read it from."""
        with self._lock:
            offset = self._file.seek(0, io.SEEK_END)
            write_record(self._file, value)
        return offset

    def read(self, offset: int) -> Any:
        with self._lock:
            self._file.seek(offset)
            return read_record(self._file, lambda _: None)

    def close(self) -> None:
        with suppress(OSError):  # What could not be written has been reported, and is no longer needed.
            self._file.close()


## The records that a checkpoint's files consist of. They hold data, and nothing that reading would run.
##
## A record is a header, a tree in JSON, and the bytes of the tree's arrays one after the other. In the tree, None, numbers
## and text stand for themselves. All else is a list that begins with its kind.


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
    start = file.tell()
    if start + tree_bytes + array_bytes > file.seek(0, io.SEEK_END):
        raise CutShort
    file.seek(start)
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
