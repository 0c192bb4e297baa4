"""The DEM as LZW in tiles, and in as few strips as GDAL allows, with the lakes. `strips.py FOLDER SIZE`."""

from __future__ import annotations

import math
import sys
from functools import partial
from pathlib import Path

from osgeo import gdal

from . import workloads

MOST_BLOCK_BYTES = 2**31 - 1  # GDAL can neither write nor read a larger strip.
CELL_BYTES = 4


def write_all(folder: Path, size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / "draft.tif"
    workloads.write(draft, size, gdal.GDT_Float32, workloads.UTM, -9999, partial(workloads.terrain, size))
    workloads.write(folder / "lakes.tif", size, gdal.GDT_Byte, workloads.UTM, 255, partial(workloads.lakes, size))
    strips = math.ceil(size * size * CELL_BYTES / MOST_BLOCK_BYTES)
    gdal.SetCacheMax(2 * MOST_BLOCK_BYTES)  # A strip that left the cache half full would be written many times.
    for name, layout in (("tiles", "TILED=YES"), ("strip", f"BLOCKYSIZE={math.ceil(size / strips)}")):
        options = ["COMPRESS=LZW", "BIGTIFF=IF_SAFER", layout]
        gdal.Translate(str(folder / f"{name}.tif"), str(draft), creationOptions=options)
    draft.unlink()


if __name__ == "__main__":
    gdal.UseExceptions()
    write_all(Path(sys.argv[1]), int(sys.argv[2]))
