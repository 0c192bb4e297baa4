"""No input may crash the host. With NUMBA_BOUNDSCHECK=1, an index beyond an array fails these tests instead.

Whole jobs run on odd grids all over the Earth, with many widths and banks, and with vertices where none should be.
Each is refused, or gives the same result in any tiling, but for the rough widths at a world map's curved edge.
TERRABURN_SEEDS widens the sweep.
"""

import os
from functools import partial

import geopandas
import numpy as np
import pytest
import shapely

from terraburn.core import (
    TerraburnError,
    burn_features,
    burn_rivers,
    burn_surface,
    flatten_lakes,
    open_culverts,
    raise_levees,
    remove_depressions,
    route_flow,
    storage_curves,
    zonal_statistics,
)

from geography import LAT_LON, MapGrid, moved
from helpers import raster, read, sweep

SEEDS = int(os.environ.get("TERRABURN_SEEDS", 2))
# A CRS, the longitude and latitude of the grid's middle, and the side of a cell.
PLACES = {
    "utm": ("EPSG:32617", -81, 40, 30),
    "polar": ("EPSG:3413", -45, 72, 30),
    "the pole": ("EPSG:3413", 0, 90, 5000),
    "mercator": ("EPSG:3857", 179.99, 65, 100),
    "albers": ("EPSG:5070", -120, 47, 1000),
    "mollweide": ("ESRI:54009", 120, 50, 5000),
    "edge of the map": ("ESRI:54009", 175, 60, 20_000),
    "degrees": (LAT_LON, 10, 60, 0.001),
    "antimeridian": (LAT_LON, 180, -40, 0.01),
    "up to the pole": (LAT_LON, 30, 88, 0.125),
}
SHAPE = (32, 40)
ODD_NUMBERS = [0.0, 5e-324, 1e-300, 1e15, -1e300, np.inf, np.nan]


class Scene:
    """A rough DEM with voids, and features that crowd into a few of its cells."""

    def __init__(self, place, seed):
        self.has_rough_widths = place == "edge of the map"  # The scale jumps where the Earth ends.
        self.random = random = np.random.default_rng([seed, list(PLACES).index(place)])
        crs, longitude, latitude, cell = PLACES[place]
        self.map_grid = MapGrid.around(crs, longitude, latitude, cell, SHAPE)
        x, _, _, y, _, _ = self.map_grid.transform
        if random.random() < 0.3 and crs != LAT_LON:
            self.map_grid = self.map_grid._replace(transform=(x, cell, 0.3 * cell, y, 0.1 * cell, -0.6 * cell))
        elif random.random() < 0.3 and place == "utm":
            self.map_grid = self.map_grid._replace(transform=(0, cell, 0, 0, 0, -cell))
        self.cell_metres = cell * 111_000 if crs == LAT_LON else cell
        heights = random.choice([np.nan, 0, -9999, *random.uniform(5, 50, 40)], SHAPE)
        self.dem = raster("dem.tif", heights, "f4", None, self.map_grid.transform, crs)
        self.count = int(random.choice([3, 40, 90]))

    def features(self, kinds):
        random, crs = self.random, str(self.random.choice([self.map_grid.crs, self.map_grid.crs, LAT_LON]))
        spread = random.choice([0.01, 2, 15, 200])
        geometries = []
        for kind in random.choice(kinds, self.count):
            in_cells = random.normal((20, 16), spread, (random.integers(3, 7), 2))
            if random.random() < 0.5:
                in_cells = np.round(in_cells * 2) / 2  # On the borders and the centres of cells.
            vertices = np.column_stack(moved(*self.map_grid.to_map(*in_cells.T), self.map_grid.crs, crs))
            if random.random() < 0.05:
                vertices[1, random.integers(2)] = random.choice(ODD_NUMBERS)
            vertices = np.column_stack([vertices, np.full(len(vertices), random.uniform(5, 50))])
            with np.errstate(invalid="ignore"):
                geometries.append(getattr(shapely, kind)(vertices))
        return geopandas.GeoSeries(geometries, crs=crs)  # A GeoPackage cannot store an infinite extent.

    def lengths(self):
        """For each feature: none, one for all, or each its own, from a sliver of a cell to far beyond the grid."""
        metres = self.cell_metres * self.random.choice([0, 0.01, 1, 6, 14, 300])
        return metres * self.random.uniform(1, self.random.choice([1, 1.1, 3]), self.count)

    def assert_same_in_any_tiling(self, job):
        """The job takes a tile size, and gives some numbers."""
        results = []
        for tile_size in (None, int(self.random.choice([5, 16]))):
            try:
                results.append(job(tile_size=tile_size))
            except TerraburnError as error:
                results.append(str(error))
        if isinstance(results[0], str):
            assert results[0] == results[1]
        elif self.has_rough_widths:
            assert results[0].shape == results[1].shape
        else:
            np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-6)


def burned(function, *inputs, **keywords):
    function(*inputs, "out.tif", regions=True, **keywords)
    return read("out.tif")


