"""Interpolating what is costly to compute for every cell, from its values at evenly spaced cells: the knots."""

from __future__ import annotations

import numpy as np


def between_knots(knots: np.ndarray, rows: np.ndarray, columns: np.ndarray, spacing: int) -> np.ndarray:
    """Bilinear values at each of the rows and columns, which count cells from the first knot."""
    return _stretch(_stretch(knots.T, columns, spacing).T, rows, spacing)


def _stretch(knots: np.ndarray, cells: np.ndarray, spacing: int) -> np.ndarray:
    index, beyond = np.divmod(cells, spacing)
    values = np.diff(knots, axis=0)[index]
    values *= (beyond / spacing)[:, None]
    values += knots[index]
    return values
