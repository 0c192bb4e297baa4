"""A raster whose labels group the cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import TerraburnError
from ..parsing import intervals, number_list
from ..rasters.aligned import Source
from ..rasters.band import Cells, buffer_type, either
from ..rasters.categories import read_categories
from ..rasters.valueset import ValueSet
from ..tables.columns import with_nulls

MAX_BINS = 10_000
FEW_EDGES = 32  # Up to here, comparing with each beats a binary search.


class Grouper:
    """Picklable. Its keys are the label, after a flag for NULL if missing cells are kept."""

    def __init__(self, name: str, source: Source, only: Any, bins: Any, keep_missing: bool) -> None:
        self.name, self.source = name, source
        self._edges = None if bins is None else _edges(name, bins)
        self._only: ValueSet | None = None
        if only is not None:
            wanted = intervals(f"GROUP_VALUES of '{name}'", only)
            self._only = source.band.value_set(wanted) if self._edges is None else self._bins_in(wanted, self._edges)
        self.keeps_missing = keep_missing and only is None

    @property
    def key_count(self) -> int:
        return 1 + self.keeps_missing

    def classify(self, cells: Cells) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The key rasters, and the cells that take no part."""
        labels, missing = cells.stored, cells.missing
        if self._edges is not None:
            labels, missing = self._binned(cells, self._edges)
        unwanted = None if self._only is None else ~self._only.contains(labels)
        if self._edges is None:
            labels = self.source.band.real(labels)
        if not self.keeps_missing:
            return [labels], either([missing, unwanted])
        if missing is None:
            return [np.zeros(labels.shape, np.uint8), labels], None
        return [missing.view(np.uint8), np.where(missing, labels.dtype.type(0), labels)], None

    def no_keys(self) -> list[np.ndarray]:
        """Empty key columns of the right types."""
        return self.classify(Cells(np.empty(0, buffer_type(self.source.band.dtype)), None, None))[0]

    def columns(self, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels, and their names where the raster has any."""
        labels = keys[-1] if self._edges is None else self._edges[keys[-1]]
        absent = keys[0].astype(bool) if self.keeps_missing else np.zeros(len(labels), bool)
        categories = (
            [] if self._edges is not None or self.source.band.is_scaled else read_categories(self.source.raster)
        )
        names = None
        if categories:
            lows, highs, texts = zip(*categories)
            place = np.searchsorted(lows, labels, side="right") - 1
            unnamed = absent | (place < 0) | (labels > np.array(highs)[place])
            names = with_nulls(np.array(texts, object)[place], unnamed)
        # Narrow integers would overflow in the first calculation that a user does with them.
        wide = np.float64 if labels.dtype.kind == "f" else np.uint64 if labels.dtype == np.uint64 else np.int64
        return with_nulls(labels.astype(wide), absent), names

    def _binned(self, cells: Cells, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        band = self.source.band
        values = band.values(cells)
        # As the raster would store them, so that a float32 0.7 is not below the edge 0.7.
        stored = np.array([band.stored_number(edge) for edge in edges.tolist()], np.float64)
        with np.errstate(over="ignore"):
            limits = band.real(stored.astype(band.dtype) if band.dtype.kind == "f" else stored)
        limits = (
            limits
            if band.dtype.kind == "f" or band.is_scaled
            else np.append(np.ceil(limits[:-1]), np.floor(limits[-1]))
        )
        limits = limits.astype(values.dtype)
        if len(edges) > FEW_EDGES:
            bins = np.searchsorted(limits[1:-1], values, side="right").astype(np.uint16)
        else:
            bins = np.zeros(values.shape, np.uint8)
            for limit in limits[1:-1]:
                bins += values >= limit
        return bins, either([~((values >= limits[0]) & (values <= limits[-1]))])

    @staticmethod
    def _bins_in(wanted: list[Any], edges: np.ndarray) -> ValueSet:
        bins = np.flatnonzero(ValueSet(wanted, np.dtype(float)).contains(edges[:-1])).tolist()
        return ValueSet(zip(bins, bins), np.dtype(np.uint16))


def _edges(name: str, bins: Any) -> np.ndarray:
    edges = np.array(number_list(f"BINS of '{name}'", bins))
    if not 2 <= len(edges) <= MAX_BINS + 1 or (np.diff(edges) <= 0).any():
        raise TerraburnError(
            f"BINS of '{name}' must be 2 to {MAX_BINS + 1:,} edges in rising order, like {name}=0,30,100, but is "
            f"'{bins}'."
        )
    return edges
