"""Inputs on which a careless algorithm blows up. `growth.py FOLDER SIZE`.

At a SIZE of 2048, on cells of 1 m:
  cover.tif            5 classes at random, in patches of 2 x 2 cells
  dem.tif              the terrain of the burn workloads
  buffers500.gpkg      so many circles of 400 m radius at random places, all of one `kind`; also 2000 and 5000
  river.gpkg           a meandering line with Z and a vertex every 2 m, from west to east
  plots.gpkg           rectangles of 9 x 11 m, of which each two share a side and a `pair`
  star.gpkg            10,000 lines of 200 m with Z, which end in one point; in `near.gpkg` they end in one cell
  strewn.gpkg          the same lines at random places
Another SIZE has as many circles, rectangles and lines for each cell, and a river of the same shape.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from . import workloads

USUAL_SIZE = 2048
BUFFER_COUNTS = (500, 2000, 5000)
BUFFER_RADIUS, SEGMENTS_PER_QUARTER = 400, 16
VERTEX_SPACING = 2
RAY_COUNT, RAY_LENGTH = 10_000, 200


def write_all(folder: Path, size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _rasters(folder, size)
    _, (left, _, _, top, _, _) = workloads.UTM
    for count in BUFFER_COUNTS:
        places = np.random.default_rng(count).uniform(0, size, (round(count * (size / USUAL_SIZE) ** 2), 2))
        points = (ogr.CreateGeometryFromWkt(f"POINT ({left + x} {top - y})") for x, y in places)
        circles = (point.Buffer(BUFFER_RADIUS, SEGMENTS_PER_QUARTER) for point in points)
        workloads.write_layer(folder / f"buffers{count}.gpkg", ogr.wkbPolygon, circles, {"kind": 1})
    vertices = ",".join(f"{left + x} {top - y} {z}" for x, y, z in _river(size))
    river = ogr.CreateGeometryFromWkt(f"LINESTRING Z ({vertices})")
    workloads.write_layer(folder / "river.gpkg", ogr.wkbLineString25D, [river], {"kind": 1})
    _plots(folder / "plots.gpkg", size)
    for name, scatter in (("star", 0), ("near", 0.4), ("strewn", size / 2 - RAY_LENGTH)):
        workloads.write_layer(folder / f"{name}.gpkg", ogr.wkbLineString25D, _rays(size, scatter), {})


def _plots(path: Path, size: int) -> None:
    _, (left, _, _, top, _, _) = workloads.UTM
    corners = [
        (left + x + 9 * half, top - y) for y in range(1, size, 13) for x in range(1, size, 20) for half in (0, 1)
    ]
    rings = (f"{x} {y},{x + 9} {y},{x + 9} {y - 11},{x} {y - 11},{x} {y}" for x, y in corners)
    plots = (ogr.CreateGeometryFromWkt(f"POLYGON (({ring}))") for ring in rings)
    workloads.write_layer(path, ogr.wkbPolygon, plots, {"pair": 0})
    with ogr.Open(str(path), update=1) as source:
        source.ExecuteSQL("UPDATE plots SET pair = (fid + 1) / 2")


def _rays(size: int, scatter: float) -> Iterator[ogr.Geometry]:
    """Each ends up to `scatter` metres east or west, and north or south, of the centre of the middle cell."""
    _, (left, _, _, top, _, _) = workloads.UTM
    random = np.random.default_rng(16)
    for angle in random.uniform(0, 2 * np.pi, round(RAY_COUNT * (size / USUAL_SIZE) ** 2)):
        x, y = np.array([left + size // 2, top - size // 2]) + 0.5 + random.uniform(-scatter, scatter, 2)
        source = f"{x + RAY_LENGTH * np.cos(angle)} {y + RAY_LENGTH * np.sin(angle)} {200 + angle}"
        yield ogr.CreateGeometryFromWkt(f"LINESTRING Z ({source}, {x} {y} 190)")


def _rasters(folder: Path, size: int) -> None:
    """The workloads come in whole strips, so they are made a little larger and then cut to size."""
    whole = -(-size // workloads.STRIP) * workloads.STRIP
    draft = folder / "draft.tif"
    strips = {
        "cover": (gdal.GDT_Byte, 255, lambda top: (1 + workloads.noise(7, whole, top, patch=2) * 5).astype("u1")),
        "dem": (gdal.GDT_Float32, -9999, lambda top: workloads.terrain(whole, top)),
    }
    for name, (kind, nodata, strip_at) in strips.items():
        workloads.write(draft, whole, kind, workloads.UTM, nodata, strip_at)
        options = workloads.OPTIONS + (["PREDICTOR=3"] if kind == gdal.GDT_Float32 else [])
        gdal.Translate(str(folder / f"{name}.tif"), str(draft), srcWin=(0, 0, size, size), creationOptions=options)
    draft.unlink()


def _river(size: int) -> np.ndarray:
    """A row of x, y and z for each vertex."""
    share = np.linspace(0, 1, 10 * size)
    x = share * size
    y = size * (0.5 + 0.1 * np.sin(4 * np.pi * share) + 0.01 * np.sin(22 * np.pi * share))
    travelled = np.append(0, np.cumsum(np.hypot(np.diff(x), np.diff(y))))
    stations = np.arange(0, travelled[-1], VERTEX_SPACING)
    return np.column_stack(
        [np.interp(stations, travelled, x), np.interp(stations, travelled, y), 200 - stations / 1000]
    )


if __name__ == "__main__":
    gdal.UseExceptions()
    write_all(Path(sys.argv[1]), int(sys.argv[2]))
