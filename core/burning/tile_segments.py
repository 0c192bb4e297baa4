"""The segments of a tile's features, which answer all that widths, banks, tapers and levels along lines ask."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Ruler
from ..kernels.lines import SEGMENT_MARGIN, SEGMENT_OWNER, swept
from ..kernels.nearest import nearest
from ..kernels.places import Places
from ..kernels.runs import END, START, first_cells_among, no_runs, ranges, relabelled, runs_before, union


class Owners(NamedTuple):
    """An entry for each owner of paths, which is a feature or the outline of a feature's polygons."""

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
    pieces: np.ndarray  # From `lines.segments`.
    ruler: Ruler
    owners: Owners

    def cells_within(self, radii: np.ndarray, window: Window, touched: bool = False) -> np.ndarray:
        """The `union` of the cells that each owner passes through, or comes within its radius of. NaN leaves it out."""
        pieces = self.pieces[~np.isnan(radii)[self.pieces[:, SEGMENT_OWNER]]]
        if not len(pieces):
            return no_runs()
        # The work grows with the margins, so they are cut down to these radii.
        reaches = self.owners.reaches
        shares = np.divide(radii, reaches, out=np.ones(len(radii)), where=radii < reaches)
        pieces[:, SEGMENT_MARGIN] = np.ceil(pieces[:, SEGMENT_MARGIN] * shares[pieces[:, SEGMENT_OWNER]])
        return by_region(swept(self.points, pieces, radii, self.ruler, touched, window), self.owners, window)

    def search(self, among: np.ndarray, groups: np.ndarray | None = None) -> Search:
        """On the owners that `among` marks."""
        pieces = self.pieces[among[self.pieces[:, SEGMENT_OWNER]]]
        pieces[:, SEGMENT_OWNER] = grouped(self.owners.regions, groups)[pieces[:, SEGMENT_OWNER]]
        return Search(self.points, pieces[np.argsort(pieces[:, SEGMENT_OWNER], kind="stable")], self.ruler, groups)


class Search(NamedTuple):
    """For the nearest place on some segments. It is made once for a tile, and asked for each portion of its cells."""

    points: np.ndarray
    pieces: np.ndarray  # Owned by their region or group, and sorted by that.
    ruler: Ruler
    groups: np.ndarray | None

    def nearest(self, runs: np.ndarray, window: Window) -> Places:
        """For the cells of `single_cells(runs)`."""
        distinct, cells = distinct_cells(runs, self.groups, window)
        found = nearest(self.points, self.pieces, distinct, self.ruler, window)
        return Places(*(column[cells] for column in found))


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


def by_region(runs: np.ndarray, owners: Owners, window: Window) -> np.ndarray:
    """From runs that have their owner as id, the same cells with the region. A `union` stays one."""
    if np.array_equal(owners.regions, np.arange(len(owners.regions))):
        return runs
    return union(relabelled(runs, owners.regions), window.shape)


def grouped(regions: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return regions if groups is None else groups[regions]