# The quick run has each place once, with one of the first two seeds.
everywhere = pytest.mark.parametrize(
    ("place", "seed"),
    [
        (place, seed) if seed == 1 - number % 2 else sweep(place, seed)
        for number, place in enumerate(PLACES)
        for seed in range(SEEDS)
    ],
)


@everywhere
def test_rivers(place, seed):
    scene = Scene(place, seed)
    banks = scene.lengths()
    options = {
        "method": scene.random.choice(["cut", "fit"]),
        "width": scene.lengths(),
        "bank_width": banks,
        "side_slope": scene.random.uniform(1, 9, scene.count) if banks.all() and seed % 2 else None,
        "min_slope": scene.random.choice([0, 1e-4]),
        "fill_voids": seed % 3 == 0,
    }
    scene.assert_same_in_any_tiling(
        partial(burned, burn_rivers, scene.dem, scene.features(["LineString"]), depth=1, **options)
    )


@everywhere
def test_depressions(place, seed):
    scene = Scene(place, seed)
    options = {
        "sinks": scene.features(["LineString", "MultiPoint", "Polygon"])[:3],
        "max_length": scene.lengths()[0],
        "holes": scene.random.choice(["cross", "drain"]),
        "breaches": True,
        "depressions": True,
    }

    def drained(tile_size):
        remove_depressions(scene.dem, "out.tif", tile_size=tile_size, **options)
        return read("out.tif")

    scene.assert_same_in_any_tiling(drained)


@everywhere
def test_flow(place, seed):
    scene = Scene(place, seed)
    points = scene.features(["MultiPoint"]).explode(ignore_index=True)
    options = {
        "sinks": scene.features(["LineString", "MultiPoint", "Polygon"])[:3] if seed % 3 == 1 else None,
        "outlets": points[:9] if scene.random.random() < 0.5 else None,
        "snap": scene.lengths()[0],
        "threshold": 9 * scene.cell_metres**2 / 1e6,
        "holes": scene.random.choice(["cross", "drain"]),
        "streams": True,
        "catchments": True,
    }

    def routed(tile_size):
        rasters = {name: f"{name}.tif" for name in ("accumulation", "basins", "hand")}
        route_flow(scene.dem, tile_size=tile_size, **rasters, **options)
        return np.array([read(path) for path in rasters.values()])

    scene.assert_same_in_any_tiling(routed)


@everywhere
def test_features(place, seed):
    scene = Scene(place, seed)
    method = scene.random.choice(["statistic", "relative", "z", "ends"])
    features = scene.features(["LineString"] if method == "ends" else ["LineString", "Polygon", "MultiPoint"])
    options = {name: scene.lengths() for name in ("width", "bank_width", "taper", "end_radius")}
    options |= {"method": method, "cell_rule": scene.random.choice(["center", "touched"]), "burn_value": 2, "offset": 1}
    scene.assert_same_in_any_tiling(partial(burned, burn_features, scene.dem, features, **options))


@everywhere
def test_short_tools(place, seed):
    scene = Scene(place, seed)
    lakes, lines = scene.features(["Polygon"]), scene.features(["LineString"])
    width, slope = scene.lengths()[:2]
    tools = [
        partial(flatten_lakes, scene.dem, lakes),
        partial(open_culverts, scene.dem, lines, width=width),
        partial(raise_levees, scene.dem, lines, width=width, side_slope=slope / 10),
    ]

    def burned(tool, tile_size):
        tool("out.tif", tile_size=tile_size)
        return read("out.tif")

    for tool in tools:
        scene.assert_same_in_any_tiling(partial(burned, tool))


@everywhere
def test_surfaces(place, seed):
    scene = Scene(place, seed)
    options = {
        "survey": scene.features(["LineString", "Polygon", "MultiPoint"]),
        "area": scene.features(["Polygon"]) if scene.random.random() < 0.6 else None,
        "centerline": scene.features(["LineString"]) if scene.random.random() < 0.5 else None,
        "blend": scene.lengths()[0],
    }

    def surfaced(tile_size):
        burn_surface(scene.dem, "out.tif", tile_size=tile_size, **options)
        return read("out.tif")

    scene.assert_same_in_any_tiling(surfaced)


@everywhere
def test_storage(place, seed):
    scene = Scene(place, seed)
    zones = scene.features(["Polygon"])
    scene.assert_same_in_any_tiling(
        lambda tile_size: storage_curves(scene.dem, zones, tile_size=tile_size)["volume_m3"]
    )


@everywhere
def test_zones(place, seed):
    scene = Scene(place, seed)
    zones = scene.features(["LineString", "Polygon", "MultiPoint"])
    options = {"width": scene.lengths(), "cell_rule": scene.random.choice(["auto", "center", "touched", "fraction"])}

    def sums(tile_size):
        return zonal_statistics(scene.dem, zones=zones, statistics="sum,median", tile_size=tile_size, **options)[
            "dem_sum"
        ]

    scene.assert_same_in_any_tiling(sums)
