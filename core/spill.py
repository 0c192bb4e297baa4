"""Spilling what does not fit in memory, or must outlast a run, to disk.

- A `SpillFile` holds values for this process, as records. `SpilledLists` keeps a list of them for each tile.
- A `SpillFolder` holds bytes for another process or a later run.
- `SpilledBytes` are a long list, such as of geometries, that may outlast its run.
- `SpilledArrays` are large arrays, which may be read a part at a time, and are removed one by one.

A *record* holds data, and nothing that reading would run. It is a header, a tree in JSON, and the bytes of the tree's
arrays one after the other. In the tree, None, numbers and text stand for themselves. All else is a list that begins
with its kind. A checkpoint's files consist of records too, whose headers also tell whether they are whole.
"""

from __future__ import annotations

import atexit
import dataclasses
import io
import json
import math
import shutil
import struct
import tempfile
import threading
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar, overload

import numpy as np

from .gdal_utils import writing

FORMAT = 1
_MARK = b"Terraburn"
_SIZES = struct.Struct("<QQ")  # The bytes of the tree and of the arrays.
_HEADER = struct.Struct("<9sHQQI")  # The mark, the format, those sizes, and the checksum of the bytes.
_PLAIN = frozenset({type(None), bool, int, float, str})
_CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}
_MOST_LISTED_BYTES = 2**25
_BYTES_AT_ONCE = 2**18
_STORABLE: dict[str, type] = {}

Kind = TypeVar("Kind", bound=type)
_Buffers = list["bytes | memoryview"]


def storable(kind: Kind) -> Kind:
    """Mark a dataclass, named tuple or enumeration that a record may hold. Reading makes objects of no other class."""
    _STORABLE[kind.__name__] = kind
    return kind


class SpillFile:
    """A temporary file of records, which stays in memory while it is small. Any thread may use it.

    Its methods raise an `OSError` if the disk fails them.
    """

    def __init__(self, folder: Path | None, most_bytes_in_memory: int) -> None:
        place = str(folder) if folder else None
        self._file: Any = tempfile.SpooledTemporaryFile(most_bytes_in_memory, prefix="terraburn-", dir=place)  # noqa: SIM115
        self._size = 0
        self._is_at_end = True  # Seeking would empty the file's buffer for every record.
        self._lock = threading.Lock()

    def append(self, value: object) -> int:
        """Returns the offset to read it from."""
        tree, buffers = _encoded(value)
        return self.append_bytes(_SIZES.pack(len(tree), sum(map(len, buffers))), tree, *buffers)

    def append_bytes(self, *parts: bytes | memoryview) -> int:
        """As `append`, for bare bytes."""
        with self._lock:
            offset = self._size
            if not self._is_at_end:
                self._file.seek(offset)
                self._is_at_end = True
            self._file.writelines(parts)
            self._size += sum(map(len, parts))
        return offset

    def read(self, offset: int) -> Any:
        start = offset + _SIZES.size
        tree_bytes, array_bytes = _SIZES.unpack(self.read_bytes(offset, start))
        return _decoded(self.read_bytes(start, start + tree_bytes + array_bytes), tree_bytes)

    def read_bytes(self, start: int, stop: int) -> bytes:
        with self._lock:
            self._is_at_end = False
            self._file.seek(start)
            return self._file.read(stop - start)

    def write_cells(self, offset: int, cells: np.ndarray) -> None:
        """Bare cells, of which parts are read four times as fast as from records. A file holds only one kind."""
        with self._lock:
            self._file.rollover()  # To the disk at once, or a second copy of the cells would be in memory.
            self._file.seek(offset)
            self._file.write(cells.data)
            self._file.flush()

    def mapped_cells(self, offset: int, dtype: np.dtype, shape: tuple[int, int]) -> np.ndarray:
        """What `write_cells` has written. Only the parts that are used are read."""
        with self._lock:
            return np.memmap(self._file, dtype, "r", offset, shape)

    def close(self) -> None:
        with suppress(OSError):  # What could not be written has been reported, and is no longer needed.
            self._file.close()


