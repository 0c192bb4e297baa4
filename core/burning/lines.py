"""The lines and outlines of features: the nearest place on them for any cell.

`kernels/geometry/lines.py` finds which cells a wide line takes. `kernels/geometry/nearest.py` then gives any cells the
distance to their feature's nearest segment, and the Z there, at a cost that hardly depends on the width. `TileSegments`
puts these two questions for a tile's regions, and all that slopes is built on it:

    What            Its cells                                   What each is asked
    Z along a line  within half the width                       the Z of the nearest place on its chain or network
    bank            outside the shape, within its bank width    the distance from the shape, and the level there
    taper           inside the polygon, near its outline        the distance from the outline

A tile must have been given the nearest segment of each such cell, which the path's margin sees to.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geo.grid import Window
from ..kernels.geometry.lines import SEGMENT_MARGIN, SEGMENT_OWNER, rasterize_lines
from ..kernels.geometry.metric import SampledMetric
from ..kernels.geometry.nearest import NearestPoints, nearest
from ..kernels.runs import END, START, first_cells_among, no_runs, ranges, relabelled, runs_before, union


class Buffers(NamedTuple):
    """How far paths are buffered. An entry for each owner, which is a feature or the outline of its polygons."""

    regions: np.ndarray
    radii: np.ndarray  # Half the width of its lines and points, in metres.
    reaches: np.ndarray  # The metres that their margins cover, which are at least as many.
    is_outline: np.ndarray


@dataclass
class TileSegments:
    """Runs count from the corner of the window that comes with them, and have the region as id.

    Regions can be put in *groups*, by a number for each, and then find the segments of their whole group.
    """

    points: np.ndarray  # They must have Z for any question but `cells_within`.
    pieces: np.ndarray  # From the kernel `segments`.
    metric: SampledMetric
    buffers: Buffers

    def cells_within(self, radii: np.ndarray, window: Window, touched: bool = False) -> np.ndarray:
        """The `union` of the cells that each owner passes through, or comes within its radius of. NaN leaves it out."""
        pieces = self.pieces[~np.isnan(radii)[self.pieces[:, SEGMENT_OWNER]]]
        if not len(pieces):
            return no_runs()
        # The work grows with the margins, so they are cut down to these radii.
        reaches = self.buffers.reaches
        shares = np.divide(radii, reaches, out=np.ones(len(radii)), where=radii < reaches)
        pieces[:, SEGMENT_MARGIN] = np.ceil(pieces[:, SEGMENT_MARGIN] * shares[pieces[:, SEGMENT_OWNER]])
        return by_region(
            rasterize_lines(self.points, pieces, radii, self.metric, touched, window), self.buffers, window
        )

    def search(self, among: np.ndarray, groups: np.ndarray | None = None) -> NearestSearch:
        """On the owners that `among` marks."""
        pieces = self.pieces[among[self.pieces[:, SEGMENT_OWNER]]]
        pieces[:, SEGMENT_OWNER] = grouped(self.buffers.regions, groups)[pieces[:, SEGMENT_OWNER]]
        return NearestSearch(
            self.points, pieces[np.argsort(pieces[:, SEGMENT_OWNER], kind="stable")], self.metric, groups
        )


class NearestSearch(NamedTuple):
    """For the nearest place on some segments. It is made once for a tile, and asked for each portion of its cells."""

    points: np.ndarray
    pieces: np.ndarray  # Owned by their region or group, and sorted by that.
    metric: SampledMetric
    groups: np.ndarray | None

    def nearest(self, runs: np.ndarray, window: Window) -> NearestPoints:
        """For the cells of `single_cells(runs)`."""
        distinct, cells = distinct_cells(runs, self.groups, window)
        found = nearest(self.points, self.pieces, distinct, self.metric, window)
        return NearestPoints(*(column[cells] for column in found))


def distinct_cells(
    runs: np.ndarray, groups: np.ndarray | None, window: Window
) -> tuple[np.ndarray, slice | np.ndarray]:
    """The runs as a `union` with the group as id, and where among its cells those of `single_cells(runs)` are.

    So a cell that several regions of a group have is looked up once. Without groups, the runs must be a `union`.
    """
    if groups is None:
        return runs, slice(None)
    of_groups = relabelled(runs, groups)
    distinct = union(of_groups, window.shape)
    return distinct, cells_among(distinct, runs_before(distinct, of_groups, window.shape), runs)


def cells_among(runs: np.ndarray, holders: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Where in `single_cells(runs)` the cells of some other runs are. `runs[holders[i]]` holds `parts[i]`."""
    return ranges(first_cells_among(runs, holders, parts), parts[:, END] - parts[:, START])


def by_region(runs: np.ndarray, buffers: Buffers, window: Window) -> np.ndarray:
    """From runs that have their owner as id, the same cells with the region. A `union` stays one."""
    if np.array_equal(buffers.regions, np.arange(len(buffers.regions))):
        return runs
    return union(relabelled(runs, buffers.regions), window.shape)


def grouped(regions: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return regions if groups is None else groups[regions]
