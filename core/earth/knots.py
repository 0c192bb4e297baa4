"""Interpolating what is costly to compute for every cell, from its values at evenly spaced cells: the knots."""

from __future__ import annotations

import numpy as np


def between_knots(knots: np.ndarray, rows: np.ndarray, columns: np.ndarray, spacing: int) -> np.ndarray:
    """Bilinear values at each of the rows and columns, which count cells from the first knot."""
    at_columns = _stretch(knots.T, columns, spacing).T
    return _stretch(at_columns, rows, spacing)


def _stretch(knots: np.ndarray, cells: np.ndarray, spacing: int) -> np.ndarray:
    """Linear values at the cells, along the first axis. It works in place, since the result may be a whole tile."""
    index, beyond = np.divmod(cells, spacing)
    values = np.diff(knots, axis=0)[index]
    values *= (beyond / spacing)[:, None]
    values += knots[index]
    return values
