"""Routing flow over arrays, and its oracles: plain loops for the directions, and pyflwdir for the rest."""

from heapq import heappop, heappush
from types import SimpleNamespace

import numpy as np
import shapely
from scipy import ndimage

from terraburn.core import route_flow
from terraburn.core.flow.flats import pattern
from terraburn.core.geo.grid import Window

import oracles
from helpers import raster, read

RASTERS = ("direction", "accumulation", "basins", "hand")
MOVES = {1: (0, 1), 2: (1, 1), 4: (1, 0), 8: (1, -1), 16: (0, -1), 32: (-1, -1), 64: (-1, 0), 128: (-1, 1)}
COMPASS = np.array(list(MOVES.values()))
SIDES_FIRST = (1, 4, 16, 64, 2, 8, 32, 128)
E, SE, S, SW, W, NW, N, NE = MOVES


def routed(dem, dtype=None, file=None, cells=None, **keywords):
    """All outputs, as arrays and GeoDataFrames. `file` has the keywords of `raster`, and `cells` is the threshold."""
    paths = {name: f"{name}.tif" for name in RASTERS if name != "hand" or not keywords.get("d8")}
    given = {"unit": "m2", "threshold": cells and cells / 1e6, "streams": True, "catchments": True} | paths | keywords
    summary = route_flow(raster("dem.tif", dem, dtype, **file or {}), **given)
    arrays = {name: read(path) for name in RASTERS if (path := getattr(summary, name))}
    tables = {name: getattr(summary, name) for name in ("streams", "catchments")}
    frames = {name: table.to_geopandas() for name, table in tables.items() if table is not None}
    return SimpleNamespace(**arrays, **frames, summary=summary, warnings=summary.warnings)


def assert_alike(first, second):
    """To the bit."""
    for name in vars(first).keys() & RASTERS:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)
    for name in vars(first).keys() & {"streams", "catchments"}:
        assert getattr(first, name).to_wkb().equals(getattr(second, name).to_wkb()), name


def centre(row, column):
    return shapely.Point(column + 0.5, -row - 0.5)


def cells_of(line):
    """The row and the column of each cell that a line goes through, in order."""
    corners = np.floor(shapely.get_coordinates(line)[:, ::-1] * [-1, 1]).astype(int)
    cells = [tuple(corners[0])]
    for start, end in zip(corners, corners[1:]):
        cells += [tuple(start + np.sign(end - start) * step) for step in range(1, abs(end - start).max() + 1)]
        assert cells[-1] == tuple(end)
    return cells


def assert_covers(polygon, is_inside):
    rows, columns = np.nonzero(is_inside)
    assert polygon.is_valid
    assert polygon.equals(shapely.union_all(shapely.box(columns, -rows - 1, columns + 1, -rows)))


def as_pyflwdir(codes):
    """With cells of 1 m."""
    import pyflwdir

    return pyflwdir.from_array(np.where(codes == 255, 247, codes).astype("u1"), ftype="d8", cache=False)


def metres_to_outlet(flow):
    """The method of the same name fails with affine 3."""
    from pyflwdir.streams import stream_distance

    return stream_distance(flow.idxs_ds, flow.idxs_seq, flow.shape[1], transform=np.array([1.0, 0, 0, 0, -1, 0]))


def directions(dem, is_sink=False, holes="cross", spacing=(1, 1)):
    """The codes of the whole DEM, and its filled heights. `spacing` is that of the rows and of the columns."""
    filled = oracles.filled(dem, is_sink, holes)
    heights = np.pad(filled, 1, constant_values=np.nan)
    is_sink = np.pad(np.broadcast_to(is_sink, dem.shape), 1)
    codes = np.where(np.isnan(heights), 255, -1)

    def neighbours(cell, order=MOVES):
        return [(code, (cell[0] + MOVES[code][0], cell[1] + MOVES[code][1])) for code in order]

    for cell in map(tuple, np.argwhere(codes != 255)):
        slopes = {
            code: (heights[cell] - heights[other]) / np.hypot(*np.multiply(MOVES[code], spacing))
            for code, other in neighbours(cell)
        }
        falling = {code: slope for code, slope in slopes.items() if slope > 0}
        if falling and not is_sink[cell]:
            codes[cell] = max(falling, key=falling.get)
        elif is_sink[cell] or np.isnan(list(slopes.values())).any():
            codes[cell] = 0

    # Flats, by a plain heap. Only the pattern of the costs is the engine's.
    is_flat, whole = codes == -1, Window(0, 0, *dem.shape)
    from_shore = ndimage.distance_transform_cdt(is_flat).clip(max=7)
    costs = np.maximum(np.array([0, 15, 12, 10, 8, 6, 4, 0])[from_shore], np.pad(pattern(whole, whole, COMPASS), 1))
    front, distances = [], {}
    for cell in map(tuple, np.argwhere(is_flat)):
        level = [
            code
            for code, other in neighbours(cell, SIDES_FIRST)
            if not is_flat[other] and heights[other] == heights[cell]
        ]
        if level:
            codes[cell] = level[0]
            heappush(front, (costs[cell], cell))
    while front:
        distance, cell = heappop(front)
        if cell not in distances:
            distances[cell] = distance
            for _, other in neighbours(cell):
                if is_flat[other]:
                    heappush(front, (distance + costs[other], other))
    for cell in map(tuple, np.argwhere(codes == -1)):
        codes[cell], _ = min(neighbours(cell, SIDES_FIRST), key=lambda way: distances.get(way[1], np.inf))
    return codes[1:-1, 1:-1].astype("u1"), filled
