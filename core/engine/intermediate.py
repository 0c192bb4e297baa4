"""A raster that the tasks of one pass write, and from which later tasks read any window, such as a tile with a halo.

A *halo* is the cells around a tile that its task must see too. To read them from the input would decode each block
four times or more, and on Dask compute each chunk as often. Here each tile is a file of bare cells.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ..gdal_utils import writing
from ..geo.grid import Window
from ..spill import Spilled, SpillFolder
from .tiling import Tiling


@dataclass(frozen=True)
class IntermediateRaster:
    """Picklable. A task returns what `put` gives, and the run's own thread enters that in `tiles`."""

    tiling: Tiling
    dtype: np.dtype
    folder: SpillFolder
    output_name: str  # Of the output on whose disk it lies, for messages.
    tiles: dict[int, Spilled] = field(default_factory=dict)  # By their indexes.

    def put(self, cells: np.ndarray) -> Spilled:
        """The cells of a whole tile. If they are all the same, as those of the sea are, they need no file."""
        flat = np.ascontiguousarray(cells, self.dtype).ravel()
        if flat[0] == flat[-1] and (flat == flat[0]).all():
            return Spilled(flat[:1].tobytes())
        with writing(self.output_name):
            return self.folder.put(flat.view(np.uint8).data)

    def part_for(self, window: Window) -> IntermediateRaster:
        """All that a task needs to read this window."""
        return replace(self, tiles={index: self.tiles[index] for index in self.tiling.indexes_under(window)})

    def without_tiles(self) -> IntermediateRaster:
        """All that a task needs to `put` one."""
        return replace(self, tiles={})

    def read(self, window: Window, beyond: float) -> np.ndarray:
        """The window may reach out of the grid, where its cells are `beyond`."""
        cells = np.full(window.shape, beyond, self.dtype)
        for index in self.tiling.indexes_under(window):
            tile = self.tiling.window(index)
            part = tile.overlap(window) or tile
            with writing(self.output_name):
                flat = self.folder.mapped(self.tiles[index], self.dtype)
            cells[part.slices_in(window)] = flat.reshape(tile.shape)[part.slices_in(tile)] if len(flat) > 1 else flat
        return cells
