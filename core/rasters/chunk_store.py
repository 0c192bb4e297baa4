"""Keeping each chunk from the first tile that reads it to the last, so that it is computed once."""

from __future__ import annotations

import atexit
import shutil
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..guard import writing
from ..stopping import stop_if_over
from .chunk_graph import ChunkGraph, Key, Step, result_of

if TYPE_CHECKING:
    from .chunks import Chunks

SPARE_BYTES = 2**28  # What each thread may keep in memory, beyond two chunks of each array.

current_visit: ContextVar[Visit | None] = ContextVar("visit", default=None)


class _Saved(NamedTuple):
    path: Path


class ChunkStore:
    """Safe to use from several threads. Chunks that must be kept but do not fit in memory wait in temporary files."""

    def __init__(self, room: int, readers: Mapping[Key, int] | None = None, graph: ChunkGraph | None = None) -> None:
        """`room` is in bytes. `readers` tells how many tiles will read each chunk; any other is kept until `close`."""
        self._room, self._graph = room, graph
        self._readers = Counter(readers) + (graph.uses if graph else Counter())
        self._lock = threading.Lock()
        self._results: dict[Key, Future[Any]] = {}
        self._bytes_of: dict[Key, int] = {}  # Of those in memory.
        self._bytes = 0
        self._folder: Path | None = None
        self._unwanted: set[Path] = set()  # Files that are yet to be removed.

    def put(self, key: Key, chunk: np.ndarray) -> None:
        """A chunk that someone else has computed, and keeps in memory anyway."""
        self._results[key] = Future()
        self._results[key].set_result(chunk)

    def get(self, key: Key, array: Chunks) -> np.ndarray:
        self.start(key, array)
        return np.asanyarray(self._result(key))

    def start(self, key: Key, array: Chunks | None = None) -> None:
        """Compute a chunk, unless another thread has begun to. One that is not in the graph comes from its `array`."""
        with self._lock:
            steps = self._graph.take([key]) if self._graph else []
            if array and not steps and key not in self._results:
                steps = [Step(key, array.tasks_of([key]), [])]
            futures: list[Future[Any]] = [self._results.setdefault(step.key, Future()) for step in steps]
        try:
            for step, future in zip(steps, futures):
                stop_if_over()
                inputs = {used: (partial(self._result, used),) for used in step.inputs}
                future.set_result(self._kept(step.key, result_of(step.key, step.tasks | inputs)))
                self.release(step.inputs)
        except BaseException as error:
            for future in futures:
                if not future.done():  # Other threads may be waiting for it.
                    future.set_exception(error)
            raise

    def release(self, keys: Iterable[Key]) -> None:
        """A tile or a step has done with these results."""
        with self._lock:
            for key in keys:
                self._readers[key] -= 1
                if self._readers[key] <= 0:
                    del self._readers[key]
                    self._drop(key)

    def close(self) -> None:
        with self._lock:
            for key in list(self._results):
                self._drop(key)
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)
                if self._folder.exists():  # The traceback of a failed run may still hold a mapped chunk.
                    atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
            self._folder = None
            self._unwanted.clear()

    def _result(self, key: Key) -> Any:
        result = self._results[key].result()
        return np.load(result.path, mmap_mode="r") if isinstance(result, _Saved) else result

    def _drop(self, key: Key) -> None:
        self._bytes -= self._bytes_of.pop(key, 0)
        future = self._results.pop(key, None)
        if future and future.done() and not future.exception() and isinstance(future.result(), _Saved):
            self._unwanted.add(future.result().path)
            self._remove_unwanted()

    def _remove_unwanted(self) -> None:
        """Windows keeps a file for as long as an array maps it, and the result of a later step may be a view of one."""
        for path in list(self._unwanted):
            with suppress(PermissionError):
                path.unlink()
                self._unwanted.remove(path)

    def _kept(self, key: Key, result: Any) -> Any:
        is_plain_array = type(result) is np.ndarray and not result.dtype.hasobject
        if not is_plain_array or (self._graph and key in self._graph.data):
            return result
        with self._lock:
            is_read_once = self._readers[key] == 1  # It will be gone with its tile, or with its batch of bands.
            if is_read_once or self._bytes + result.nbytes <= self._room:
                self._bytes_of[key] = result.nbytes
                self._bytes += result.nbytes
                return result
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="terraburn-"))
            path = self._folder / f"{uuid.uuid4().hex}.npy"
        with writing(str(path)):
            np.save(path, result)
        return _Saved(path)


def room_for(arrays: Iterable[Chunks], threads: int = 1) -> int:
    """The bytes that a store may keep in memory."""
    return 2 * sum(array.largest_bytes for array in arrays) + threads * SPARE_BYTES


class Visit:
    """One tile's use of a store."""

    def __init__(self, store: ChunkStore, needs: Collection[Key]) -> None:
        self.store = store
        self.needs = set(needs)  # The chunks that it has not yet done with.
        self._last_read: dict[str, list[Key]] = {}

    def move_on(self, name: str, keys: list[Key]) -> None:
        """The tile is about to read these chunks of a stack. It goes through the bands once, so earlier ones can go."""
        passed = self.needs.intersection(self._last_read.get(name, [])).difference(keys)
        self._last_read[name] = keys
        self.needs -= passed
        self.store.release(passed)


@contextmanager
def visiting(store: ChunkStore, needs: Collection[Key]) -> Iterator[None]:
    """Within this, the sources that this thread reads take these chunks from the store."""
    visit = Visit(store, needs)
    token = current_visit.set(visit)
    try:
        yield
    finally:
        current_visit.reset(token)
        store.release(visit.needs)
