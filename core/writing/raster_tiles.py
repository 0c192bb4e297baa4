"""The finished tiles of an output raster, on their way from the task that made them to the file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..earth.grid import Window


class TileCells(NamedTuple):
    stored: np.ndarray  # In the output's type.
    masked: np.ndarray | None = None  # The cells that the output's mask hides; None if there are none.
    changed: np.ndarray | None = None  # The cells that differ from those of the format's base; None if none does.


class Parcel(NamedTuple):
    """What a task hands to the run's own thread for one tile."""

    window: Window
    cells: TileCells | None  # None if the task has saved them itself.


def write_cells(dataset: gdal.Dataset, top: int, left: int, cells: TileCells) -> None:
    band = dataset.GetRasterBand(1)
    band.WriteArray(cells.stored, left, top)
    if band.GetMaskFlags() == gdal.GMF_PER_DATASET:
        is_valid = np.ones(cells.stored.shape, bool) if cells.masked is None else ~cells.masked
        band.GetMaskBand().WriteArray(is_valid * np.uint8(255), left, top)
