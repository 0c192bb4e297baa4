"""What a runner tells a checkpoint, and learns from it.

A job is a fixed series of *passes* over tiles, and each pass takes its tiles in a fixed order. So how far a run has
come is a pass and a number of tiles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from ..shelf import Shelf
from ..storable import storable

Result = TypeVar("Result")


@storable
@dataclass
class Folded(Generic[Result]):
    """A reduction in mid-course. Going on from here merges just as a run that was never stopped."""

    done: int  # How many items have gone into the parts.
    levels: list[list[Result]]  # The parts that wait to be merged, arranged as the runner needs them.
    batch_size: int = 1


class Folding(Protocol[Result]):
    """A reduction under way."""

    def steps(self) -> Iterator[None]:
        """Does the work. Its `state` may be taken between two steps, and after a step has been cancelled."""

    def state(self) -> Folded[Result]: ...

    def result(self) -> Result:
        """After the last step."""


class Journal:
    """This one keeps nothing, as for a run without a checkpoint."""

    def shelf(self, is_local: bool) -> Shelf | None:
        """Where bytes outlast the run, if they are part of a task's result."""
        return None

    def depend_on(self, value: object) -> None:
        """The passes that follow count as the same as an earlier run's only if this value was the same."""

    def results(self, count: int, results_after: Callable[[int], Iterator[Result]]) -> Iterator[Result]:
        """The `count` results of the next pass. The function gives those that follow a number of known ones."""
        return results_after(0)

    def reduced(self, count: int, folding_from: Callable[[Folded[Result] | None], Folding[Result]]) -> Result:
        """The result of the next pass, which reduces `count` items."""
        folding = folding_from(None)
        for _ in folding.steps():
            pass
        return folding.result()