class SpilledLists:
    """Lists of values by number, such as that of a tile, in a `SpillFile`. Belongs to one thread.

    A record tells where its list's previous one is, so memory holds one offset per list.
    """

    def __init__(self, folder: Path, output_name: str, most_bytes_in_memory: int) -> None:
        """`folder` is the scratch folder of that output."""
        self._output_name = output_name
        self._file = SpillFile(folder, most_bytes_in_memory)
        self._last_offsets: dict[int, int] = {}

    @property
    def numbers(self) -> list[int]:
        """Those of the lists that are not empty, in order."""
        return sorted(self._last_offsets)

    def append(self, number: int, value: object) -> None:
        with writing(self._output_name):
            self._last_offsets[number] = self._file.append((self._last_offsets.get(number), value))

    def __getitem__(self, number: int) -> list[Any]:
        values = []
        offset = self._last_offsets.get(number)
        with writing(self._output_name):
            while offset is not None:
                offset, value = self._file.read(offset)
                values.append(value)
        return values[::-1]

    def close(self) -> None:
        self._file.close()


@storable
class Spilled(NamedTuple):
    """Either the bytes themselves, or the name and the checksum of the file that holds them."""

    data: bytes = b""
    name: str = ""
    checksum: int = 0


class SpillFolder(NamedTuple):
    """Picklable. A cluster's workers need a folder, so that the bytes do not all pass through the client."""

    folder: Path | None = None

    def put(self, data: bytes | memoryview) -> Spilled:
        if self.folder is None:
            return Spilled(bytes(data))
        name = uuid.uuid4().hex  # So that a task may die or run twice.
        (self.folder / name).write_bytes(data)
        return Spilled(name=name, checksum=zlib.adler32(data))

    def get(self, spilled: Spilled) -> bytes:
        """Raises an `OSError` if the bytes are gone or are no longer the same."""
        if not spilled.name:
            return spilled.data
        data = (self.folder / spilled.name).read_bytes() if self.folder else b""
        if zlib.adler32(data) != spilled.checksum:
            raise OSError(f"a tile that was saved in '{self.folder}' is damaged")
        return data

    def mapped(self, spilled: Spilled, dtype: np.dtype) -> np.ndarray:
        """The bytes as a flat array, unchecked. Only the parts that are used are read."""
        if self.folder and spilled.name:
            return np.memmap(self.folder / spilled.name, dtype, "r")
        return np.frombuffer(spilled.data, dtype)


