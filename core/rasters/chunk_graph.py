"""The Dask tasks behind the chunks of a pass, cut into steps so that no task is run twice.

Chunks may have tasks in common, as when a mask is made from a DEM, an array is rechunked, or its mean is subtracted.
A *step* computes a chunk, or a result that several tasks use, from the results of other steps.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

Key = Any  # Dask's name for a task. A chunk's is a tuple: the name of its array, and its number along each dimension.
Tasks = dict[Hashable, Any]


class Step(NamedTuple):
    key: Key
    tasks: Tasks  # Those that belong to no other step.
    inputs: list[Key]  # Of other steps, each as often as a task here uses it.


class ChunkGraph:
    """Hands out each step once. Not safe for several threads."""

    def __init__(self, tasks: Mapping[Hashable, Any], chunks: Collection[Key]) -> None:
        """`tasks` are all that the chunks need, and no others."""
        from dask.core import get_dependencies, istask

        self._tasks = tasks
        self._inputs_of = {key: tuple(get_dependencies(tasks, key) - {key}) for key in tasks}
        uses = Counter(key for inputs in self._inputs_of.values() for key in inputs)
        # Data that the graph holds, such as an open file or a persisted chunk, costs nothing to use again.
        self.data = {key for key, inputs in self._inputs_of.items() if not inputs and not istask(tasks[key])}
        self._ends = {key for key, count in uses.items() if count > 1 and key not in self.data}.union(chunks)
        self.uses = Counter({key: uses[key] for key in self._ends})  # How many tasks use the result of each step.
        self._waiting = set(self._ends)

    def take(self, keys: Iterable[Key]) -> list[Step]:
        """The steps for these chunks that have not been taken yet, each after those that it needs."""
        steps = []
        pending: list[Key | Step] = list(keys)[::-1]
        while pending:
            item = pending.pop()
            if isinstance(item, Step):
                steps.append(item)
            elif item in self._waiting:
                self._waiting.remove(item)
                step = self._step(item)
                pending += [step, *step.inputs]
        return steps

    def _step(self, end: Key) -> Step:
        step = Step(end, {}, [])
        pending = [end]
        while pending:
            key = pending.pop()
            step.tasks[key] = self._tasks[key]
            for used in self._inputs_of[key]:
                (step.inputs if used in self._ends else pending).append(used)
        return step


def result_of(key: Key, tasks: Tasks) -> Any:
    """Computed on this thread, whatever Dask's default scheduler is."""
    from dask.local import get_sync

    return get_sync(tasks, key)
