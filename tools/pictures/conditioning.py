"""The pictures of the manual's page on conditioning. That of the chart needs `chromium` on the PATH."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from ..examples import DOCS, run_examples
from .drawing import cells_of, hillshade, save, shrink

STEPS = ("lakes", "culverts", "rivers", "pits")
SHOWN = np.s_[70:330, 90:570]  # The rows and columns that have the lake, the culverts and the bridge.


def draw(folder: Path) -> None:
    """The current folder must hold the sample data."""
    run_examples(DOCS / "conditioning.md")
    draw_hillshades(folder / "conditioning-hillshade.png")
    draw_changes(folder / "conditioning-change.png")
    photograph_chart(folder / "conditioning-chart.png")


def draw_hillshades(picture: Path) -> None:
    figure = Figure((6.4, 7.5), layout="constrained")
    dems = {"Before": "valley/dem.tif", "After": "conditioned.tif"}
    for axes, (title, path) in zip(figure.subplots(len(dems)), dems.items()):
        _shade(axes, path)
        axes.set_title(title)
    save(figure, picture)


def draw_changes(picture: Path) -> None:
    figure = Figure((8.8, 4.4), layout="constrained")
    axes = figure.subplots()
    _shade(axes, "conditioned.tif")
    changes = [cells_of(f"{step}_change.tif")[SHOWN] for step in STEPS]
    reach = max(np.nanmax(np.abs(change)) for change in changes)
    colours = SymLogNorm(0.1, vmin=-reach, vmax=reach)
    images = [axes.imshow(change, "RdBu", colours, interpolation="nearest") for change in changes]
    figure.colorbar(images[0], label="Change of height (m)", ticks=[-3, -1, -0.1, 0, 0.1, 1, 3], format="%g")
    save(figure, picture)


def photograph_chart(picture: Path) -> None:
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,940", f"--screenshot={picture}"]
    subprocess.run(["chromium", *options, Path("chart.html").absolute().as_uri()], check=True, capture_output=True)
    shrink(picture)


def _shade(axes: Any, path: str) -> None:
    """Missing cells stay white."""
    axes.imshow(hillshade(cells_of(path)[SHOWN]), "gray", vmin=0, vmax=1.1)
    axes.set_axis_off()
