"""The rasters whose labels, or bins of values, group the cells."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..parameters import Options
from ..parsing import Interval, edges, intervals
from ..rasters.align import AlignedRaster
from ..rasters.band import Band, Cells, buffer_type
from ..rasters.nodata import ValueSet, either
from ..tables.columns import with_nulls
from .names import THRESHOLDS, bins_by_grouper, by_grouper

_MAX_BINS = 10_000
_MAX_THRESHOLDS = 100
_FEW_EDGES = 32  # Up to here, comparing with each is 7 times as fast as `np.searchsorted`, or more.


def plan_groupers(rasters: Sequence[AlignedRaster], titles: Sequence[str], options: Options) -> tuple[Grouper, ...]:
    """`titles` are those of the rasters, and then that of GROUP_LAYER if there is one."""
    keep_missing = options.keep_missing
    has_shares = options.shares
    filters = by_grouper("GROUP_VALUES", options.group_values, titles)
    bins = bins_by_grouper(options.bins, titles[: len(rasters)])
    return tuple(
        Grouper(title, raster, filters.get(place), bins.get(place), keep_missing, has_shares)
        for place, (title, raster) in enumerate(zip(titles, rasters))
    )


class Classified(NamedTuple):
    """A window of a grouper."""

    keys: list[np.ndarray]  # The label, after a flag for NULL if missing cells are kept.
    # The cells that take no part, or None if there are no such cells:
    unlabelled: np.ndarray | None  # They are missing, or in no bin.
    unwanted: np.ndarray | None  # GROUP_VALUES leaves them out.
    outside_totals: np.ndarray | None  # Those of both kinds that are missing, and so in no total that SHARES divides.


class Labels(NamedTuple):
    """A grouper in the result, with an entry per group."""

    title: str
    values: np.ndarray
    names: np.ndarray | None  # None if the raster does not name its classes.


class Grouper:
    """A raster whose labels group the cells. Picklable."""

    def __init__(
        self, title: str, raster: AlignedRaster, only: object, bins: object, keep_missing: bool, has_shares: bool
    ) -> None:
        """`only` and `bins` are this grouper's entries in GROUP_VALUES and BINS, or None."""
        self.title = title
        self.raster = raster
        self.keeps_missing = keep_missing and only is None
        # Whether its missing cells count, if only in the totals of SHARES, so that GROUP_VALUES changes no share.
        self.counts_missing = self.keeps_missing or (keep_missing and has_shares)
        self._bins = None if bins is None else _Bins(title, bins, raster.band)
        self._only: ValueSet | None = None
        if only is not None:
            wanted = intervals(f"GROUP_VALUES of '{title}'", only)
            if self._bins and self._bins.overlap:  # Each of them holds the cells of the next, so none can be left out.
                self._bins = self._bins.only(title, wanted)
            self._only = self._bins.labelled(wanted) if self._bins else raster.band.value_set(wanted)
        if not self._bins:
            with closing(raster.source) as source:
                source.categories()  # Names that cannot be read are refused before the work.

    @property
    def loses_missing(self) -> bool:
        """Whether its missing cells are left out, and KEEP_MISSING would keep them."""
        return not self.keeps_missing and self._only is None

    @property
    def excludes(self) -> bool:
        """Whether it may leave out cells that are not missing."""
        return self._only is not None or (self._bins is not None and not self.keeps_missing)

    @property
    def key_count(self) -> int:
        return 2 if self.keeps_missing else 1

    @property
    def threshold_count(self) -> int:
        """How many classes it has that overlap, each with the cells of its own bin and of all higher ones."""
        return len(self._bins.edges) - 1 if self._bins and self._bins.overlap else 0

    def classify(self, cells: Cells) -> Classified:
        if self._bins:
            codes, missing = self._bins.of(cells)
            labels = codes
        else:
            codes, missing = cells.stored, cells.missing
            labels = self.raster.band.real(codes)
        outside_totals = None if self.counts_missing else cells.missing
        if self._only is not None:  # A missing cell has none of the wanted labels either.
            return Classified([labels], None, either([missing, ~self._only.contains(codes)]), outside_totals)
        if not self.keeps_missing:
            return Classified([labels], missing, None, outside_totals)
        if missing is None:
            return Classified([np.zeros(labels.shape, np.uint8), labels], None, None, None)
        # Missing cells may hold different values, and must all fall into one group.
        return Classified([missing.view(np.uint8), np.where(missing, labels.dtype.type(0), labels)], None, None, None)

    def keys_of_missing(self, count: int) -> list[np.ndarray]:
        """The key columns for so many missing cells. With 0 they are empty ones of the right types."""
        cells = Cells(np.zeros(count, buffer_type(self.raster.band.dtype)), np.ones(count, bool), None)
        return self.classify(cells).keys

    def labels(self, keys: list[np.ndarray]) -> Labels:
        """From this grouper's key columns of the groups."""
        values = self._bins.edges[keys[-1]] if self._bins else keys[-1]
        is_null = keys[0].astype(bool) if self.keeps_missing else np.zeros(len(values), bool)
        return Labels(self.title, with_nulls(_widened(values), is_null), self._names(values, is_null))

    def _names(self, values: np.ndarray, is_null: np.ndarray) -> np.ndarray | None:
        if self._bins or self.raster.band.is_scaled:  # Names belong to the stored values.
            return None
        categories = self.raster.source.categories()
        if not categories:
            return None
        lows, highs, names = zip(*categories)
        place = np.searchsorted(lows, values, side="right") - 1
        is_unnamed = is_null | (place < 0) | (values > np.array(highs)[place])
        return with_nulls(np.array(names, object)[place], is_unnamed)


