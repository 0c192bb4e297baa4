"""The inputs of the rows on surfaces and on storage curves. `surfaces.py FOLDER SIZE`.

dem.tif         the usual DEM
patch.tif       a bed for a square of a tenth of it, on its grid. coarse.tif has cells of 2.5 m, and fine.tif of 0.5 m.
soundings.gpkg  a million points of that bed at random, if SIZE is 8192
lake.gpkg       the largest circle in that square
basins.gpkg     10,000 circles, which cover half of the DEM
"""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, ogr

from .workloads import UTM, create, terrain, write, write_layer

BASINS_PER_SIDE = 100


def bed(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """At metres east and south of the DEM's corner, in centimetres and with noise, as a survey has it."""
    noise = np.random.default_rng(0).random(np.broadcast(x, y).shape)
    return (280 + 5 * np.sin(x / 170) * np.cos(y / 230) + 0.05 * noise).round(2)


def main(folder: Path, size: int) -> None:
    gdal.UseExceptions()
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "dem.tif", size, gdal.GDT_Float32, UTM, -9999, partial(terrain, size))
    code, (left, _, _, top, _, _) = UTM
    start, side = size // 3, round(size / 10**0.5)
    for name, cell in (("patch", 1), ("coarse", 2.5), ("fine", 0.5)):
        centres = start + np.arange(cell / 2, side, cell)
        grid = code, (left + start, cell, 0, top - start, 0, -cell)
        with create(folder / f"{name}.tif", len(centres), gdal.GDT_Float32, grid, -9999) as patch:
            patch.WriteArray(bed(centres, centres[:, None]))

    def layer(name: str, kind: int, shapes: np.ndarray) -> None:
        write_layer(folder / f"{name}.gpkg", kind, map(ogr.CreateGeometryFromWkb, shapely.to_wkb(shapes)), {})

    random = np.random.default_rng(1)
    x, y = random.uniform(start, start + side, (2, round((1000 * size / 8192) ** 2)))
    layer("soundings", ogr.wkbPoint25D, shapely.points(left + x, top - y, bed(x, y)))
    middle = shapely.points([left + start + side / 2], [top - start - side / 2])
    layer("lake", ogr.wkbPolygon, shapely.buffer(middle, side / 2, 256))
    spacing = size / BASINS_PER_SIDE
    places = np.indices((BASINS_PER_SIDE, BASINS_PER_SIDE)).reshape(2, -1)
    x, y = spacing * (places + random.uniform(0.4, 0.6, places.shape))
    layer("basins", ogr.wkbPolygon, shapely.buffer(shapely.points(left + x, top - y), 0.4 * spacing))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
