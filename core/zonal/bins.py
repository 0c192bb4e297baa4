"""Classes for a continuous grouper. A bin includes its lower edge, which is its label, and the last includes both."""

from __future__ import annotations

import numpy as np

from ..errors import TerraburnError
from ..parsing import Interval, edges
from ..rasters.band import Band, Cells, either
from ..rasters.valueset import ValueSet

MAX_BINS = 10_000
FEW_EDGES = 32  # Up to here, comparing with each beats a binary search.


class Bins:
    """Picklable. Bins are numbered from 0."""

    def __init__(self, title: str, given: object, band: Band) -> None:
        self.edges = np.array(edges(f"BINS of '{title}'", given))
        is_rising = (self.edges[1:] > self.edges[:-1]).all()
        if not is_rising or not 2 <= len(self.edges) <= MAX_BINS + 1:
            raise TerraburnError(
                f"BINS of '{title}' must be 2 to {MAX_BINS + 1:,} edges in rising order, like {title}=0,30,100, but is "
                f"'{given}'."
            )
        self._band = band
        self._limits = _as_the_band_holds(self.edges, band)

    def of(self, cells: Cells) -> tuple[np.ndarray, np.ndarray | None]:
        """Each cell's bin, and the cells that are missing or in no bin."""
        values = self._band.values(cells)
        limits = self._limits.astype(values.dtype)
        inner_limits = limits[1:-1]
        if len(limits) > FEW_EDGES:
            bins = np.searchsorted(inner_limits, values, side="right").astype(np.uint16)
        else:
            bins = np.zeros(values.shape, np.uint8)
            for limit in inner_limits:
                bins += values >= limit
        is_in_a_bin = (values >= limits[0]) & (values <= limits[-1])
        return bins, either([~is_in_a_bin])

    def labelled(self, labels: list[Interval]) -> ValueSet:
        """The bins whose labels lie in these intervals."""
        is_wanted = ValueSet(labels, np.dtype(float)).contains(self.edges[:-1])
        bins = np.flatnonzero(is_wanted).tolist()
        return ValueSet([(number, number) for number in bins], np.dtype(np.uint16))


def _as_the_band_holds(edges: np.ndarray, band: Band) -> np.ndarray:
    """The edges in real units, rounded as the band's cells are, so that a float32 0.7 is not below the edge 0.7."""
    stored = np.array([band.stored_number(edge) for edge in edges.tolist()], np.float64)
    if band.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return band.real(stored.astype(band.dtype))
    if band.is_scaled:
        return band.real(stored)
    # Each becomes the nearest whole number that it admits.
    return np.append(np.ceil(stored[:-1]), np.floor(stored[-1]))
