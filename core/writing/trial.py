"""Trying out a format on a corner of the grid, so that what it cannot hold is refused before the work."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np

from ..earth.grid import Window
from ..feedback import Feedback
from ..guard import closed, writing
from .copying import Copy
from .raster_format import RasterFormat
from .raster_tiles import TileCells, write_cells
from .staging import Stage

SIDE = 256
_DRIVERS_OF_FIXED_SIZES = ("SRTMHGT", "DTED", "USGSDEM")  # They take no corner, but their grids are small.


def try_format(form: RasterFormat, stage: Stage, feedback: Feedback) -> bool:
    """Raise what writing the output would. Returns whether the format has kept the CRS."""
    feedback.phase(f"Trying the {form.driver} format", 0.01)
    sample = stage.scratch / "sample"
    folder = stage.scratch / "trial"
    with writing(stage.name):
        folder.mkdir()
        _write_sample(form, sample)
    # Some formats take their place from the name of the file.
    copy = Copy.of(form, sample, folder / stage.path.name, stage, threads=1)
    copy.write(feedback.advance)
    keeps_crs = copy.read_back(feedback.advance).keeps_crs
    shutil.rmtree(folder, ignore_errors=True)  # What a killed run leaves must not look like a result.
    return keeps_crs


def _write_sample(form: RasterFormat, path: Path) -> None:
    """A GeoTIFF that is described like the output. Its few values are ones that any DEM could have."""
    window = form.grid.window
    if form.driver not in _DRIVERS_OF_FIXED_SIZES:
        window = Window(0, 0, min(window.height, SIDE), min(window.width, SIDE))
    first, other, *_ = (value for value in (1, 2, 3) if value != form.band.nodata_tag)
    stored = np.full(window.shape, other, form.band.dtype)
    stored[0, 0] = first
    with closed(form.create("GTiff", str(path), window, {"COMPRESS": "DEFLATE"})) as dataset:
        write_cells(dataset, 0, 0, TileCells(stored))
