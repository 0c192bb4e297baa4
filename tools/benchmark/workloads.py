"""The benchmark's workloads.

Everything is synthetic and seeded, SIZE x SIZE cells (a multiple of 1024),
tiled 512 and ZSTD-compressed, and written a strip at a time, so any SIZE fits in memory.

Burn (1 m cells, UTM):
  dem.tif        float32 terrain with centimetre noise and a nodata corner
  lakes.tif      uint8, classes 1-2: some large lakes, which leave most blocks untouched
  buildings.tif  uint8: about one small region per 400 cells, in every block
  speckle.tif    uint8, classes 1-2 at random: the worst case for labelling
Zonal statistics (0.00025 degree cells, lat/lon):
  areas.tif      float32 cell values
  year.tif, driver.tif, threshold.tif   uint8 groupers with 23, 5 and 7 labels
  adm0.tif, adm1.tif, adm2.tif          nested uint16 groupers, labels below 248, 86 and 854
  admin.gpkg     the same units as polygons with fields adm0, adm1, adm2: 48,400 of them
  daily365.tif   365 int16 bands of 512 x 512 cells over those units, in DEFLATE strips, interleaved by pixel
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr, osr

Grid = tuple[int, tuple[float, ...]]  # EPSG code and geotransform.
STRIP = 1024
UNITS_PER_SIDE = 220
UTM = (32617, (500_000.0, 1.0, 0.0, 4_000_000.0, 0.0, -1.0))
LATLON = (4326, (10.0, 0.00025, 0.0, 50.0, 0.0, -0.00025))
OPTIONS = ["TILED=YES", "BLOCKXSIZE=512", "BLOCKYSIZE=512", "COMPRESS=ZSTD", "ZSTD_LEVEL=1", "BIGTIFF=IF_SAFER"]


def crs(code: int) -> osr.SpatialReference:
    reference = osr.SpatialReference()
    reference.ImportFromEPSG(code)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def create(path: Path, size: int, kind: int, grid: Grid, nodata: float | None) -> gdal.Dataset:
    predictor = ["PREDICTOR=3"] if kind == gdal.GDT_Float32 else []
    raster = gdal.GetDriverByName("GTiff").Create(str(path), size, size, 1, kind, OPTIONS + predictor)
    raster.SetSpatialRef(crs(grid[0]))
    raster.SetGeoTransform(grid[1])
    if nodata is not None:
        raster.GetRasterBand(1).SetNoDataValue(nodata)
    return raster


def write(
    path: Path, size: int, kind: int, grid: Grid, nodata: float | None, strip_at: Callable[[int], np.ndarray]
) -> None:
    raster = create(path, size, kind, grid, nodata)
    for top in range(0, size, STRIP):
        raster.GetRasterBand(1).WriteArray(strip_at(top), 0, top)
    raster.FlushCache()


def write_layer(path: Path, kind: int, geometries: Iterable[ogr.Geometry], fields: dict[str, int]) -> None:
    """A GeoPackage in UTM, whose features all have the same values in their `fields`."""
    path.unlink(missing_ok=True)
    with ogr.GetDriverByName("GPKG").CreateDataSource(str(path)) as source:
        layer = source.CreateLayer(path.stem, crs(UTM[0]), kind)
        for name in fields:
            layer.CreateField(ogr.FieldDefn(name, ogr.OFTInteger))
        layer.StartTransaction()
        for geometry in geometries:
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(geometry)
            for name, value in fields.items():
                feature[name] = value
            layer.CreateFeature(feature)
        layer.CommitTransaction()


def smooth(seed: int, wavelength: int, size: int, top: int) -> np.ndarray:
    """One strip of bilinear value noise in [0, 1), continuous from strip to strip."""
    knots = np.random.default_rng(seed).random((size // wavelength + 2,) * 2, dtype=np.float32)
    row, dy = np.divmod(np.arange(top, top + STRIP), wavelength)
    col, dx = np.divmod(np.arange(size), wavelength)
    dy, dx = (dy / wavelength).astype("f4")[:, None], (dx / wavelength).astype("f4")
    rows = knots[row] * (1 - dy) + knots[row + 1] * dy
    return rows[:, col] * (1 - dx) + rows[:, col + 1] * dx


def noise(seed: int, size: int, top: int, patch: int = 1) -> np.ndarray:
    """One strip of uniform noise, constant over patch x patch squares."""
    coarse = np.random.default_rng([seed, top]).random((STRIP // patch, size // patch), dtype=np.float32)
    return coarse.repeat(patch, 0).repeat(patch, 1)


def terrain(size: int, top: int) -> np.ndarray:
    """One strip of the DEM."""
    z = 200 + noise(0, size, top) * 0.05
    for wavelength in (1024, 256, 64):
        z += smooth(wavelength, wavelength, size, top) * (wavelength / 8)
    z = z.round(2)
    z[np.arange(top, top + STRIP)[:, None] + np.arange(size) < size // 8] = -9999
    return z


def lakes(size: int, top: int) -> np.ndarray:
    """One strip of the mask of lakes."""
    wet = smooth(1, 1024, size, top) + 0.06 * smooth(2, 64, size, top) > 0.86
    return wet * (1 + (smooth(3, 1024, size, top) > 0.5)).astype("u1")


def burn_workloads(folder: Path, size: int) -> None:
    def buildings(top: int) -> np.ndarray:
        inside = (np.arange(STRIP) % 16 < 10)[:, None] & (np.arange(size) % 16 < 12)
        return (inside & (noise(4, size, top, 16) < 0.64)).astype("u1")

    write(folder / "dem.tif", size, gdal.GDT_Float32, UTM, -9999, partial(terrain, size))
    write(folder / "lakes.tif", size, gdal.GDT_Byte, UTM, 255, partial(lakes, size))
    write(folder / "buildings.tif", size, gdal.GDT_Byte, UTM, 255, buildings)
    write(folder / "speckle.tif", size, gdal.GDT_Byte, UTM, 255, lambda top: (noise(5, size, top) * 3).astype("u1"))


def admin_polygons(path: Path, size: int) -> None:
    """A jittered mesh of quadrilaterals, 41 vertices each, nested into states and countries."""
    n, (left, step, _, top, _, _) = UNITS_PER_SIDE, LATLON[1]
    corners = np.stack(np.meshgrid(np.arange(n + 1.0), np.arange(n + 1.0)), axis=-1)
    corners[1:-1, 1:-1] += np.random.default_rng(6).uniform(-0.3, 0.3, (n - 1, n - 1, 2))
    corners = corners * (size * step / n) * (1, -1) + (left, top)
    source = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = source.CreateLayer("admin", crs(LATLON[0]), ogr.wkbPolygon)
    for name in ("adm0", "adm1", "adm2"):
        layer.CreateField(ogr.FieldDefn(name, ogr.OFTInteger))
    layer.StartTransaction()
    for row in range(n):
        for col in range(n):
            quad = corners[[row, row, row + 1, row + 1, row], [col, col + 1, col + 1, col, col]]
            ring = [a + (b - a) * t / 10 for a, b in zip(quad, quad[1:]) for t in range(10)] + [quad[0]]
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON(({','.join(f'{x} {y}' for x, y in ring)}))"))
            country = row // 15 * 15 + col // 15
            feature["adm0"] = 1 + country
            feature["adm1"] = 1 + (row % 15 // 3 * 5 + col % 15 // 3 + country) % 85
            feature["adm2"] = 1 + (row % 15 * 15 + col % 15 + 7 * country) % 853
            layer.CreateFeature(feature)
    layer.CommitTransaction()


def admin_strip(folder: Path, field: str, size: int, top: int) -> np.ndarray:
    left, step, _, north, _, _ = LATLON[1]
    strip = gdal.GetDriverByName("MEM").Create("", size, STRIP, 1, gdal.GDT_UInt16)
    strip.SetSpatialRef(crs(LATLON[0]))
    strip.SetGeoTransform((left, step, 0, north - top * step, 0, -step))
    source = ogr.Open(str(folder / "admin.gpkg"))
    layer = source.GetLayer()
    layer.SetSpatialFilterRect(left, north - (top + STRIP) * step, left + size * step, north - top * step)
    gdal.RasterizeLayer(strip, [1], layer, options=[f"ATTRIBUTE={field}"])
    return strip.ReadAsArray()


def zonal_workloads(folder: Path, size: int) -> None:
    def year(top: int) -> np.ndarray:
        lost = noise(7, size, top, 8) < 0.2
        return (lost * (1 + noise(8, size, top, 8) * 22)).astype("u1")

    strips: dict[str, Callable[[int], np.ndarray]] = {
        "year": year,
        "driver": lambda top: (1 + noise(9, size, top, 256) * 5).astype("u1"),
        "threshold": lambda top: (1 + smooth(10, 64, size, top) * 6 + noise(11, size, top)).astype("u1").clip(1, 7),
    }
    for name, strip_at in strips.items():
        write(folder / f"{name}.tif", size, gdal.GDT_Byte, LATLON, None, strip_at)
    write(
        folder / "areas.tif",
        size,
        gdal.GDT_Float32,
        LATLON,
        None,
        lambda top: 400 + (noise(12, size, top, 4) * 100).round(),
    )
    (folder / "admin.gpkg").unlink(missing_ok=True)
    admin_polygons(folder / "admin.gpkg", size)
    for name in ("adm0", "adm1", "adm2"):
        write(folder / f"{name}.tif", size, gdal.GDT_UInt16, LATLON, None, partial(admin_strip, folder, name, size))


def daily(path: Path, size: int, days: int) -> None:
    """A band for each day, over the admin units of the workloads of `size`, interleaved by pixel."""
    side = 512
    left, step, _, top, _, _ = LATLON[1]
    options = ["COMPRESS=DEFLATE", "PREDICTOR=2"]
    with gdal.GetDriverByName("GTiff").Create(str(path), side, side, days, gdal.GDT_Int16, options) as raster:
        raster.SetSpatialRef(crs(LATLON[0]))
        raster.SetGeoTransform((left, step * size / side, 0, top, 0, -step * size / side))
        climate = 1000 * smooth(14, 64, STRIP, 0)[:side, :side]
        season = 1000 * np.sin(np.arange(days) / days * 2 * np.pi)[:, None, None]
        weather = np.random.default_rng(15).integers(0, 16, (days, side, side), "i2")
        raster.WriteArray((climate + season).astype("i2") + weather)
