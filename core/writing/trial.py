"""Trying out a format on a corner of the grid, so that what it cannot hold is refused before the work."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..earth.grid import Window
from ..feedback import Feedback
from ..guard import close, closed, writing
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
    with writing(stage.name):
        stage.destination.refuse_replacing({file.name: file.read_bytes for file in folder.iterdir()})
    keeps_crs = copy.read_back(feedback.advance).keeps_crs
    shutil.rmtree(folder, ignore_errors=True)  # What a killed run leaves must not look like a result.
    return keeps_crs


def _write_sample(form: RasterFormat, path: Path) -> None:
    """A VRT that is described like a draft of the output. Its values are ones that any DEM could have."""
    window = form.grid.window
    if form.driver not in _DRIVERS_OF_FIXED_SIZES:
        window = Window(0, 0, min(window.height, SIDE), min(window.width, SIDE))
    values = np.array([value for value in range(1, 101) if value != form.band.nodata_tag], form.band.dtype)
    stored = np.resize(values, window.shape)
    cells = f"{path}-cells"
    with closed(form.create("GTiff", cells, window, {"COMPRESS": "DEFLATE"})) as dataset:
        write_cells(dataset, 0, 0, TileCells(stored))
    # A GeoTIFF calls its band grey, which a draft does not, and some formats refuse.
    close(gdal.Translate(str(path), cells, options="-of VRT -colorinterp undefined"))
