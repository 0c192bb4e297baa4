"""Run the examples of the manual's page on conditioning, and draw its pictures. `pictures.py [FOLDER]`.

The pictures go to docs/images unless a folder is named. That of the chart needs `chromium` on the PATH.
"""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LightSource, SymLogNorm
from matplotlib.figure import Figure
from osgeo import gdal
from PIL import Image

from .samples import CELL, write_samples

DOCS = Path(__file__).parents[1] / "docs"
EXAGGERATION = 3
STEPS = ("lakes", "culverts", "rivers")
SHOWN = np.s_[70:330, 90:570]  # The rows and columns that have the lake, the culverts and the bridge.


def examples_in(page: Path) -> list[str]:
    """The code of each Python example on a page of the manual."""
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_examples(page: Path) -> dict[str, Any]:
    """Run a page's Python examples one after the other, in the current folder. Returns the names that they define."""
    names: dict[str, Any] = {}
    for code in examples_in(page):
        exec(code, names)
    return names


def draw_hillshades(picture: Path) -> None:
    figure = Figure((6.4, 7.5), layout="constrained")
    dems = {"Before": "valley/dem.tif", "After": "conditioned.tif"}
    for axes, (title, path) in zip(figure.subplots(len(dems)), dems.items()):
        _shade(axes, path)
        axes.set_title(title)
    _save(figure, picture)


def draw_changes(picture: Path) -> None:
    figure = Figure((8.8, 4.4), layout="constrained")
    axes = figure.subplots()
    _shade(axes, "conditioned.tif")
    changes = [_heights(f"{step}_change.tif") for step in STEPS]
    reach = max(np.nanmax(np.abs(change)) for change in changes)
    colours = SymLogNorm(0.1, vmin=-reach, vmax=reach)
    images = [axes.imshow(change, "RdBu", colours, interpolation="nearest") for change in changes]
    figure.colorbar(images[0], label="Change of height (m)", ticks=[-3, -1, -0.1, 0, 0.1, 1, 3], format="%g")
    _save(figure, picture)


def photograph_chart(picture: Path) -> None:
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,940", f"--screenshot={picture}"]
    subprocess.run(["chromium", *options, Path("chart.html").absolute().as_uri()], check=True, capture_output=True)
    _shrink(picture)


def _heights(path: str) -> np.ndarray:
    with gdal.ExceptionMgr(), gdal.Open(path) as dataset:
        band = dataset.GetRasterBand(1)
        return np.where(band.GetMaskBand().ReadAsArray() > 0, band.ReadAsArray(), np.nan)[SHOWN]


def _shade(axes: Any, path: str) -> None:
    """Missing cells stay white."""
    down, across = np.gradient(EXAGGERATION * _heights(path), CELL)
    light = LightSource(315, 45).direction
    brightness = (-across * light[0] + down * light[1] + light[2]) / np.sqrt(across**2 + down**2 + 1)
    axes.imshow(brightness, "gray", vmin=0, vmax=1.1)
    axes.set_axis_off()


def _save(figure: Figure, picture: Path) -> None:
    figure.savefig(picture, dpi=100)
    _shrink(picture)


def _shrink(picture: Path) -> None:
    with Image.open(picture) as image:
        with_palette = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2)
    with_palette.save(picture, optimize=True)


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_samples(Path(scratch))
        run_examples(DOCS / "conditioning.md")
        draw_hillshades(folder / "conditioning-hillshade.png")
        draw_changes(folder / "conditioning-change.png")
        photograph_chart(folder / "conditioning-chart.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() if len(sys.argv) > 1 else DOCS / "images")
