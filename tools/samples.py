"""A small generated landscape, which the demo, the example model and the manual's recipes work on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from osgeo import gdal, ogr, osr
from scipy import ndimage

ROWS, COLUMNS, CELL = 400, 600, 5
LEFT, TOP = 500_000, 4_000_000
NODATA = -9999


def write_samples(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(1)

    def hills(size: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(random.normal(size=(ROWS, COLUMNS)), size)
        return smooth / smooth.std()

    rows, columns = np.mgrid[:ROWS, :COLUMNS] + 0.5
    river = 200 + 45 * np.sin(columns / 55)
    dem = 300 - columns / 30 + np.abs(rows - river) / 6 + 3 * hills(22) + 0.7 * hills(6) + 0.12 * hills(1)
    lakes = [_blob(150, 215, 70, 0) - _blob(160, 205, 14, 1), _blob(430, 235, 55, 2), _blob(310, 70, 32, 4)]
    water = np.zeros((ROWS, COLUMNS), np.uint8)
    for lake, kind in zip(lakes, (1, 1, 2)):
        wet = shapely.contains_xy(lake, columns, rows)
        water[wet] = kind
        dem[wet] += random.normal(0, 0.4, wet.sum())  # Water is noisy in a DEM.
    streams = [
        shapely.linestrings(columns[0], river[0]),
        shapely.linestrings([310, 300, 280, 275], [70, 110, 130, 157]),
    ]
    corners = [(x, y) for x in range(470, 570, 16) for y in range(60, 130, 15)]
    counties = [shapely.box(x, y, x + 200, y + 200) for x in (0, 200, 400) for y in (0, 200)]
    cover = (55 + 25 * hills(12)).clip(0, 100)

    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        _raster(folder / "dem.tif", dem.astype(np.float32), NODATA)
        _raster(folder / "water.tif", water)
        _raster(folder / "cover.tif", cover.astype(np.uint8))
        _raster(folder / "biomass.tif", (cover * 0.006).astype(np.float32))
        _raster(folder / "year.tif", ((hills(4) > 0.8) * (11 + 5 * hills(15)).clip(1, 22)).astype(np.uint8))
        _vector(folder / "lakes.gpkg", lakes, name=["Island Lake", "East Lake", "Tarn"])
        _vector(folder / "streams.gpkg", streams, depth=[3.0, 1.5], width=[20.0, 8.0])
        houses = [shapely.box(x, y, x + 8, y + 6) for x, y in corners]
        _vector(folder / "buildings.gpkg", houses, height=random.uniform(4, 12, len(houses)).round(1).tolist())
        _vector(folder / "counties.gpkg", counties, state=["North", "South"] * 3, county=list("ABCDEF"))


def _blob(column: float, row: float, radius: float, phase: float) -> Any:
    angle = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    reach = radius * (1 + 0.15 * np.sin(3 * angle + phase) + 0.07 * np.sin(7 * angle - phase))
    return shapely.polygons(np.column_stack([column + reach * np.cos(angle), row + 0.7 * reach * np.sin(angle)]))


def _crs() -> osr.SpatialReference:
    return osr.SpatialReference(osr.GetUserInputAsWKT("EPSG:32617"))


def _raster(path: Path, cells: np.ndarray, nodata: float | None = None) -> None:
    kind = gdal.GDT_Float32 if cells.dtype == np.float32 else gdal.GDT_Byte
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    with gdal.GetDriverByName("GTiff").Create(str(path), COLUMNS, ROWS, 1, kind, options) as dataset:
        dataset.SetGeoTransform((LEFT, CELL, 0, TOP, 0, -CELL))
        dataset.SetSpatialRef(_crs())
        if nodata is not None:
            dataset.GetRasterBand(1).SetNoDataValue(nodata)
        dataset.WriteArray(cells)


def _vector(path: Path, shapes: Sequence[Any], **fields: Sequence[Any]) -> None:
    """The shapes are in columns and rows."""
    placed = shapely.transform(shapes, lambda points: points * (CELL, -CELL) + (LEFT, TOP))
    geometries = [ogr.CreateGeometryFromWkb(shape.wkb) for shape in placed]
    path.unlink(missing_ok=True)
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as dataset:
        layer = dataset.CreateLayer(path.stem, _crs(), geometries[0].GetGeometryType())
        for name, values in fields.items():
            layer.CreateField(ogr.FieldDefn(name, ogr.OFTString if isinstance(values[0], str) else ogr.OFTReal))
        for number, geometry in enumerate(geometries):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(geometry)
            for name, values in fields.items():
                feature[name] = values[number]
            layer.CreateFeature(feature)
