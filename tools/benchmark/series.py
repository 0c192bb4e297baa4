"""Folders of daily files. `series.py FOLDER SIZE`.

  large3650/rain_2000.01.01.tif ...   ten years of the days of `workloads.daily`, of 512 x 512 cells, a file each
  large36500/                         a hundred years
  small3650/, small36500/             the same in 64 x 64 cells, where opening a file takes longer than reading it
  admin.gpkg                          the polygons of the zonal workloads
Each year has the same files, as hard links. A SIZE below the usual one has a hundredth of the days.
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from osgeo import gdal

from . import workloads

SIDES = {"large": 512, "small": 64}
COUNTS = (3650, 36_500)
_USUAL_SIZE, _YEAR = 8192, 365


def write_all(folder: Path, size: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    workloads.admin_polygons(folder / "admin.gpkg", size)
    workloads.daily(folder / "stack.tif", size, _YEAR)
    with gdal.Open(str(folder / "stack.tif")) as file:
        stack = gdal.Translate("", file, format="MEM")
    for name, side in SIDES.items():
        year = [str(folder / f"{name}_{day}.tif") for day in range(_YEAR)]
        for band, path in enumerate(year, 1):
            options = ["COMPRESS=DEFLATE", "PREDICTOR=2"]
            gdal.Translate(path, stack, bandList=[band], width=side, height=side, noData=-9999, creationOptions=options)
        for count in COUNTS:
            (folder / f"{name}{count}").mkdir()
            for day in range(count if size >= _USUAL_SIZE else count // 100):
                date = str(np.datetime64("2000-01-01") + np.timedelta64(day, "D")).replace("-", ".")
                os.link(year[day % _YEAR], folder / f"{name}{count}" / f"rain_{date}.tif")


if __name__ == "__main__":
    gdal.UseExceptions()
    write_all(Path(sys.argv[1]), int(sys.argv[2]))
