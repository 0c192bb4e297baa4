"""The cells of a tile whose level depends on their distance from a shape: banks outside it, and tapers inside."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..kernels.banks import AND_THE_RIM
from ..kernels.runs import ID, holds, move, single_cells, without
from .tile_gaps import Gaps, GapSearch
from .tile_segments import Search, TileSegments

_SAME_METRES = 1e-9


class Slopes(NamedTuple):
    """An entry per region. Lengths are in metres, and 0 where there is no bank or no taper."""

    bank_widths: np.ndarray
    rises: np.ndarray  # As `bank_level` takes them.
    tapers: np.ndarray


@dataclass
class TileSlopes:
    """Runs have the region as id. Those that are given or returned without a window count from the corner of `seen`."""

    seen: Window
    segments: TileSegments
    sizes: Slopes
    chains: np.ndarray | None  # For each region, if lines are joined.
    # If polygons take all cells that they touch: a `union` of those whose centre they hold, where a taper is asked for.
    centres: np.ndarray | None
    rim: float  # As `bank_step` takes it.

    def bank_runs(self, shape_runs: np.ndarray) -> np.ndarray:
        """The cells around the regions' own, which are a `union`, that their banks may reach."""
        owners = self.segments.owners
        widths = self.sizes.bank_widths[owners.regions]
        radii = np.where(widths > 0, (owners.radii + widths) * AND_THE_RIM, np.nan)
        return without(self.segments.cells_within(radii, self.seen), shape_runs)

    def taper_runs(self, polygon_runs: np.ndarray) -> np.ndarray:
        """Those cells of a `union` that may be too near to an outline to get their whole depth."""
        owners = self.segments.owners
        tapers = self.sizes.tapers[owners.regions]
        near_runs = self.segments.cells_within(np.where(owners.is_outline & (tapers > 0), tapers, np.nan), self.seen)
        return without(polygon_runs, without(polygon_runs, near_runs))

    def depth_shares(self, runs: np.ndarray, window: Window) -> np.ndarray:
        """For the cells of `single_cells(runs)`, which are among the `taper_runs`, the share of the depth they get."""
        cells = single_cells(runs)
        metres = self._to_outlines.nearest(runs, window).metres
        shares = np.minimum(metres / self.sizes.tapers[cells[:, ID]], 1.0)
        if self.centres is None:
            return shares
        move(cells, window.top - self.seen.top, window.left - self.seen.left)
        return np.where(holds(self.centres, cells, self.seen.shape), shares, 0.0)

    def gaps(self, runs: np.ndarray, window: Window) -> Gaps:
        """For the cells of `single_cells(runs)`, which are among the `bank_runs`, their distance from the shape.

        The lines of a chain have one bank between them, as one line would. So for a cell that is nearer to another of
        them, the distance is infinite.
        """
        own = self._to_shapes.gaps(runs, window)
        if self.chains is None:
            return own
        is_anothers = self._to_chains.gaps(runs, window).metres < own.metres - _SAME_METRES
        return own._replace(metres=np.where(is_anothers, np.inf, own.metres))

    @cached_property
    def _to_outlines(self) -> Search:
        return self.segments.search(self.segments.owners.is_outline)

    @cached_property
    def _to_shapes(self) -> GapSearch:
        return GapSearch(self.segments)

    @cached_property
    def _to_chains(self) -> GapSearch:
        return GapSearch(self.segments, self.chains)
