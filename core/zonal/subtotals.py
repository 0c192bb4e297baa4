"""Rows that hold the cells of other rows: SUBTOTALS, and the classes of BINS that overlap.

The tiles group each cell once. The summaries of the wider rows are then rolled up from those of the narrower ones, and
a scan for medians tallies a cell for every row that holds it. Zones that share cells cannot be rolled up, since a cell
counts once in a subtotal too. So a tile in which any do is rasterized again for each level.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..engine import groups
from ..engine.groups import Groups
from ..geo.grid import Window
from ..kernels.runs import END, START, overlap
from ..tables.columns import ranks, with_nulls
from .rasterize import ZONE_TYPE, CoveredRuns, PlacedZones
from .zones import Zones

_NONE = -1
_ROUNDING = 1e-7  # In cells, of all the shares in a tile.


@dataclass(frozen=True)
class Nesting:
    """How the codes that tiles give in one key column lead to those of the table. Picklable."""

    column: int
    own: np.ndarray  # For each code of the tiles, that of its own row.
    parents: np.ndarray  # For each code of the tiles, that of the next row which holds its cells too, or -1.

    @staticmethod
    def of_thresholds(column: int, count: int) -> Nesting:
        """Each of so many bins lies within the class that begins at the edge before its own."""
        return Nesting(column, np.arange(count), np.arange(count) - 1)

    def rolled_up(self, found: Groups) -> Groups:
        """The rows of the table, sorted by their keys."""
        parts = [self._recoded(found, self.own)]
        rising = found
        while len(rising := self._recoded(rising, self.parents)):
            rising = groups.merge([rising])
            parts.append(rising)
        return groups.merge(parts)

    def holders(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        """For some codes of the tiles, those of their own rows and then of each wider one, or -1."""
        yield self.own[codes]
        codes = self.parents[codes]
        while (codes != _NONE).any():
            yield codes
            codes = np.where(codes == _NONE, _NONE, self.parents[codes])

    def _recoded(self, found: Groups, new_codes: np.ndarray) -> Groups:
        codes = new_codes[found.keys[self.column]]
        if np.array_equal(codes, found.keys[self.column]):
            return found
        is_kept = codes != _NONE
        kept = found if is_kept.all() else groups.rows_of(found, is_kept)
        return Groups(_with_column(kept.keys, self.column, codes[is_kept]), kept.subjects)


def rows_holding(keys: list[np.ndarray], nestings: Sequence[Nesting]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Each way in which groups of a tile count in the table: the places of some groups, and the keys of their rows."""
    if not len(keys[0]):
        return
    if not nestings:
        yield np.arange(len(keys[0])), keys
        return
    nesting, *others = nestings
    for codes in nesting.holders(keys[nesting.column]):
        held = np.flatnonzero(codes != _NONE)
        for places, wider_keys in rows_holding(
            _with_column([one[held] for one in keys], nesting.column, codes[held]), others
        ):
            yield held[places], wider_keys


def _with_column(keys: list[np.ndarray], column: int, codes: np.ndarray) -> list[np.ndarray]:
    return [codes.astype(one.dtype) if place == column else one for place, one in enumerate(keys)]


class Subtotals:
    """The subtotals as further zones, level by level down to the whole. Picklable.

    In a tile, the number of a zone stands for its subtotals too. With the count of all zones added, it does not.
    """

    def __init__(self, zones: Zones, counts_whole_cells: bool) -> None:
        """`counts_whole_cells` if any statistic counts a cell once, however little of it a zone covers."""
        self._adds_shares = zones.cell_rule == "fraction" and not counts_whole_cells
        self._zones_by_level = [np.arange(zones.count, dtype=ZONE_TYPE)]  # For each zone of the layer.
        self._count = zones.count
        fields = [] if zones.are_features else list(zones.columns.values())
        is_first_by_level = [np.arange(zones.count) == 0]
        for field in fields[:-1]:  # The zones are sorted by their fields.
            is_first_by_level.append(is_first_by_level[-1] | (np.diff(ranks(field), prepend=_NONE) != 0))
        for is_first in reversed(is_first_by_level):
            self._zones_by_level.append((self._count + np.cumsum(is_first) - 1).astype(ZONE_TYPE))
            self._count += int(is_first.sum())

    @property
    def nesting(self) -> Nesting:
        parents = np.full(2 * self._count, _NONE)
        for narrower, wider in zip(self._zones_by_level, self._zones_by_level[1:]):
            parents[narrower] = wider
        return Nesting(0, np.tile(np.arange(self._count), 2), parents)

    def added_to(self, zones: Zones) -> Zones:
        """They have no geometries, which would hide the zones on a map."""
        levels, members = np.empty((2, self._count), np.int64)
        for level, own in enumerate(reversed(self._zones_by_level)):
            levels[own], members[own] = level, np.arange(zones.count)
        columns = {
            title: with_nulls(column[members], levels <= (0 if zones.are_features else place))
            for place, (title, column) in enumerate(zones.columns.items())
        }
        geometries = zones.geometries
        if geometries:
            geometries = replace(geometries, wkbs=[*geometries.wkbs, *[None] * (self._count - zones.count)])
        return replace(zones, count=self._count, columns=columns, geometries=geometries, levels=levels)

    def runs(self, placed: PlacedZones, window: Window) -> Iterator[CoveredRuns]:
        """In place of `placed.runs`."""
        portions = list(islice(placed.runs(window), 2))
        if len(portions) < 2 and not any(overlap(covered.runs, window.shape) for covered in portions):
            yield from portions
            return
        if len(portions) == 1 and self._adds_shares and self._only_borders_meet(placed, window, portions[0]):
            yield from portions
            return
        for steps_up, zones in enumerate(self._zones_by_level):
            is_known = steps_up == 0 and len(portions) == 1
            for covered in portions if is_known else placed.joined(zones).runs(window):
                yield covered._replace(keys=[covered.keys[0] + self._count], is_repeat=steps_up > 0)

    def _only_borders_meet(self, placed: PlacedZones, window: Window, covered: CoveredRuns) -> bool:
        """Whether the zones' shares of each cell add up to that of their union."""
        whole = placed.joined(self._zones_by_level[-1]).runs(window)
        return abs(_area(covered) - sum(map(_area, whole))) < _ROUNDING


def _area(covered: CoveredRuns) -> float:
    """In cells."""
    return float(((covered.runs[:, END] - covered.runs[:, START]) * covered.shares).sum())
