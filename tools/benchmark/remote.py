"""Files as servers hold them. `remote.py FOLDER SIZE`.

areas.tif, year.tif, threshold.tif, dem.tif, buildings.tif   those of `workloads`, as COGs with DEFLATE and overviews
rain_00.tif ... rain_59.tif                                  days of `workloads.daily`, a COG each
plots.gpkg                                                   five squares of 100 x 100 cells, far apart
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from osgeo import gdal, ogr

from . import workloads

THREE = ["areas", "year", "threshold"]
DAILY = [f"rain_{day:02}" for day in range(60)]
_PLOTS = ((0.1, 0.1), (0.8, 0.2), (0.4, 0.55), (0.2, 0.9), (0.9, 0.7))  # As shares of the width and the height.
_PLOT_CELLS = 100
_COG = {"format": "COG", "creationOptions": ["COMPRESS=DEFLATE", "PREDICTOR=YES", "NUM_THREADS=ALL_CPUS"]}


def write_all(folder: Path, size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        plain = Path(name)
        workloads.burn_workloads(plain, size)
        workloads.zonal_workloads(plain, size)
        workloads.daily(plain / "daily.tif", size, len(DAILY))
        for raster in (*THREE, "dem", "buildings"):
            gdal.Translate(str(folder / f"{raster}.tif"), str(plain / f"{raster}.tif"), **_COG).Close()
        for band, day in enumerate(DAILY, 1):
            gdal.Translate(str(folder / f"{day}.tif"), str(plain / "daily.tif"), bandList=[band], **_COG).Close()
    _write_plots(folder / "plots.gpkg", size)


def _write_plots(path: Path, size: int) -> None:
    code, (left, step, _, top, _, _) = workloads.LATLON
    path.unlink(missing_ok=True)
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as source:
        layer = source.CreateLayer("plots", workloads.crs(code), ogr.wkbPolygon)
        for across, down in _PLOTS:
            x, y, side = left + across * size * step, top - down * size * step, _PLOT_CELLS * step
            feature = ogr.Feature(layer.GetLayerDefn())
            ring = f"{x} {y},{x + side} {y},{x + side} {y - side},{x} {y - side},{x} {y}"
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON(({ring}))"))
            layer.CreateFeature(feature)


if __name__ == "__main__":
    gdal.UseExceptions()
    write_all(Path(sys.argv[1]), int(sys.argv[2]))
