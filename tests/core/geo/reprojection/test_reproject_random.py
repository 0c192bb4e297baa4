"""Seeded features of all sizes, over every pair of some very different CRSs."""

import itertools
import os

import numpy as np
import pytest
import shapely

from terraburn.core import burn_features

from geography import LAT_LON, PERIODS, MapGrid, differing_cells, found_cells, moved
from helpers import read, vector

# The CRS, the longitudes and latitudes where a grid in it may lie, and the bounds that its coordinates keep to.
SYSTEMS = {
    "utm north": ("EPSG:32650", (110, 0, 124, 84), (-3e6, -9e6, 4e6, 1.2e7)),
    "utm south": ("EPSG:32760", (170, -80, 184, 0), (-3e6, -2e6, 4e6, 1.9e7)),
    "arctic": ("EPSG:3413", (-180, 50, 180, 90), (-2e7, -2e7, 2e7, 2e7)),
    "antarctic": ("EPSG:3031", (-180, -90, 180, -50), (-2e7, -2e7, 2e7, 2e7)),
    "mercator": ("EPSG:3857", (-180, -80, 180, 80), (-3e7, -3e7, 3e7, 3e7)),
    "albers": ("EPSG:5070", (-130, 20, -60, 55), (-1.2e7, -8e6, 1.2e7, 1.4e7)),
    "laea": ("EPSG:3035", (-30, 25, 50, 80), (-7e6, -8e6, 1.5e7, 1.4e7)),
    "lat/lon from -180": (LAT_LON, (-180, -90, 180, 90), (-180, -90, 180, 90)),
    "lat/lon from 0": (LAT_LON, (0, -90, 360, 90), (0, -90, 360, 90)),
}
PAIRS = list(itertools.product(SYSTEMS, SYSTEMS))
SEEDS = range(int(os.environ.get("TERRABURN_SEEDS", 2)))
SHAPE = (24, 36)


def metres(crs):
    return 1 / 111_000 if crs == LAT_LON else 1


def random_grid(random, system, features_system):
    """Of cells from 1 m to 100 km, often on a pole or the antimeridian, or else the whole world."""
    crs, (west, south, east, north), bounds = SYSTEMS[system]
    if crs in PERIODS and random.random() < 0.4:
        left, top = (bounds[0], 90) if crs == LAT_LON else (-PERIODS[crs] * random.choice([0.5, 0.1]), 2e7)
        return MapGrid(crs, (left, PERIODS[crs] / SHAPE[1], 0, top, 0, -2 * top / SHAPE[0]), SHAPE)
    theirs = SYSTEMS[features_system][1]
    longitude = random.choice([random.uniform(west, east), west, east, random.uniform(theirs[0], theirs[2])])
    latitude = random.choice([random.uniform(south, north), south, north, random.uniform(theirs[1], theirs[3])])
    cell = 10 ** random.uniform(0, 5) * metres(crs)
    if crs == LAT_LON:
        latitude = np.clip(latitude, -90 + cell * SHAPE[0] / 2, 90 - cell * SHAPE[0] / 2)
    return MapGrid.around(crs, np.clip(longitude, west, east), np.clip(latitude, south, north), cell, SHAPE)


def random_vertices(random, map_grid, system, count):
    """Around a cell of the grid or anywhere at all, from a few cells to the whole CRS across."""
    crs, _, bounds = SYSTEMS[system]
    lows, highs = np.array(bounds[:2]), np.array(bounds[2:])
    x, y = map_grid.in_crs(crs, *random.random(2))
    on_grid = np.column_stack([x.ravel(), y.ravel()])
    if crs == LAT_LON:
        on_grid[:, 0] = (on_grid[:, 0] - lows[0]) % 360 + lows[0]
    on_grid = on_grid[((on_grid > lows) & (on_grid < highs)).all(axis=1)]
    centre = random.choice(on_grid) if len(on_grid) and random.random() < 0.8 else random.uniform(lows, highs)
    smallest = min(map_grid.transform[1] / metres(map_grid.crs) * 3, 1e6)
    size = 10 ** random.uniform(np.log10(smallest), 7.5) * metres(crs)
    angles = np.sort(random.uniform(0, 2 * np.pi, count))
    vertices = centre + (size * random.uniform(0.2, 1, count) * [np.cos(angles), np.sin(angles)]).T
    if random.random() < 0.5:  # So that even a huge feature has an edge on the grid.
        vertices += centre - (vertices[0] + vertices[1]) / 2
    overshoot = [90 if crs == LAT_LON else 0, 0]  # Across the antimeridian.
    return vertices.clip(lows - overshoot, highs + overshoot)


def random_polygon(random, map_grid, system):
    vertices = random_vertices(random, map_grid, system, random.integers(3, 9))
    polygon = shapely.Polygon(vertices).buffer(0)
    if polygon.is_empty or random.random() < 0.3:
        polygon = shapely.box(*vertices.min(axis=0), *vertices.max(axis=0))
    if random.random() < 0.3:
        polygon -= shapely.Polygon(random_vertices(random, map_grid, system, 4)).buffer(0)
    return polygon if polygon.area else shapely.Polygon()  # A flat box leaves a line, which would take cells.


def over_pairs(shift):
    """The quick run has each system once for the features, and once for the grid."""
    names = list(SYSTEMS)
    quick = list(zip(names, names[shift:] + names[:shift]))
    cases = [
        pytest.param(
            pair, seed, id=f"{' on '.join(pair)}-{seed}", marks=[] if pair in quick and not seed else pytest.mark.sweep
        )
        for pair, seed in itertools.product(PAIRS, SEEDS)
    ]
    return pytest.mark.parametrize(("pair", "seed"), cases)


