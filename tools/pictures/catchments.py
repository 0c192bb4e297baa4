"""The picture of the manual's page on catchments: the streams of the sample, and the catchments of its gauges."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from osgeo import ogr

from ..examples import DOCS, run_examples
from .drawing import cells_of, hillshade, save
from .zonal_map import EXTENT

COLOURS = ("#9fd49a", "#f0cf85", "#e5a3c5")
LABEL = {"boxstyle": "round", "facecolor": "white", "edgecolor": "none"}


def draw(folder: Path) -> None:
    """The current folder must hold the sample data."""
    flow = run_examples(DOCS / "catchments.md")["flow"]
    streams = flow.streams.to_geopandas()
    catchments = flow.catchments.to_geopandas().sort_values("area_km2", ascending=False)

    figure = Figure((7.5, 5), layout="constrained")
    axes = figure.subplots()
    catchments.plot(ax=axes, color=COLOURS, edgecolor="#333333", linewidth=0.7, zorder=0)
    axes.imshow(hillshade(cells_of("drained.tif")), "gray", extent=EXTENT, alpha=0.35, zorder=1)
    streams.plot(ax=axes, color="#0b3fa0", linewidth=0.55 * streams["strahler"], zorder=2)
    with ogr.ExceptionMgr(), ogr.Open("valley/gauges.gpkg") as gauges:
        for gauge in gauges.GetLayer():
            place = gauge.geometry().GetPoint_2D()
            axes.plot(*place, "o", color="#c62828", markeredgecolor="white", markersize=8)
            axes.annotate(gauge["name"], place, (-8, -16), textcoords="offset points", ha="right", bbox=LABEL)
    axes.set_axis_off()
    save(figure, folder / "catchments.png")
