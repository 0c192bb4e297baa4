"""A country's buildings. `country.py FOLDER SIZE`.

On cells of 1 m:
  dem.tif          the terrain of the burn workloads
  footprints.gpkg  turned rectangles with a `height`, one on each plot of 8 x 8 cells, row by row
  shuffled.gpkg    the same in random order
A SIZE of 8192 has 1,048,576 footprints, and one of 25600 has 10,240,000. The layers have no spatial index.
"""

from __future__ import annotations

import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from . import workloads

PLOT_CELLS = 8
ROWS_AT_ONCE = 2**18
_CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
# A GeoPackage's header without an envelope, and then the WKB of a polygon with one ring.
_BLOB = np.dtype(
    [("header", "S4"), ("crs", "<i4"), ("byte_order", "u1"), ("counts", "<u4", 3), ("ring", "<c16", len(_CORNERS))]
)


def write_all(folder: Path, size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    workloads.write(folder / "dem.tif", size, gdal.GDT_Float32, workloads.UTM, -9999, partial(workloads.terrain, size))
    plots_per_side = size // PLOT_CELLS
    plots = np.arange(plots_per_side**2)
    _write_footprints(folder / "footprints.gpkg", plots, plots_per_side)
    _write_footprints(folder / "shuffled.gpkg", np.random.default_rng(0).permutation(plots), plots_per_side)


def _write_footprints(path: Path, plots: np.ndarray, plots_per_side: int) -> None:
    """GDAL makes the empty layer, and SQLite fills it, which is many times faster than feature by feature."""
    path.unlink(missing_ok=True)
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as source:
        layer = source.CreateLayer("footprints", workloads.crs(workloads.UTM[0]), ogr.wkbPolygon, ["SPATIAL_INDEX=NO"])
        layer.CreateField(ogr.FieldDefn("height", ogr.OFTReal))
    with closing(sqlite3.connect(path)) as database, database:
        for start in range(0, len(plots), ROWS_AT_ONCE):
            some = plots[start : start + ROWS_AT_ONCE]
            heights = 3 + 20 * _share(some, 5)
            rows = zip(_blobs(some, plots_per_side), heights.round(1).tolist())
            database.executemany("INSERT INTO footprints (geom, height) VALUES (?, ?)", rows)
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [len(plots)])


def _blobs(plots: np.ndarray, plots_per_side: int) -> list[bytes]:
    """The stored geometry of the building on each plot. A place is the complex number x + iy."""
    code, (left, _, _, top, _, _) = workloads.UTM
    rows, columns = np.divmod(plots, plots_per_side)
    # A building may reach onto the next plot, so some overlap, and some lie across the seams of tiles.
    x = left + PLOT_CELLS * (columns + 0.25 + _share(plots, 0) / 2)
    y = top - PLOT_CELLS * (rows + 0.25 + _share(plots, 1) / 2)
    half_lengths, half_widths = 2 + _share(plots, 2), 1.5 + _share(plots, 3)
    corners = half_lengths[:, None] * _CORNERS.real + 1j * half_widths[:, None] * _CORNERS.imag
    turns = np.exp(1j * np.pi * _share(plots, 4))
    blobs = np.empty(len(plots), _BLOB)
    blobs["header"] = b"GP\x00\x01"
    blobs["crs"] = code
    blobs["byte_order"] = ogr.wkbNDR
    blobs["counts"] = ogr.wkbPolygon, 1, len(_CORNERS)
    blobs["ring"] = (x + 1j * y)[:, None] + corners * turns[:, None]
    return list(blobs.view(f"V{_BLOB.itemsize}").tolist())


def _share(plots: np.ndarray, trait: int) -> np.ndarray:
    """A number in [0, 1) for each plot, which is the same in whatever order the plots come."""
    return plots * np.sqrt((2, 3, 5, 7, 11, 13)[trait]) % 1


if __name__ == "__main__":
    gdal.UseExceptions()
    write_all(Path(sys.argv[1]), int(sys.argv[2]))
