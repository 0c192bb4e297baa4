"""The README's picture, which the demo draws too: the way from raw terrain to catchments."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from osgeo import ogr
from scipy import ndimage

from ...core import flatten_lakes, remove_depressions, route_flow
from .drawing import cells_of, hillshade, save
from .zonal_map import EXTENT

RAW, LAKES = "valley/dem.tif", "valley/lakes.gpkg"
FLATTENED, DRAINED, CHANGE, STREAMS, BASINS = "flat.vrt", "drained.tif", "change.tif", "reaches.gpkg", "basins.tif"
THRESHOLD = 0.08  # In km².
LEAST_METRES = 0.3  # Of the ponds and the cuts that are shown.
WATER, CUT, STREAM = "#5aa5de", "#d62718", "#0b3fa0"
COLOURS = ("#9fd49a", "#f0cf85", "#e5a3c5", "#a9c4ee", "#f2ab8c", "#c9b6e4", "#e4e88e")


def draw(folder: Path) -> None:
    """The current folder must hold the sample data."""
    flatten_lakes(RAW, LAKES, FLATTENED)
    remove_depressions(FLATTENED, DRAINED, change=CHANGE)
    route_flow(DRAINED, threshold=THRESHOLD, streams=STREAMS, basins=BASINS)
    draw_results(folder / "overview.png")


def draw_results(picture: Path) -> None:
    """From the files that `draw` makes in the current folder."""
    figure = Figure((12, 3.05), layout="constrained")
    raw, drained, routed = figure.subplots(1, 3)
    ponds = cells_of(remove_depressions(RAW, "filled.tif", method="fill", fill_voids=True).output) - cells_of(RAW)
    _draw_terrain(raw, RAW, "Raw terrain: water ponds behind the roads")
    _draw_cells(raw, ~(ponds < LEAST_METRES), WATER)
    _draw_terrain(drained, DRAINED, "Conditioned: a level lake, and cuts in red")
    _draw_cells(drained, ndimage.binary_dilation(cells_of(CHANGE) < -LEAST_METRES, iterations=2), CUT)
    _draw_terrain(routed, DRAINED, "Streams and their catchments")
    routed.imshow(
        cells_of(BASINS) % len(COLOURS), ListedColormap(COLOURS), extent=EXTENT, alpha=0.6, interpolation="none"
    )
    with ogr.ExceptionMgr(), ogr.Open(STREAMS) as streams:
        for reach in streams.GetLayer():
            routed.plot(*np.transpose(reach.geometry().GetPoints())[:2], STREAM, linewidth=0.6 * reach["strahler"])
    save(figure, picture, colours=256)


def _draw_terrain(axes: Any, path: str, title: str) -> None:
    axes.imshow(hillshade(cells_of(path)), "gray", vmin=0, vmax=1, extent=EXTENT)
    axes.set_title(title, y=1)
    axes.set_axis_off()


def _draw_cells(axes: Any, is_drawn: np.ndarray, colour: str) -> None:
    axes.imshow(np.where(is_drawn, 1, np.nan), ListedColormap([colour]), extent=EXTENT, interpolation="none")