def seeded(seed, pair):
    return np.random.default_rng([seed, PAIRS.index(pair)])


@over_pairs(shift=4)
def test_polygons_take_the_cells_whose_centres_they_hold(pair, seed):
    random, crs = seeded(seed, pair), SYSTEMS[pair[0]][0]
    map_grid = random_grid(random, pair[1], pair[0])
    polygons = [random_polygon(random, map_grid, pair[0]) for _ in range(8)]
    found, warnings = found_cells(map_grid, polygons, crs, tile_size=16)
    for polygon, cells in zip(polygons, found):
        assert differing_cells(cells, map_grid, polygon, crs) == 0, (map_grid, polygon.wkt)
    assert warnings == []


def is_near_a_pole(points, crs):
    """Where a pole is a line in the CRS, a round trip through a polar map comes back anywhere on that line."""
    longitudes, latitudes = moved(*points.T, crs, LAT_LON)
    back = np.column_stack(moved(longitudes, latitudes, LAT_LON, crs)) - points
    return (np.abs(latitudes) > 89.9) & (np.abs(back).max(axis=1) < 100 * metres(crs))


def places_on(map_grid, line, crs):
    """Columns and rows of points along a line, which are under 1/200 of a cell apart on and near the grid."""
    left, cell, _, top, _, down = map_grid.transform
    period = PERIODS.get(map_grid.crs, 0)
    middle = left + cell * map_grid.shape[1] / 2

    def in_cells(points):
        x, y = moved(*points.T, crs, map_grid.crs)
        back = np.column_stack(moved(x, y, map_grid.crs, crs)) - points
        back[:, 0] -= PERIODS.get(crs, 0) * np.rint(back[:, 0] / PERIODS.get(crs, np.inf))
        x -= period * np.rint((x - middle) / (period or np.inf))
        is_real = (np.abs(back).max(axis=1) < 100 * metres(crs)) | is_near_a_pole(points, crs)
        return np.where(is_real[:, None], np.column_stack([(x - left) / cell, (y - top) / down]), np.nan)

    points = shapely.get_coordinates(shapely.segmentize(line, 20_000 * metres(crs)))
    starts, ends, found = points[:-1], points[1:], [in_cells(points)]
    for _ in range(50):
        first, second = in_cells(starts), in_cells(ends)
        length = np.abs(first - second).max(axis=1, keepdims=True)
        lows, highs = np.fmin(first, second) - length, np.fmax(first, second) + length
        is_near = ((highs > -1) & (lows < map_grid.shape[::-1])).all(axis=1)
        leaves_earth = np.isnan(first[:, 0]) != np.isnan(second[:, 0])
        is_divisible = np.abs(starts - ends).max(axis=1) > 1e-8 * metres(crs)
        is_cut = ((is_near & (length[:, 0] > 0.005)) | leaves_earth) & is_divisible
        # PROJ's Albers leaps over the last kilometres to a pole, and the line goes straight there.
        leaps = is_near & ~is_divisible & (length[:, 0] * cell < 10_000 * metres(map_grid.crs))
        found += [
            np.linspace(*ends, 20_000) for ends in zip(first[leaps], second[leaps]) if np.ptp(ends, 0).max() > 0.005
        ]
        middles = (starts[is_cut] + ends[is_cut]) / 2
        starts, ends = np.concatenate([starts[is_cut], middles]), np.concatenate([middles, ends[is_cut]])
        found.append(in_cells(middles))
        if not len(middles):
            break
    found = np.concatenate(found)
    return np.concatenate([found + np.array([turn * period / cell, 0]) for turn in (-1, 0, 1)])


def cells_at(places, shape, offsets):
    cells = np.zeros(shape, bool)
    for offset in offsets:
        on_grid = ((places + offset >= 0) & (places + offset < shape[::-1])).all(axis=1)
        columns, rows = (places[on_grid] + offset).astype(int).T
        cells[rows, columns] = True
    return cells


@pytest.mark.filterwarnings("ignore:invalid value")
@over_pairs(shift=2)
def test_lines_take_the_cells_that_they_pass_through(pair, seed):
    random, crs = seeded(seed, pair), SYSTEMS[pair[0]][0]
    map_grid = random_grid(random, pair[1], pair[0])
    lines = [random_vertices(random, map_grid, pair[0], random.integers(2, 5)) for _ in range(3)]
    if crs == LAT_LON:  # Along a pole, a line has every longitude or none.
        lines = [line.clip((-np.inf, -89.9999), (np.inf, 89.9999)) for line in lines]
    lines = [shapely.LineString(line) for line in lines if np.ptp(line, axis=0).any()]
    dem, features = map_grid.write("dem.tif", 1.0), vector("lines.gpkg", lines, crs)
    burn_features(dem, features, "out.tif", method="constant", burn_value=0, tile_size=16)
    burned = read("out.tif") == 0

    places = np.concatenate([places_on(map_grid, line, crs) for line in lines])
    well_inside = places[(np.abs(places % 1 - 0.5) < 0.49).all(axis=1)]
    certain = cells_at(well_inside, SHAPE, [(0, 0)])
    possible = cells_at(places, SHAPE, list(itertools.product((-0.01, 0.01), repeat=2)))
    assert not (certain & ~burned).any(), (map_grid, lines)
    assert not (burned & ~possible).any(), (map_grid, lines)
