"""A DEM with a dense network of rivers. `rivers.py FOLDER SIZE`.

Up to a SIZE of 8192, on cells of 1 m:
  dem.tif              the terrain of the burn workloads
  rivers.gpkg          winding lines that are drawn downstream, about one per 1,000 cells: 64,081 at 8192
  plain.tif, rivers.shp   the same in formats that WhiteboxTools reads
A larger DEM repeats that terrain, and has the same rivers in its top left corner.
"""

from __future__ import annotations

import heapq
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from . import workloads

LARGEST_NETWORK = 8192
SPACING = 32  # Of the junctions, in cells.
VERTICES = 9  # Of a line.
NODATA = -9999


def write_all(folder: Path, size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    side = min(size, LARGEST_NETWORK)
    dem, rivers = folder / "dem.tif", folder / "rivers.gpkg"

    def strip_at(top: int) -> np.ndarray:
        return workloads.terrain(side, top % side)[:, np.arange(size) % side]

    workloads.write(dem, size, gdal.GDT_Float32, workloads.UTM, NODATA, strip_at)
    with gdal.Open(str(dem)) as dataset:
        heights = dataset.ReadAsArray(0, 0, side, side, buf_xsize=side // SPACING, buf_ysize=side // SPACING)
    workloads.write_layer(rivers, ogr.wkbLineString, map(_line, _network(heights)), {})
    if size == side:
        gdal.Translate(str(folder / "plain.tif"), str(dem), creationOptions=["COMPRESS=DEFLATE", "ZLEVEL=1"])
        gdal.VectorTranslate(str(folder / "rivers.shp"), str(rivers), accessMode="overwrite")


def _network(heights: np.ndarray) -> Iterator[np.ndarray]:
    """The vertices of each line. A jittered lattice is flooded from its edge, and a node drains to what reached it."""
    count = len(heights)
    random = np.random.default_rng(13)
    _, (left, _, _, top, _, _) = workloads.UTM
    lattice = np.stack(np.meshgrid(np.arange(count), np.arange(count)), axis=-1)
    nodes = (lattice + random.uniform(0.3, 0.7, lattice.shape)) * SPACING * (1, -1) + (left, top)
    is_reached = np.ones(heights.shape, bool)
    is_reached[1:-1, 1:-1] = heights[1:-1, 1:-1] == NODATA
    front = [(heights[row, column], row, column) for row, column in np.argwhere(is_reached).tolist()]
    heapq.heapify(front)
    while front:
        _, row, column = heapq.heappop(front)
        for above in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if min(above) >= 0 and max(above) < count and not is_reached[above]:
                is_reached[above] = True
                heapq.heappush(front, (heights[above], *above))
                vertices = np.linspace(nodes[above], nodes[row, column], VERTICES)
                vertices[1:-1] += random.uniform(-1.5, 1.5, (VERTICES - 2, 2))
                yield vertices


def _line(vertices: np.ndarray) -> ogr.Geometry:
    text = ",".join(f"{x} {y}" for x, y in vertices)
    return ogr.CreateGeometryFromWkt(f"LINESTRING({text})")


if __name__ == "__main__":
    gdal.UseExceptions()
    write_all(Path(sys.argv[1]), int(sys.argv[2]))
