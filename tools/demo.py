"""Flatten the lakes of a generated DEM through qgis_process, and draw it before and after. `demo.py FOLDER`."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from matplotlib import colormaps
from matplotlib.colors import LightSource
from matplotlib.figure import Figure
from osgeo import gdal

from .samples import CELL, write_samples


def main(folder: Path) -> None:
    write_samples(folder)
    dem, burned, picture = folder / "dem.tif", folder / "burned.tif", folder / "before-after.png"
    subprocess.run(["qgis_process", "plugins", "enable", "terraburn"], capture_output=True)  # Fails if it already is.
    parameters = [f"INPUT={dem}", f"MASK={folder / 'water.tif'}", f"OUTPUT={burned}"]
    subprocess.run(["qgis_process", "run", "terraburn:burn", "--", *parameters], check=True)
    draw({"Before": dem, "After: each lake at its lowest cell": burned}, picture)
    print(f"The result is {burned}, and the picture is {picture}.")


def draw(dems: dict[str, Path], picture: Path) -> None:
    figure, light = Figure((10, 3.65), layout="constrained"), LightSource(315, 40)
    for axes, (title, path) in zip(figure.subplots(1, len(dems)), dems.items()):
        with gdal.ExceptionMgr(), gdal.Open(str(path)) as dataset:
            cells = dataset.ReadAsArray()
        axes.imshow(light.shade(cells, colormaps["gist_earth"], None, "soft", 265, 345, 6, CELL, CELL))
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