class SpilledBytes(Sequence[bytes]):
    """A list that moves to a temporary file once it is large. The file goes when the list does."""

    def __init__(self, batches: Iterable[Sequence[bytes]]) -> None:
        self._file = SpillFile(None, _MOST_LISTED_BYTES)
        weakref.finalize(self, self._file.close)
        lengths = [0]
        for batch in batches:
            lengths += map(len, batch)
            with writing(tempfile.gettempdir()):
                self._file.append_bytes(b"".join(batch))
        self._offsets = np.cumsum(lengths, dtype=np.int64)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, place: int) -> bytes: ...

    @overload
    def __getitem__(self, place: slice) -> list[bytes]: ...

    def __getitem__(self, place: int | slice) -> bytes | list[bytes]:
        places = range(len(self))[place]
        if isinstance(places, int):
            return self[places : places + 1][0]
        if places.step != 1:
            return [self[one] for one in places]
        first = self._offsets[places.start]
        ends = (self._offsets[places.start : places.start + len(places) + 1] - first).tolist()
        joined = self._file.read_bytes(first, first + ends[-1])
        return [joined[start:stop] for start, stop in zip(ends, ends[1:])]

    def __iter__(self) -> Iterator[bytes]:
        firsts = np.flatnonzero(np.diff(self._offsets[:-1] // _BYTES_AT_ONCE, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(self)]):
            yield from self[first:stop]

    def __reduce__(self) -> tuple[type, tuple[list[bytes]]]:
        """A copy is a plain list."""
        return list, (self[:],)


class SpilledArray(NamedTuple):
    path: Path

    def mapped(self) -> np.ndarray:
        """Only the part that is then used is read."""
        return np.load(self.path, mmap_mode="r")


class SpilledArrays:
    """A file for each, so that each gives back its room when it is removed. Any thread may use it."""

    def __init__(self, parent: Path | None = None, output_name: str = "") -> None:
        """`parent` is the scratch folder of that output. Without one, a temporary folder is made when needed."""
        self._parent, self._output_name = parent, output_name
        self._folder: Path | None = None
        self._unwanted: set[Path] = set()  # Files that are yet to be removed.
        self._lock = threading.Lock()

    def add(self, array: np.ndarray) -> SpilledArray:
        with self._lock:
            self._folder = self._folder or self._parent or Path(tempfile.mkdtemp(prefix="terraburn-"))
            path = self._folder / f"{uuid.uuid4().hex}.npy"
        with writing(self._output_name or str(path)):
            np.save(path, array)
        return SpilledArray(path)

    def take(self, spilled: SpilledArray) -> np.ndarray:
        """Read all of it, and remove its file."""
        with writing(self._output_name or str(spilled.path)):
            array = np.load(spilled.path)
        self.remove(spilled)
        return array

    def remove(self, spilled: SpilledArray) -> None:
        """Windows keeps a file for as long as any view of its array lives. Such a file goes with a later one."""
        with self._lock:
            self._unwanted.add(spilled.path)
            for path in list(self._unwanted):
                with suppress(PermissionError):
                    path.unlink()
                    self._unwanted.remove(path)

    def close(self) -> None:
        if self._folder and not self._parent:
            shutil.rmtree(self._folder, ignore_errors=True)
            if self._folder.exists():  # The traceback of a failed run may still hold a mapped array.
                atexit.register(shutil.rmtree, self._folder, ignore_errors=True)


class Unreadable(Exception):
    """The record is damaged, or of another format."""


class CutShort(Unreadable):
    """The file ends within the record, as when a run was killed while it wrote."""


def write_record(file: BinaryIO, value: object) -> None:
    """It is flushed, so that it outlasts a process that is killed."""
    tree, buffers = _encoded(value)
    checksum = zlib.adler32(tree)
    for buffer in buffers:
        checksum = zlib.adler32(buffer, checksum)
    header = _HEADER.pack(_MARK, FORMAT, len(tree), sum(map(len, buffers)), checksum)
    file.writelines([header, tree, *buffers])
    file.flush()


def read_record(file: BinaryIO, check: Callable[[object], None] | None = None) -> Any:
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
        return _decoded(body, tree_bytes, check)
    except (ValueError, TypeError, LookupError, OSError) as error:
        raise Unreadable from error


def _encoded(value: object) -> tuple[bytes, _Buffers]:
    buffers: _Buffers = []
    return json.dumps(_as_tree(value, buffers)).encode(), buffers


def _as_tree(value: Any, buffers: _Buffers) -> object:
    """Adds the bytes of the value's arrays to `buffers`."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is bytes:
        buffers.append(value)
        return ["bytes", len(value)]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        buffers.append(value.ravel().view(np.uint8).data)
        return ["array" if kind is np.ndarray else "scalar", value.dtype.str, value.shape]
    if kind is dict:
        parts = value.items()
    elif kind is list or kind is tuple:
        parts = value
    elif _STORABLE.get(kind.__name__) is not kind:
        raise TypeError(f"A record cannot hold a {kind.__name__}. If tasks return one, mark it as storable.")
    elif isinstance(value, tuple):
        parts = value
    elif isinstance(value, Enum):
        parts = [value.name]
    else:
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    return [kind.__name__, *[_as_tree(part, buffers) for part in parts]]


def _decoded(body: bytes, tree_bytes: int, check: Callable[[object], None] | None = None) -> Any:
    tree = json.loads(body[:tree_bytes].decode())
    return _Builder(body, tree_bytes, check).built(tree) if type(tree) is list else tree


class _Builder:
    """Undoes `_as_tree`."""

    def __init__(self, body: bytes, offset: int, check: Callable[[object], None] | None) -> None:
        self._body, self._offset, self._check = body, offset, check

    def built(self, tree: list[Any]) -> Any:
        name, *parts = tree
        if name == "array":
            return self._array(*parts)
        if name == "scalar":
            return self._array(*parts)[()]
        if name == "bytes":
            start = self._offset
            self._offset += parts[0]
            return self._body[start : self._offset]
        parts = [self.built(part) if type(part) is list else part for part in parts]
        if name in _CONTAINERS:
            return _CONTAINERS[name](parts)
        kind = _STORABLE[name]
        value = kind[parts[0]] if issubclass(kind, Enum) else kind(*parts)
        if self._check:
            self._check(value)
        return value

    def _array(self, dtype: str, shape: list[int]) -> np.ndarray:
        array = np.frombuffer(self._body, dtype, math.prod(shape), self._offset)
        self._offset += array.nbytes
        return array.reshape(shape).copy()  # The kernels need it aligned and writable.