def _widened(labels: np.ndarray) -> np.ndarray:
    """Narrow integers would overflow in the first calculation that a user does with them."""
    if labels.dtype == np.uint64:
        return labels
    return labels.astype(np.float64 if labels.dtype.kind == "f" else np.int64)


class _Bins:
    """Classes for a continuous grouper, numbered from 0. Picklable.

    A bin includes its lower edge, which is its label, and the last includes both.
    """

    def __init__(self, title: str, given: object, band: Band) -> None:
        """Edges that follow `THRESHOLDS` are those of classes that overlap. The last bin then has no end."""
        self.overlap = isinstance(given, str) and given.strip().startswith(THRESHOLDS)
        numbers = edges(f"BINS of '{title}'", str(given).strip().removeprefix(THRESHOLDS) if self.overlap else given)
        self.edges = np.array([*numbers, np.inf] if self.overlap else numbers)
        is_rising = (self.edges[1:] > self.edges[:-1]).all()
        if self.overlap and not (is_rising and 1 <= len(numbers) <= _MAX_THRESHOLDS):
            raise TerraburnError(
                f"BINS of '{title}' must be 1 to {_MAX_THRESHOLDS} thresholds in rising order, like {title}>=10,30,50, "
                f"but is '{given}'."
            )
        if not is_rising or not 2 <= len(self.edges) <= _MAX_BINS + 1:
            raise TerraburnError(
                f"BINS of '{title}' must be 2 to {_MAX_BINS + 1:,} edges in rising order, like {title}=0,30,100, but "
                f"is '{given}'."
            )
        self._band = band
        self._limits = _as_the_band_holds(self.edges, band)

    def of(self, cells: Cells) -> tuple[np.ndarray, np.ndarray | None]:
        """Each cell's bin, and the cells that are missing or in no bin."""
        values = self._band.values(cells)
        limits = self._limits.astype(values.dtype)
        inner_limits = limits[1:-1]
        if len(limits) > _FEW_EDGES:
            bins = np.searchsorted(inner_limits, values, side="right").astype(np.uint16)
        else:
            bins = np.zeros(values.shape, np.uint8)
            for limit in inner_limits:
                bins += values >= limit
        is_in_a_bin = (values >= limits[0]) & (values <= limits[-1])
        return bins, either([~is_in_a_bin])

    def only(self, title: str, labels: list[Interval]) -> _Bins:
        """The overlapping classes whose labels lie in these intervals."""
        thresholds = self.edges[:-1][ValueSet(labels, np.dtype(float)).contains(self.edges[:-1])]
        if not len(thresholds):
            raise TerraburnError(f"GROUP_VALUES of '{title}' keeps none of its BINS. Name some of their thresholds.")
        return _Bins(title, THRESHOLDS + ",".join(map(repr, thresholds.tolist())), self._band)

    def labelled(self, labels: list[Interval]) -> ValueSet:
        """The bins whose labels lie in these intervals."""
        is_wanted = ValueSet(labels, np.dtype(float)).contains(self.edges[:-1])
        bins = np.flatnonzero(is_wanted).tolist()
        return ValueSet([(number, number) for number in bins], np.dtype(np.uint16))


def _as_the_band_holds(edges: np.ndarray, band: Band) -> np.ndarray:
    """The edges in real units, rounded as the band's cells are, so that a float32 0.7 is not below the edge 0.7."""
    held = band.as_held(edges)
    if band.dtype.kind == "f" or band.is_scaled:
        return held
    # Each becomes the nearest whole number that it admits.
    return np.append(np.ceil(held[:-1]), np.floor(held[-1]))
