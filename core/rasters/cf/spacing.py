"""The even spacing that the coordinates of cell centres stand for, freed of their rounding."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

USUAL_LEEWAY = 0.02  # In cells: how far from its place a centre may lie. The latitudes of a Gaussian grid need that.
MOST_LEEWAY = 0.25  # The same for float32, which has too few digits for small cells far from the origin.
MOST_PRINTING_ERROR = 0.1  # The same for centres that were rounded to two decimals or more.
_DIGITS = range(1, 13)


class Spacing(NamedTuple):
    """The cells along one axis."""

    edge: float  # Where the first cell begins.
    step: float

    def centres(self, count: int) -> np.ndarray:
        return self.edge + (np.arange(count) + 0.5) * self.step


def spacing_of(centres: np.ndarray, declared: Spacing | None) -> Spacing | None:
    """The simplest spacing that gives two or more rising centres back; None if they are uneven.

    `declared` is what the metadata says. Slicing leaves that as it was, so it counts only as far as it fits.
    """
    exact = centres.astype(np.float64)
    if not (np.isfinite(exact).all() and (np.diff(exact) > 0).all()):
        return None
    from_middle = np.arange(len(exact)) - (len(exact) - 1) / 2
    middle = float(exact.mean())
    step = float(((exact - middle) * from_middle).sum() / (from_middle**2).sum())
    fitted = Spacing(middle - step * len(exact) / 2, step)

    def misfit(spacing: Spacing) -> float:
        return float(np.abs(spacing.centres(len(exact)) - exact).max())

    largest = np.abs(exact).max()
    float32_error = float(np.spacing(np.float32(largest))) if (exact.astype(np.float32) == exact).all() else 0.0
    printed_alike = (digits for digits in _DIGITS[1:] if np.abs(exact.round(digits) - exact).max() <= float32_error)
    printing_error = min(10.0 ** -next(printed_alike, math.inf), MOST_PRINTING_ERROR * step)
    if misfit(fitted) > max(USUAL_LEEWAY * step, min(2 * float32_error, MOST_LEEWAY * step), printing_error):
        return None
    own_error = float32_error / 2 if centres.dtype.itemsize <= 4 and centres.dtype.kind == "f" else 0.0
    noise = max(2 * misfit(fitted), own_error, 4 * float(np.spacing(largest)))
    candidates = _simple_spacings(middle, step, len(exact), noise, declared)
    return next((spacing for spacing in candidates if misfit(spacing) <= noise), fitted)


def _simple_spacings(
    middle: float, step: float, count: int, noise: float, declared: Spacing | None
) -> Iterator[Spacing]:
    """Spacings near a fitted one that a person would have chosen, the likeliest first."""
    if declared:
        size = abs(declared.step)
        cells_cut_off = round((middle - size * count / 2 - declared.edge) / size)
        yield Spacing(declared.edge + cells_cut_off * size, size)
    # A step is a short decimal, like 0.25, or one over a short decimal, like 1/3600.
    sizes = (size for digits in _DIGITS for size in (_rounded(step, digits), 1 / _rounded(1 / step, digits)))
    for size in sizes:
        if abs(size - step) * (count - 1) / 2 <= noise:
            edge = middle - size * count / 2
            yield Spacing(round(2 * edge / size) * size / 2, size)  # An edge or a centre lies on 0.
            yield from (Spacing(round(edge, decimals), size) for decimals in (0, *_DIGITS))


def _rounded(value: float, digits: int) -> float:
    """To so many significant digits."""
    return round(value, digits - 1 - math.floor(math.log10(value)))
