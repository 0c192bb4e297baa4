"""The inputs of the rows on depressions and on flow. `depressions.py FOLDER SIZE`.

dem.tif    the usual DEM, of which much lies in deep hollows that span many tiles
lidar.tif  float32: gentle, rough ground with a pit in every 50 cells or so, dammed by a grid of roads
plain.tif  int16: the same in whole metres, so mostly flats, some of which span many tiles

drained.tif is dem.tif without its depressions.
"""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal

from ...core import remove_depressions
from .workloads import STRIP, UTM, noise, smooth, terrain, write


def lidar(size: int, top: int) -> np.ndarray:
    """One strip of it."""
    rows, columns = np.arange(top, top + STRIP)[:, None], np.arange(size)
    z = 100 + 0.004 * columns + noise(16, size, top) * 0.04
    for wavelength in (1024, 256, 64, 16):
        z = z + smooth(17 + wavelength, wavelength, size, top) * (wavelength / 64)
    from_road = np.minimum(abs(rows % 700 - 350), abs(columns % 900 - 450))
    return (z + np.clip(4 - from_road / 3, 0, 2)).round(2).astype("f4")


def main(folder: Path, size: int) -> None:
    gdal.UseExceptions()
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "dem.tif", size, gdal.GDT_Float32, UTM, -9999, partial(terrain, size))
    write(folder / "lidar.tif", size, gdal.GDT_Float32, UTM, -9999, partial(lidar, size))
    write(folder / "plain.tif", size, gdal.GDT_Int16, UTM, -9999, lambda top: lidar(size, top).round().astype("i2"))
    remove_depressions(folder / "dem.tif", folder / "drained.tif")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
