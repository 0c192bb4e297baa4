"""Cutting a grid into tiles that fit the inputs' blocks, and finding those with work in them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..earth.grid import Grid, Window
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import whole_number
from .band import Band

MAX_TILE_SIZE = 8192
MAX_TILES = 2**24
USUAL_CELLS = 2**20
MAX_AUTOMATIC_CELLS = 2**22
MAX_AUTOMATIC_BYTES = 2**27  # Of all bands together.

Payload = TypeVar("Payload")


@dataclass(frozen=True)
class Tiling:
    """Tiles are numbered in row-major order; those at the edges are cut short."""

    extent: Window
    height: int
    width: int

    @staticmethod
    def choose(grid: Grid, bands: Sequence[Band], tile_size: int | None) -> Tiling:
        if tile_size is None:
            tiling = Tiling(grid.window, *_best_shape(grid, bands))
        else:
            size = whole_number("TILE_SIZE", tile_size, 1, MAX_TILE_SIZE)
            tiling = Tiling(grid.window, size, size)
        if len(tiling) > MAX_TILES:
            raise TerraburnError(
                f"Tiles of {tiling.width} x {tiling.height} cells would number {len(tiling):,}, and the limit is "
                f"{MAX_TILES:,}. Choose a larger TILE_SIZE."
            )
        return tiling

    @property
    def rows(self) -> int:
        return -(-self.extent.height // self.height)

    @property
    def columns(self) -> int:
        return -(-self.extent.width // self.width)

    def __len__(self) -> int:
        return self.rows * self.columns

    def window(self, index: int) -> Window:
        return self._cells(Window(*divmod(index, self.columns), 1, 1))

    def search(
        self, start: Payload, narrow: Callable[[Window, Payload], Payload | None], feedback: Feedback
    ) -> list[tuple[int, Payload]]:
        """The tiles with work, in order, found by halving the grid.

        `narrow` gives what a window needs of its parent's payload, or None if the whole window can be skipped.
        """
        found, passed = [], 0
        pending = [(Window(0, 0, self.rows, self.columns), start)]
        while pending:
            tiles, inherited = pending.pop()
            payload = narrow(self._cells(tiles), inherited)
            top, left, rows, columns = tiles
            if payload is None or rows * columns == 1:
                found += [] if payload is None else [(top * self.columns + left, payload)]
                passed += rows * columns
                feedback.advance(passed / len(self))
            elif columns == 1 or (rows > 1 and rows * self.height >= columns * self.width):
                halves = Window(top, left, rows // 2, columns), Window(top + rows // 2, left, rows - rows // 2, columns)
                pending += [(half, payload) for half in halves]
            else:
                half = columns // 2
                halves = Window(top, left, rows, half), Window(top, left + half, rows, columns - half)
                pending += [(half, payload) for half in halves]
        return sorted(found, key=lambda tile: tile[0])

    def _cells(self, tiles: Window) -> Window:
        top, left = tiles.top * self.height, tiles.left * self.width
        bottom, right = tiles.bottom * self.height, tiles.right * self.width
        return Window(top, left, min(bottom, self.extent.height) - top, min(right, self.extent.width) - left)


def _best_shape(grid: Grid, bands: Sequence[Band]) -> tuple[int, int]:
    """The shape that decodes the fewest bytes twice, and among equals the nearest to a usual square."""
    cell_bytes = sum(band.dtype.itemsize + 5 for band in bands)
    largest = max(min(MAX_AUTOMATIC_CELLS, MAX_AUTOMATIC_BYTES // cell_bytes), 256)
    usual = min(USUAL_CELLS, largest)

    def sides(axis: int) -> set[int]:
        whole = grid.window.shape[axis]
        # Multiples of 16, as the blocks of a TIFF must be.
        bases = {16, *(math.lcm(16, band.block_shape[axis]) for band in bands)}
        return {min(base << power, -(-whole // 16) * 16) for base in bases for power in range(18)}

    def cost(shape: tuple[int, int]) -> float:
        decoded = sum(
            band.dtype.itemsize * math.prod(map(_times_decoded, shape, band.block_shape, grid.window.shape))
            for band in bands
        )
        unusual = abs(math.log2(shape[0] * shape[1] / usual)) + abs(math.log2(shape[1] / shape[0])) / 8
        return math.log2(decoded) + unusual / 8

    return min(((h, w) for h in sorted(sides(0)) for w in sorted(sides(1)) if h * w <= largest), key=cost)


def _times_decoded(tile: int, block: int, whole: int) -> float:
    """Along one axis, how many tiles the average block lies in."""
    return 1 if tile >= whole else (tile + block - math.gcd(tile, block)) / tile
