"""Keeping each chunk from the first tile that reads it to the last, so that it is computed once."""

from __future__ import annotations

import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..guard import writing
from ..stopping import stop_if_over

if TYPE_CHECKING:
    from .chunks import Chunks

Key = tuple[Any, ...]  # Dask's name for a chunk: that of its array, and its number along each dimension.
SPARE_BYTES = 2**28  # What each thread may keep in memory, beyond two chunks of each array.

_current: ContextVar[Visit | None] = ContextVar("visit", default=None)


class ChunkStore:
    """Safe to use from several threads. Chunks that must be kept but do not fit in memory wait in temporary files."""

    def __init__(self, arrays: Iterable[Chunks], readers: Mapping[Key, int] | None = None, threads: int = 1) -> None:
        """`readers` tells how many tiles will read each chunk. Any other chunk is kept until `close`."""
        self.arrays = {array.name: array for array in arrays}
        self._readers = Counter(readers)
        self._room = 2 * sum(array.largest_bytes for array in self.arrays.values()) + threads * SPARE_BYTES
        self._lock = threading.Lock()
        self._chunks: dict[Key, Future[np.ndarray | Path]] = {}
        self._bytes_of: dict[Key, int] = {}  # Of those in memory.
        self._bytes = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def put(self, key: Key, chunk: np.ndarray) -> None:
        """A chunk that someone else has computed, and keeps in memory anyway."""
        self._chunks[key] = Future()
        self._chunks[key].set_result(np.asanyarray(chunk))

    def start(self, key: Key, array: Chunks, visit: Visit) -> Future[np.ndarray | Path]:
        """Compute a chunk, unless another thread has begun to."""
        with self._lock:
            if key in self._chunks:
                return self._chunks[key]
            future = self._chunks[key] = Future()
        try:
            stop_if_over()
            graph = array.graph_of([key])
            # One input may be made from another, as a mask is from a DEM.
            for other in [other for other in graph if other != key and other in visit.needs]:
                graph[other] = visit.get(other, self.arrays.get(other[0], array))
            future.set_result(self._kept(key, array.compute(key, graph)))
        except BaseException as error:
            future.set_exception(error)
        return future

    def release(self, keys: Iterable[Key]) -> None:
        """A tile has done with these chunks."""
        with self._lock:
            for key in keys:
                self._readers[key] -= 1
                if self._readers[key] <= 0:
                    del self._readers[key]
                    self._drop(key)

    def close(self) -> None:
        with self._lock:
            for key in list(self._chunks):
                self._drop(key)
            if self._folder:
                self._folder.cleanup()
            self._folder = None

    def _drop(self, key: Key) -> None:
        self._bytes -= self._bytes_of.pop(key, 0)
        future = self._chunks.pop(key, None)
        if future and future.done() and not future.exception() and isinstance(path := future.result(), Path):
            path.unlink()

    def _kept(self, key: Key, chunk: np.ndarray) -> np.ndarray | Path:
        with self._lock:
            is_read_once = self._readers[key] == 1  # It will be gone with its tile, or with its batch of bands.
            if is_read_once or self._bytes + chunk.nbytes <= self._room or np.ma.is_masked(chunk):
                self._bytes_of[key] = chunk.nbytes
                self._bytes += chunk.nbytes
                return chunk
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="terraburn-")
            path = Path(self._folder.name, f"{uuid.uuid4().hex}.npy")
        with writing(str(path)):
            np.save(path, np.asarray(chunk))
        return path


class Visit:
    """One tile's use of a store."""

    def __init__(self, store: ChunkStore, needs: Collection[Key]) -> None:
        self.needs = dict.fromkeys(needs)  # The chunks that it has not yet done with.
        self.names = {key[0] for key in needs}
        self._store = store
        self._last_read: dict[str, list[Key]] = {}

    def get(self, key: Key, array: Chunks) -> np.ndarray:
        future = self._store.start(key, array, self)
        chunk = future.result()
        return np.load(chunk, mmap_mode="r") if isinstance(chunk, Path) else chunk

    def prepare(self) -> None:
        """Compute the chunks that no other thread has begun, so that threads on the same chunks share that work.

        The many chunks of a stack of bands are left until they are read.
        """
        flat = {name: array for name, array in self._store.arrays.items() if array.depth == 1}
        for key in self.needs:
            if key[0] in flat:
                self._store.start(key, flat[key[0]], self)

    def move_on(self, name: str, keys: list[Key]) -> None:
        """The tile is about to read these chunks of a stack. It goes through the bands once, so earlier ones can go."""
        wanted = set(keys)
        passed = [key for key in self._last_read.get(name, []) if key not in wanted and key in self.needs]
        self._last_read[name] = keys
        for key in passed:
            del self.needs[key]
        self._store.release(passed)


@contextmanager
def visiting(store: ChunkStore, needs: Collection[Key]) -> Iterator[None]:
    """Within this, the sources that this thread reads take their chunks from the store."""
    visit = Visit(store, needs)
    token = _current.set(visit)
    try:
        visit.prepare()
        yield
    finally:
        _current.reset(token)
        store.release(visit.needs)


def current_visit(name: str) -> Visit | None:
    """That of this thread's tile, if its runner has planned for the array of this name."""
    visit = _current.get()
    return visit if visit and name in visit.names else None
