"""Compiling the engine ahead of the first run, by doing the most common jobs on a tiny DEM."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array, ogr, osr

from ..burning.api import burn, burn_features
from ..burning.short_tools import flatten_lakes, open_culverts, raise_levees
from ..depressions.api import remove_depressions
from ..feedback import Feedback, QuietFeedback
from ..flow.api import route_flow
from ..gdal_utils import closed, writing
from ..kernels.geometry.shapes import as_lines
from ..kernels.geometry.validity import doubtful_owners
from ..rivers.api import burn_rivers
from ..storage.api import storage_curves
from ..surfaces.api import burn_surface
from ..zonal.api import zonal_statistics

_SIDE = 32  # In cells of a metre.
_TILE_SIZE = 16  # So that regions cross seams, as they do in real runs.
_CRS = "EPSG:32633"
_WEST = 500_000


def compile_engine(feedback: Feedback) -> None:
    """Kernels are compiled for each data type, so these are the usual ones: float32 heights, and a mask of bytes."""
    with tempfile.TemporaryDirectory(prefix="terraburn-") as temporary:
        jobs = _jobs(Path(temporary))
        for done, (name, job) in enumerate(jobs.items()):
            feedback.phase(f"Compiling {name}", 1 / (len(jobs) - done))
            job(tile_size=_TILE_SIZE, progress=QuietFeedback(lambda fraction, _: feedback.advance(fraction)))
    doubtful_owners(as_lines(np.zeros((1, 2, 2))), are_points=False)  # Only the layers of QGIS are checked.


def _jobs(folder: Path) -> dict[str, Callable[..., object]]:
    rows, columns = np.indices((_SIDE, _SIDE))
    with writing(str(folder)):
        dem = _raster(folder / "dem.tif", (100 - columns + rows % 3).astype(np.float32), nodata=-9999)
        mask = _raster(folder / "mask.tif", (abs(rows - columns) < 3).astype(np.uint8), nodata=255)
        lakes = _vector(
            folder / "lakes.gpkg", f"POLYGON (({_WEST + 2} 2, {_WEST + 30} 2, {_WEST + 9} 30, {_WEST + 2} 2))"
        )
        rivers = _vector(folder / "rivers.gpkg", f"LINESTRING ({_WEST + 1} 3, {_WEST + 31} 28)")
        soundings = _vector(folder / "soundings.gpkg", f"POINT Z ({_WEST + 12} 12 80)")
    output = folder / "burned.tif"
    return {
        "the burn of masks": partial(burn, dem, mask, output),
        "the burn of features": partial(burn_features, dem, lakes, output),
        "the flattening of lakes": partial(flatten_lakes, dem, lakes, output),
        "the opening of culverts": partial(open_culverts, dem, rivers, output),
        "the raising of levees": partial(raise_levees, dem, rivers, output, level=100),
        "the burn of rivers": partial(burn_rivers, dem, rivers, output),
        "the burn of surveys": partial(burn_surface, dem, output, survey=soundings, area=lakes),
        "the removal of depressions": partial(remove_depressions, dem, output),
        "the routing of flow": partial(route_flow, dem, threshold=2e-5, streams=True, catchments=True),
        "storage curves": partial(storage_curves, dem, lakes),
        "zonal statistics by polygons": partial(zonal_statistics, dem, zones=lakes),
        "zonal statistics by rasters": partial(zonal_statistics, dem, mask),
    }


def _reference() -> osr.SpatialReference:
    reference = osr.SpatialReference()
    reference.SetFromUserInput(_CRS)
    return reference


def _raster(path: Path, cells: np.ndarray, nodata: float) -> Path:
    data_type = gdal_array.NumericTypeCodeToGDALTypeCode(cells.dtype)
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    with closed(gdal.GetDriverByName("GTiff").Create(str(path), _SIDE, _SIDE, 1, data_type, options)) as dataset:
        dataset.SetGeoTransform((_WEST, 1, 0, _SIDE, 0, -1))
        dataset.SetSpatialRef(_reference())
        dataset.GetRasterBand(1).SetNoDataValue(nodata)
        dataset.WriteArray(cells)
    return path


def _vector(path: Path, wkt: str) -> Path:
    with closed(gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        layer = dataset.CreateLayer(path.stem, _reference())
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
        layer.CreateFeature(feature)
    return path
