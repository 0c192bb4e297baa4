"""How far the cells of a bank lie from the shapes of their region, or of its group.

Of two segments with different widths the further may be the nearer shape. So a group's segments are searched by *kind*:
its outlines are one, and so are its lines of each width. Most groups have a single kind. Where there are several, each
is asked only for the cells that it reaches.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..kernels import keys
from ..kernels.banks import AND_THE_RIM
from ..kernels.lines import SEGMENT_OWNER, swept
from ..kernels.nearest import nearest
from ..kernels.runs import END, ID, ROW, START, ranges, relabelled, runs_before
from ..kernels.summaries import highest_by, lowest_by, occurring
from .tile_segments import TileSegments, cells_among, distinct_cells, grouped


class Gaps(NamedTuple):
    """An entry per cell."""

    metres: np.ndarray  # From its centre to the nearest shape: a line with its width, or an outline. Not negative.
    is_to_outline: np.ndarray


class GapSearch:
    """It is made once for a tile, and asked for each portion of its cells."""

    def __init__(self, segments: TileSegments, groups: np.ndarray | None = None) -> None:
        owners = segments.owners
        self._points, self._ruler, self._groups = segments.points, segments.ruler, groups
        group_of_owner = grouped(owners.regions, groups)
        drawn = np.flatnonzero(occurring(segments.pieces[:, SEGMENT_OWNER], len(owners.radii)))
        codes = keys.pack([group_of_owner[drawn], owners.is_outline[drawn].view(np.uint8), owners.radii[drawn]])
        kinds, examples = keys.number(codes, sort_by=codes)
        # An entry per kind, in the order of the groups:
        self._group_of_kind = group_of_owner[drawn[examples]]
        self._radii, self._is_outline = owners.radii[drawn[examples]], owners.is_outline[drawn[examples]]
        self._reaches = highest_by(kinds, owners.reaches[drawn], len(examples)) * AND_THE_RIM

        kind_of_owner = np.zeros(len(owners.radii), np.int64)
        kind_of_owner[drawn] = kinds
        pieces = segments.pieces.copy()
        pieces[:, SEGMENT_OWNER] = kind_of_owner[pieces[:, SEGMENT_OWNER]]
        self._pieces = pieces[np.argsort(pieces[:, SEGMENT_OWNER], kind="stable")]
        self._kind_counts = np.bincount(self._group_of_kind, minlength=group_of_owner.max() + 1)
        self._first_kinds = np.cumsum(self._kind_counts) - self._kind_counts
        self._reached: dict[Window, tuple[np.ndarray, np.ndarray]] = {}

    def gaps(self, runs: np.ndarray, window: Window) -> Gaps:
        """For the cells of `single_cells(runs)`. It is infinite for some that lie beyond the reach of all shapes."""
        distinct, own_cells = distinct_cells(runs, self._groups, window)
        counts = self._kind_counts[distinct[:, ID]]
        if (counts == 1).all():
            found = self._to_kinds(relabelled(distinct, self._first_kinds), window)
        else:
            parts, holders = self._by_kind(distinct, counts, window)
            cell_count = int((distinct[:, END] - distinct[:, START]).sum())
            found = _least(self._to_kinds(parts, window), cells_among(distinct, holders, parts), cell_count)
        return Gaps(np.maximum(found.metres, 0)[own_cells], found.is_to_outline[own_cells])

    def _to_kinds(self, runs: np.ndarray, window: Window) -> Gaps:
        """For runs that have the kind as id. The metres are negative within a line."""
        lengths = runs[:, END] - runs[:, START]
        metres = nearest(self._points, self._pieces, runs, self._ruler, window).metres
        metres -= self._radii[runs[:, ID]].repeat(lengths)
        return Gaps(metres, self._is_outline[runs[:, ID]].repeat(lengths) & np.isfinite(metres))

    def _by_kind(self, runs: np.ndarray, counts: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The parts of some groups' runs that each kind is to be asked for, sorted by it, and the run of each part.

        `counts` holds the number of kinds for each run.
        """
        reached, first_runs = self._reached_in(window)
        groups = np.unique(runs[counts > 1, ID])
        firsts = first_runs[self._first_kinds[groups]]
        stops = first_runs[self._first_kinds[groups] + self._kind_counts[groups]]
        asked = reached[ranges(firsts, stops - firsts)]
        of_several, holders = _overlaps(asked, self._group_of_kind, runs, window)

        alone = np.flatnonzero(counts == 1)
        parts = np.concatenate([of_several, relabelled(runs[alone], self._first_kinds)])
        order = np.argsort(parts[:, ID], kind="stable")
        return parts[order], np.concatenate([holders, alone])[order]

    def _reached_in(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The `union` of the cells that the kinds reach which share their group, and where each kind begins in it."""
        if window not in self._reached:
            shares_group = self._kind_counts[self._group_of_kind] > 1
            pieces = self._pieces[shares_group[self._pieces[:, SEGMENT_OWNER]]]
            runs = swept(self._points, pieces, self._reaches, self._ruler, False, window, rough=True)
            self._reached[window] = runs, np.searchsorted(runs[:, ID], np.arange(len(self._reaches) + 1))
        return self._reached[window]


def _overlaps(runs: np.ndarray, ids: np.ndarray, others: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The parts of the runs that lie in a run of a `union` whose id is `ids[id]`, and for each that run's index."""
    first_cells = relabelled(runs, ids)
    last_cells = first_cells.copy()
    last_cells[:, START] = last_cells[:, END] - 1
    firsts = np.maximum(runs_before(others, first_cells, window.shape), 0)
    counts = runs_before(others, last_cells, window.shape) + 1 - firsts
    parts, holders = runs.repeat(counts, axis=0), ranges(firsts, counts)
    parts[:, START] = np.maximum(parts[:, START], others[holders, START])
    parts[:, END] = np.minimum(parts[:, END], others[holders, END])
    is_alike = (ids[parts[:, ID]] == others[holders, ID]) & (parts[:, ROW] == others[holders, ROW])
    is_kept = is_alike & (parts[:, START] < parts[:, END])
    return parts[is_kept], holders[is_kept]


def _least(found: Gaps, cells: np.ndarray, count: int) -> Gaps:
    """For each of `count` cells, the least of its entries. A line wins over an outline that is equally near."""
    to_lines, to_outlines = (
        np.fmin(lowest_by(cells[is_such], found.metres[is_such], count), np.inf)
        for is_such in (~found.is_to_outline, found.is_to_outline)
    )
    return Gaps(np.minimum(to_lines, to_outlines), to_outlines < to_lines)
