"""Merging the results of many tasks into one, in an order that only the results decide.

Sums round differently in another order. So the order depends neither on the threads nor on when a merge ends, and a run
that goes on from a `MergeState` merges just as one that was never stopped.

Parts are first merged in bulk. Each merged bulk goes on a stack, where it is merged with the one below for as long as
that is at most twice as large. So no row is merged often, and the stack holds less than twice its largest part.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence, Sized
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from ..spill import storable

BULK_PARTS, BULK_ROWS = 256, 2**21  # A bulk is full with this many parts, or rows.
THREADS_PER_MERGE = 4  # A merge needs much more memory than a tile, so few are under way at once.
COUNTS_PER_LIMIT = 8  # Just below a limit, the rows are counted so often while as many more arrive as it allows.

Result = TypeVar("Result")
Part = TypeVar("Part", bound=Sized)
Merge = Callable[[Sequence[Part]], Part]


def fold(parts: Iterable[Part], merge: Merge[Part]) -> Part:
    """All parts merged, on this thread."""
    merger = Merger(merge, MergeState())
    for part in parts:
        merger.add(part)
    return merger.result()


@dataclass(frozen=True)
class Limit(Generic[Part]):
    """On the rows of the result, which lets a run give up before it has merged all that it holds."""

    rows: int
    checked_count: Callable[[Sequence[Part]], int]  # The rows that merging some parts would give. Raises if too many.


@storable
@dataclass
class MergeState(Generic[Part]):
    """How far a merge has come. The lists hold its parts from the oldest to the newest."""

    stack: list[Part] = field(default_factory=list)  # Each is more than twice as large as the next.
    bulks: list[Part] = field(default_factory=list)  # Merged, but not yet on the stack.
    fresh: list[Part] = field(default_factory=list)
    items_done: int = 0
    items_per_part: int = 0  # Where a part covers several. It must stay the same to the end.

    def convert(self, function: Callable[[Any], Any]) -> None:
        """Replace each part."""
        for parts in (self.stack, self.bulks, self.fresh):
            parts[:] = map(function, parts)


OnStep = Callable[[Callable[[], MergeState[Any]]], None]  # Is told after each part how to get the state.


class Pool(Protocol):
    """Threads that merge, so that the run's own thread is free to hand out more tiles."""

    threads: int

    def submit(self, task: Callable[[], Result]) -> Future[Result]: ...

    def wait_for(self, future: Future[Any]) -> None:
        """Raises if the run is cancelled meanwhile."""


class Merger(Generic[Part]):
    """Bulks are merged side by side, but are stacked in order. A call that is cancelled leaves a valid `state`."""

    def __init__(
        self,
        merge: Merge[Part],
        start: MergeState[Part],
        pool: Pool | None = None,
        limit: Limit[Part] | None = None,
        bulk_parts: int | None = None,
        size: Callable[[Part], int] = len,
    ) -> None:
        """It takes the parts out of `start`, so that each is freed once it has been merged."""
        self._merge, self._state, self._pool, self._limit, self._size = merge, start, pool, limit, size
        self._bulk_parts = bulk_parts or BULK_PARTS
        self._most_under_way = max(pool.threads // THREADS_PER_MERGE, 1) if pool else 1
        self._fresh_rows = self._rows_in(start.fresh)
        self._rows_until_count = limit.rows - self._rows_in(start.stack + start.bulks + start.fresh) if limit else 0
        self._under_way = deque(map(_finished, start.bulks))  # What is to be stacked next comes first.
        start.bulks.clear()

    def add(self, part: Part, item_count: int = 1) -> None:
        state, rows = self._state, self._size(part)
        if len(state.fresh) + 1 >= self._bulk_parts or self._fresh_rows + rows >= BULK_ROWS:
            self._stack_until(self._most_under_way - 1)
            self._under_way.append(self._begin(self._merge, [*state.fresh, part]))
            state.fresh.clear()
            self._fresh_rows = 0
        else:
            state.fresh.append(part)
            self._fresh_rows += rows
        state.items_done += item_count
        self._stack_until(self._most_under_way)
        self._rows_until_count -= rows
        if self._limit and self._rows_until_count < 0:
            self._check(self._limit)

    def state(self) -> MergeState[Part]:
        """A copy. It waits for the merges under way, even if the run is cancelled."""
        bulks = [future.result() for future in self._under_way]
        return replace(self._state, stack=self._state.stack.copy(), bulks=bulks, fresh=self._state.fresh.copy())

    def result(self) -> Part:
        return self._result_of(self._begin(self._merge, self._all_parts()))

    def _stack_until(self, under_way: int) -> None:
        """Stack the merges that have ended, and wait for others until no more than so many are under way."""
        stack, queue = self._state.stack, self._under_way
        while queue and (len(queue) > under_way or queue[0].done()):
            part = self._result_of(queue[0])
            if stack and self._size(stack[-1]) <= 2 * self._size(part):
                queue[0] = self._begin(self._merge, [stack.pop(), part])
            else:
                stack.append(part)
                queue.popleft()

    def _check(self, limit: Limit[Part]) -> None:
        """Counting merges nothing, since that would change the order."""
        parts = self._all_parts()
        rows = self._rows_in(parts)
        if rows > limit.rows:
            rows = self._result_of(self._begin(limit.checked_count, parts))
        self._rows_until_count = max(limit.rows - rows, limit.rows // COUNTS_PER_LIMIT)

    def _all_parts(self) -> list[Part]:
        self._stack_until(0)
        return self._state.stack + self._state.fresh

    def _rows_in(self, parts: Iterable[Part]) -> int:
        return sum(map(self._size, parts))

    def _begin(self, function: Callable[[Sequence[Part]], Result], parts: Sequence[Part]) -> Future[Result]:
        return self._pool.submit(partial(function, parts)) if self._pool else _finished(function(parts))

    def _result_of(self, future: Future[Result]) -> Result:
        if self._pool:
            self._pool.wait_for(future)
        return future.result()


def _finished(result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future
