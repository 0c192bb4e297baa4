"""The manual's picture of a river burn: the terrain before and after, and the long profile of one stream."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from ...core import burn_rivers
from ..samples import CELL, LEFT, TOP
from .drawing import cells_of, hillshade, save

DEM, RIVERS, BURNED = "valley/dem.tif", "valley/rivers.gpkg", "river.tif"
DEPTH = 1
SHOWN = np.s_[92:278, 250:530]  # The rows and columns below the lake, where two roads dam the water.
COURSE = (7, 3, 4)  # The features that the profile follows: a tributary, and the main river from its mouth on.
DAMS = "AB"
TINTS = LinearSegmentedColormap.from_list("terrain", ["#7fb08a", "#c9d6a0", "#ecdfb4", "#d9b994"])
GROUND, WATER, CUT = "#6b5b4b", "#1565c0", "#f0a58a"


def draw(folder: Path) -> None:
    """The current folder must hold the sample data."""
    summary = burn_rivers(DEM, RIVERS, BURNED, depth=DEPTH, width="width", bank_width=10, profile=True)
    assert summary.profile is not None
    course = _course_in(summary.profile.to_geopandas())
    deepest_of_each_line = course.loc[course.groupby("region")["cut"].idxmax()]
    dams = deepest_of_each_line.nlargest(len(DAMS), "cut").sort_values("along")

    figure = Figure((9, 5.6), layout="constrained")
    maps, chart = figure.subfigures(2, height_ratios=[1.65, 1])
    before, after = maps.subplots(1, 2)
    _draw_terrain(before, DEM, "Before: roads dam the streams", dams)
    _draw_terrain(after, BURNED, "After: channels that run downhill", dams)
    in_the_open = course.where(course["cut"] < 1.5 * DEPTH)  # The line would hide the dams.
    before.plot(in_the_open["column"], in_the_open["row"], color=WATER, linewidth=1.1, linestyle=(0, (4, 3)))
    _draw_profile(chart.subplots(), course, dams)
    save(figure, folder / "river.png", colours=256)


def _course_in(profile: Any) -> Any:
    """The river cells of the course that the maps show, from the top down."""
    rows, columns = SHOWN
    cells = profile.assign(
        row=(TOP - profile.geometry.y) / CELL,
        column=(profile.geometry.x - LEFT) / CELL,
        cut=profile["before"] - profile["after"],
    )
    is_shown = cells["row"].between(rows.start, rows.stop) & cells["column"].between(columns.start, columns.stop)
    course = cells[is_shown & cells["region"].isin(COURSE)]
    return course.assign(along=course["to_outlet_m"].max() - course["to_outlet_m"]).sort_values("along")


def _draw_terrain(axes: Any, path: str, title: str, dams: Any) -> None:
    heights, original = cells_of(path)[SHOWN], cells_of(DEM)[SHOWN]
    tints = TINTS(Normalize(np.nanmin(original), np.nanmax(original))(heights))[..., :3]
    rows, columns = SHOWN
    extent = (columns.start, columns.stop, rows.stop, rows.start)
    axes.imshow((tints * (0.1 + 1.25 * hillshade(heights))[..., None]).clip(0, 1), extent=extent)
    axes.scatter(dams["column"], dams["row"], s=900, facecolors="none", edgecolors="black", linewidths=0.9)
    for letter, column, row in zip(DAMS, dams["column"], dams["row"]):
        axes.annotate(letter, (column, row), (15, -21), textcoords="offset points", weight="bold")
    axes.set(title=title, xlim=extent[:2], ylim=extent[2:])
    axes.set_axis_off()


def _draw_profile(axes: Any, course: Any, dams: Any) -> None:
    along, before, after = course["along"], course["before"], course["after"]
    axes.plot(along, before, color=GROUND, linewidth=1.1, label="Before")
    axes.plot(along, after, color=WATER, linewidth=1.8, label="After")
    axes.fill_between(along, before, after, color=CUT, linewidth=0, label="Cut")
    for letter, place, height in zip(DAMS, dams["along"], dams["before"]):
        axes.annotate(letter, (place, height), (9, -2), textcoords="offset points", weight="bold")
    axes.set(xlabel="Distance down the dashed stream (m)", ylabel="Height (m)", xlim=(0, along.max()))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=3)
