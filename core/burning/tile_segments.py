"""The segments of a tile's features, which answer all that widths, banks, tapers and levels along lines ask."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Ruler
from ..kernels import keys
from ..kernels.lines import SEGMENT_MARGIN, SEGMENT_OWNER, swept
from ..kernels.nearest import nearest
from ..kernels.places import Places
from ..kernels.runs import END, ID, START, counting_up, no_runs, relabelled, union
from ..kernels.summaries import occurring


class Owners(NamedTuple):
    """An entry for each owner of paths, which is a feature or the outline of a feature's polygons."""

    regions: np.ndarray
    radii: np.ndarray  # Half the width of its lines and points, in metres.
    reaches: np.ndarray  # The metres that their margins cover, which are at least as many.
    is_outline: np.ndarray


class Gaps(NamedTuple):
    """An entry per cell."""

    metres: np.ndarray  # From its centre to the nearest shape: a line with its width, or an outline. Not negative.
    is_to_outline: np.ndarray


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

    def nearest(self, runs: np.ndarray, window: Window, among: np.ndarray, groups: np.ndarray | None = None) -> Places:
        """For the cells of `single_cells(runs)`, the nearest place on the owners that `among` marks."""
        pieces = self.pieces[among[self.pieces[:, SEGMENT_OWNER]]]
        pieces[:, SEGMENT_OWNER] = _grouped(self.owners.regions, groups)[pieces[:, SEGMENT_OWNER]]
        pieces = pieces[np.argsort(pieces[:, SEGMENT_OWNER], kind="stable")]
        of_groups = runs if groups is None else relabelled(runs, groups)
        if (np.diff(of_groups[:, ID]) >= 0).all():
            return nearest(self.points, pieces, of_groups, self.ruler, window)
        order = np.argsort(of_groups[:, ID], kind="stable")
        found = nearest(self.points, pieces, of_groups[order], self.ruler, window)
        original_order = _cells_of(runs[order], np.argsort(order))
        return Places(*(column[original_order] for column in found))

    def gaps(self, runs: np.ndarray, window: Window, groups: np.ndarray | None = None) -> Gaps:
        """For the cells of `single_cells(runs)`, how far they lie from the shapes of their region or group.

        Of two segments with different widths the further may be the nearer shape. So there is a round of searches for
        each width that a group has. Most have one.
        """
        owners = self.owners
        lengths = runs[:, END] - runs[:, START]
        found = Gaps(np.full(lengths.sum(), np.inf), np.zeros(lengths.sum(), bool))
        group_of_owner = _grouped(owners.regions, groups)
        group_of_run = _grouped(runs[:, ID], groups)
        has_segments = occurring(self.pieces[:, SEGMENT_OWNER], len(owners.radii))
        is_asked = has_segments & np.isin(group_of_owner, group_of_run)
        rounds = np.full(len(is_asked), -1)
        rounds[is_asked] = _ranks_within(group_of_owner[is_asked], owners.is_outline[is_asked], owners.radii[is_asked])

        for number in range(rounds.max(initial=-1) + 1):
            is_in_round = rounds == number
            owner_of_group = np.full(group_of_owner.max() + 1, -1)
            owner_of_group[group_of_owner[is_in_round]] = np.flatnonzero(is_in_round)
            some = np.flatnonzero(owner_of_group[group_of_run] >= 0)
            cells = _cells_of(runs, some)
            owner_of_cell = owner_of_group[group_of_run[some]].repeat(lengths[some])
            metres = self.nearest(runs[some], window, is_in_round, groups).metres - owners.radii[owner_of_cell]
            is_nearer = metres < found.metres[cells]
            found.metres[cells[is_nearer]] = metres[is_nearer]
            found.is_to_outline[cells[is_nearer]] = owners.is_outline[owner_of_cell[is_nearer]]
        return found._replace(metres=np.maximum(found.metres, 0))


def by_region(runs: np.ndarray, owners: Owners, window: Window) -> np.ndarray:
    """From runs that have their owner as id, the same cells with the region. A `union` stays one."""
    if np.array_equal(owners.regions, np.arange(len(owners.regions))):
        return runs
    return union(relabelled(runs, owners.regions), window.shape)


def _grouped(regions: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return regions if groups is None else groups[regions]


def _cells_of(runs: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Where in `single_cells(runs)` the cells of the runs at the indexes `some` are, in their order."""
    lengths = runs[:, END] - runs[:, START]
    first_cells = np.cumsum(lengths) - lengths
    return first_cells[some].repeat(lengths[some]) + counting_up(lengths[some])


def _ranks_within(groups: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """For each row of the columns, how many distinct ones come before it in its group."""
    codes = keys.pack([groups, *(column.astype(np.float64) for column in columns)])
    _, firsts, ranks = np.unique(codes, return_index=True, return_inverse=True)
    return ranks - np.searchsorted(groups[firsts], groups)
