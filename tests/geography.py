"""The oracle for features in another CRS: carry each cell's centre back to theirs with pyproj, and test it there."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from terraburn.core import zonal_statistics

from helpers import raster, vector

LAT_LON = "EPSG:4326"
MERCATOR_PERIOD = 2 * np.pi * 6378137
PERIODS = {LAT_LON: 360, "EPSG:4269": 360, "EPSG:3857": MERCATOR_PERIOD, "EPSG:6933": 2 * 17367530.445161372}
WGS84 = pyproj.Geod(ellps="WGS84")


@cache
def transformer(source, target):
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def moved(x, y, source, target):
    return transformer(source, target).transform(x, y)


class MapGrid(NamedTuple):
    """A grid."""

    crs: str
    transform: tuple
    shape: tuple

    @staticmethod
    def around(crs, longitude, latitude, cell, shape):
        x, y = moved(longitude, latitude, LAT_LON, crs)
        return MapGrid(crs, (x - cell * shape[1] / 2, cell, 0, y + cell * shape[0] / 2, 0, -cell), shape)

    def to_map(self, columns, rows):
        x, a, b, y, c, d = self.transform
        return x + a * columns + b * rows, y + c * columns + d * rows

    def in_crs(self, crs, across=0.5, down=0.5):
        """The same point of every cell, in another CRS."""
        rows, columns = np.indices(self.shape)
        return moved(*self.to_map(columns + across, rows + down), self.crs, crs)

    def is_on_earth(self):
        """Whether each centre comes back from latitude and longitude."""
        rows, columns = np.indices(self.shape)
        there = self.to_map(columns + 0.5, rows + 0.5)
        across, down = np.nan_to_num(np.subtract(moved(*self.in_crs(LAT_LON), LAT_LON, self.crs), there), nan=1e9)
        period = PERIODS.get(self.crs, 1e10)
        return (np.abs((across + period / 2) % period - period / 2) < 100) & (np.abs(down) < 100)

    def write(self, path, cells):
        return raster(path, np.broadcast_to(cells, self.shape), None, np.nan, self.transform, self.crs)


def holds(geometry, crs, x, y):
    """Whether the points lie in a polygon, or in one of its repeats."""
    shapely.prepare(geometry)
    turns = (-2, -1, 0, 1, 2) if crs in PERIODS else (0,)
    return np.any([shapely.intersects_xy(geometry, x + turn * PERIODS.get(crs, 0), y) for turn in turns], axis=0)


def differing_cells(found, map_grid, geometry, crs, among=True):
    """How many cells differ from the oracle. A centre within a millionth of a cell of an edge may go either way."""
    nudges = [(0.5, 0.5), (0.5 + 1e-6, 0.5), (0.5 - 1e-6, 0.5), (0.5, 0.5 + 1e-6), (0.5, 0.5 - 1e-6)]
    differs = np.broadcast_to(among, map_grid.shape)
    for nudge in nudges:
        if differs.any():
            differs = differs & (found != holds(geometry, crs, *_in_crs(map_grid, crs, *nudge)))
    return differs.sum()


@lru_cache(maxsize=5)
def _in_crs(map_grid, crs, across, down):
    return map_grid.in_crs(crs, across, down)


def found_cells(map_grid, geometries, crs, name="zones.gpkg", **keywords):
    """The weight that zonal statistics gives each cell in each zone, and its warnings but that of zones off it."""
    size = np.prod(map_grid.shape)
    numbers = raster("cell.tif", np.arange(size).reshape(map_grid.shape), "i4", None, map_grid.transform, map_grid.crs)
    zones = vector(name, geometries, crs, zone=list(range(len(geometries))))
    table = zonal_statistics(groupers=numbers, zones=zones, **{"cell_rule": "center", **keywords})
    has_cells = table["cells"] > 0
    weights = np.zeros((len(geometries), size))
    weights[table["zone"][has_cells], np.ma.getdata(table["cell"])[has_cells]] = table["cells"][has_cells]
    others = [text for text in table.warnings if not re.match(r"No zone has a cell|\d+ zone.* reach beyond", text)]
    assert len(table.warnings) - len(others) <= 1
    return weights.reshape(-1, *map_grid.shape), others


def geodesic_areas(map_grid, points_per_side=16):
    """Of each cell, from its outline."""
    rising, ones = np.arange(points_per_side) / points_per_side, np.ones(points_per_side)
    outline = zip(np.r_[rising, ones, 1 - rising, 0 * ones], np.r_[0 * ones, rising, ones, 1 - rising])
    rings = np.array([map_grid.in_crs(LAT_LON, *point) for point in outline]).reshape(4 * points_per_side, 2, -1)
    return np.abs([WGS84.polygon_area_perimeter(*ring)[0] for ring in rings.transpose(2, 1, 0)]).reshape(map_grid.shape)
