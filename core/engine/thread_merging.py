"""Merging results on the threads of a pool, so that the run's own thread is free to hand out more tiles."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic

from .journal import Folded
from .runner import Fold, Limit, Part, Result

THREADS_PER_MERGE = 4  # A merge needs much more memory than a tile, so few are under way at once.
COUNTS_PER_LIMIT = 8  # Just below a limit, the rows are counted so often while as many more arrive as it allows.


class PooledFolding(Generic[Part]):
    """A `Folding`. Bulks are merged side by side, but are stacked in order, so the threads change no bit."""

    def __init__(
        self,
        parts: Iterator[tuple[int, Part]],
        merge: Callable[[Sequence[Part]], Part],
        limit: Limit[Part] | None,
        start: Folded[Part],
        submit: Callable[[Callable[[], Any]], Future[Any]],
        threads: int,
        wait_for: Callable[[Future[Any]], None],
    ) -> None:
        """`submit` hands a task to the pool. `wait_for` keeps the host informed, and raises if the run is cancelled."""
        self._parts, self._merge, self._submit, self._wait_for = parts, merge, submit, wait_for
        self._fold = Fold(merge, *start.levels)
        self._done = start.done
        self._under_way: deque[Future[None]] = deque()
        self._most_under_way = max(threads // THREADS_PER_MERGE, 1)
        self._limit = limit
        self._rows_until_count = limit.rows - sum(map(len, self._held())) if limit else 0

    def steps(self) -> Iterator[None]:
        for _, part in self._parts:
            if self._fold.is_filled_by(part):
                self._wait_until(self._most_under_way - 1)
            self._done += 1
            if bulk := self._fold.collect(part):
                earlier = self._under_way[-1] if self._under_way else None
                self._under_way.append(self._submit(partial(self._merge_in, bulk, earlier)))
            self._rows_until_count -= len(part)
            yield
            if self._limit and self._rows_until_count < 0:
                self._check(self._limit)
        self._wait_until(0)
        self._result = self._awaited(self._fold.result)  # Among the steps, so that cancelling it loses none of them.

    def state(self) -> Folded[Part]:
        for future in self._under_way:
            future.result()
        return Folded(self._done, [self._fold.merged, self._fold.fresh])

    def result(self) -> Part:
        return self._result

    def _held(self) -> list[Part]:
        return self._fold.merged + self._fold.fresh

    def _check(self, limit: Limit[Part]) -> None:
        """Counting merges nothing, since another order of merging would round the sums differently."""
        self._wait_until(0)
        rows = sum(map(len, self._held()))
        if rows > limit.rows:
            rows = self._awaited(partial(limit.checked_count, self._held()))
        self._rows_until_count = max(limit.rows - rows, limit.rows // COUNTS_PER_LIMIT)

    def _awaited(self, task: Callable[[], Result]) -> Result:
        future: Future[Result] = self._submit(task)
        self._wait_for(future)
        return future.result()

    def _wait_until(self, under_way: int) -> None:
        while len(self._under_way) > under_way:
            self._wait_for(self._under_way[0])
            self._under_way.popleft().result()

    def _merge_in(self, bulk: list[Part], earlier: Future[None] | None) -> None:
        """The pool starts its tasks in order, so the earlier one is sure to end."""
        merged = self._merge(bulk)
        bulk.clear()
        if earlier:
            earlier.result()
        self._fold.stack(merged)
