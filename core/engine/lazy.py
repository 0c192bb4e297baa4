"""Items for a runner that are made only when it asks for them, so that they are never all in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, overload

Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    """`item_at(index)` for each of the indexes."""

    def __init__(self, indexes: Sequence[int], item_at: Callable[[int], Item]) -> None:
        self._indexes, self._item_at = indexes, item_at

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, place: int) -> Item: ...

    @overload
    def __getitem__(self, place: slice) -> list[Item]: ...

    def __getitem__(self, place: int | slice) -> Item | list[Item]:
        if isinstance(place, slice):
            return [self._item_at(index) for index in self._indexes[place]]
        return self._item_at(self._indexes[place])
