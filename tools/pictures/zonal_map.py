"""The manual's picture of zonal statistics: land cover and districts, and the map of forest shares made from them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...core import zonal_statistics
from ..samples import CELL, COLUMNS, LAND_COVER, LEFT, ROWS, TOP
from .drawing import cells_of, save

EXTENT = (LEFT, LEFT + COLUMNS * CELL, TOP - ROWS * CELL, TOP)
CLASS_COLOURS = {"Water": "#7db4e0", "Town": "#d98880", "Grass": "#efe9bd", "Forest": "#5a9e6a"}
SHARE_EDGES = (0, 0.2, 0.4, 0.6, 0.8, 1)
SHARE_COLOURS = ("#f7f7d4", "#c6e3a4", "#82c385", "#3f9a5c", "#14633a")
OUTLINE = {"edgecolor": "#333333", "linewidth": 0.5}


def draw(folder: Path) -> None:
    """The current folder must hold the sample data."""
    districts = zonal_statistics(
        groupers="landcover.tif", zones="districts.gpkg", shares=True, pivot="landcover", keep_geometry=True
    ).to_geopandas()

    figure = Figure((9, 3.6), layout="constrained")
    inputs, result = figure.subplots(1, 2)
    classes = ListedColormap([CLASS_COLOURS[name] for name in LAND_COVER[1:]])
    inputs.imshow(cells_of("landcover.tif"), classes, vmin=0.5, vmax=len(LAND_COVER) - 0.5, extent=EXTENT)
    districts.plot(ax=inputs, facecolor="none", **OUTLINE)
    _label(inputs, "Input: land cover and districts", CLASS_COLOURS)

    forest = districts[f"share_{LAND_COVER.index('Forest')}"]
    steps = BoundaryNorm(SHARE_EDGES, len(SHARE_COLOURS), clip=True)(forest)
    districts.plot(ax=result, color=[SHARE_COLOURS[step] for step in steps], **OUTLINE)
    ranges = [f"{100 * low:.0f}\N{EN DASH}{high:.0%}" for low, high in zip(SHARE_EDGES, SHARE_EDGES[1:])]
    _label(result, "Output: each district's share of forest", dict(zip(ranges, SHARE_COLOURS)))
    save(figure, folder / "zonal-map.png")


def _label(axes: Any, title: str, colours: dict[str, str]) -> None:
    axes.set(title=title, xlim=EXTENT[:2], ylim=EXTENT[2:])
    axes.set_axis_off()
    axes.legend(
        handles=[Patch(facecolor=colour, label=name, **OUTLINE) for name, colour in colours.items()],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=len(colours),
        frameon=False,
        fontsize=9,
        handlelength=1,
        handletextpad=0.4,
        columnspacing=0.9,
    )
