"""Items for a runner that are made only when it asks for them, so that they are never all in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, overload

from ..rasters.source import RasterSource
from ..rasters.tiling import Tiling

Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    """`item_at(index)` for each of the indexes."""

    def __init__(self, indexes: Sequence[int], item_at: Callable[[int], Item]) -> None:
        self._indexes, self.item_at = indexes, item_at

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, place: int) -> Item: ...

    @overload
    def __getitem__(self, place: slice) -> list[Item]: ...

    def __getitem__(self, place: int | slice) -> Item | list[Item]:
        if isinstance(place, slice):
            return [self.item_at(index) for index in self._indexes[place]]
        return self.item_at(self._indexes[place])


class LazyTiles(Lazy[Item]):
    """An item for each of some tiles. It tells a runner where they lie, without making any."""

    def __init__(
        self,
        tiling: Tiling,
        indexes: Sequence[int],
        item_at: Callable[[int], Item],
        reading: Sequence[RasterSource] | None = None,
    ) -> None:
        """`reading` are the rasters that the pass reads, if not all of the job's."""
        super().__init__(indexes, item_at)
        self.tiling, self.indexes, self.reading = tiling, indexes, reading
