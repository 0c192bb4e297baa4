"""Polygons by either cell rule, tile by tile."""

import numpy as np
import pytest
import shapely
from osgeo import gdal

from terraburn.core.kernels.geometry import coverage, polygons
from terraburn.core.kernels.geometry.clipping import clip
from terraburn.core.kernels.geometry.shapes import OWNER
from terraburn.core.kernels.geometry.wkb import from_wkb

import oracles
from helpers import raster, read, seeds, sweep, vector

SHAPE = (23, 29)


def weights(geometries, cell_rule, tile_size):
    """All geometries as one owner."""
    shapes = from_wkb([geometry.wkb for geometry in geometries], 2)
    shapes.points[:, 1] *= -1
    shapes.paths[:, OWNER] = 0
    result = np.zeros(SHAPE)
    for top in range(0, SHAPE[0], tile_size):
        for left in range(0, SHAPE[1], tile_size):
            tile = result[top : top + tile_size, left : left + tile_size]
            near = clip(shapes, top, left, top + tile.shape[0], left + tile.shape[1])
            if near:
                runs, shares = coverage.fractions(near, (top, left, *tile.shape))
                runs = polygons.centres(near, (top, left, *tile.shape)) if cell_rule == "center" else runs
                for index, (row, start, end, _) in enumerate(runs):
                    tile[row, start:end] += shares[index] if cell_rule == "fraction" else 1
    return result


@pytest.mark.parametrize("cell_rule", ["center", "touched"])
@pytest.mark.parametrize("seed", [seed if seed in (0, 3, 10, 24) else sweep(seed) for seed in range(25)])
def test_equals_gdals_rasterizer(seed, cell_rule):
    polygon = oracles.random_polygon(np.random.default_rng(seed), SHAPE)
    with gdal.Open(raster("gdal.tif", np.zeros(SHAPE, "u1")), gdal.GA_Update) as dataset:
        gdal.Rasterize(dataset, vector("p.gpkg", [polygon]), burnValues=[1], allTouched=cell_rule == "touched")
    assert (weights([polygon], cell_rule, 1 + seed) == read("gdal.tif")).all()


@pytest.mark.parametrize("seed", [seed if seed in (0, 9, 16, 29, 44, 58) else sweep(seed) for seed in range(60)])
def test_fractions_of_self_crossing_and_overlapping_rings_equal_shapelys(seed):
    random = np.random.default_rng(seed)
    # On a coarse lattice, edges often coincide or meet in cell corners.
    snap = (lambda ring: ring) if seed % 2 else (lambda ring: np.round(ring / 4.5) * 4.5)
    rings = [snap(random.uniform((-5, -28), (34, 5), (random.integers(3, 9), 2))) for _ in range(1 + seed % 3)]
    pieces = shapely.get_parts(shapely.polygonize([shapely.union_all([shapely.LinearRing(ring) for ring in rings])]))
    tangles = [shapely.Polygon(ring) for ring in rings]
    inside = [piece for piece in pieces if any(is_odd(ring, *piece.point_on_surface().coords[0]) for ring in rings)]
    expected = sum((oracles.coverage(piece, SHAPE, "fraction") for piece in inside), np.zeros(SHAPE))
    np.testing.assert_allclose(weights(tangles, "fraction", 1 + seed // 2), expected, atol=1e-10)


def is_odd(ring, x, y):
    edges = zip(ring, np.roll(ring, 1, axis=0))
    return sum(x < a[0] + (y - a[1]) * (b[0] - a[0]) / (b[1] - a[1]) for a, b in edges if (a[1] > y) != (b[1] > y)) % 2


@pytest.mark.parametrize("cell_rule", ["center", "fraction"])
def test_a_mesh_covers_every_cell_once(cell_rule):
    seeds = shapely.MultiPoint(np.random.default_rng(0).integers((0, -46), (58, 0), (40, 2)) / 2)
    mesh = shapely.get_parts(shapely.voronoi_polygons(seeds))
    np.testing.assert_allclose(sum(weights([polygon], cell_rule, 10) for polygon in mesh), 1, atol=1e-10)
    assert (weights(mesh, cell_rule, 10) == 1).all()


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_each_owner_gets_the_centres_that_shapely_finds_in_it(seed):
    random = np.random.default_rng(seed)
    geometries = [oracles.random_polygon(random, SHAPE) for _ in range(4)]
    shapes = from_wkb([geometry.wkb for geometry in [*geometries, shapely.LineString([(0, 0), (20, -20)])]], 2)
    shapes.points[:, 1] *= -1
    found = np.zeros((len(geometries), 15, 20))
    for row, start, end, owner in polygons.centres(shapes, (3, 5, 15, 20)):
        found[owner, row, start:end] += 1
    assert (found == [oracles.coverage(geometry, SHAPE, "center")[3:18, 5:25] for geometry in geometries]).all()


def test_edges_point_down_and_leave_out_level_edges_and_those_of_other_rows():
    geometries = [shapely.Point(1, 1), shapely.Polygon([(0, 0), (4, 0), (8, 2), (9, 5), (0, 4)])]
    table = polygons.edge_table(from_wkb([geometry.wkb for geometry in geometries], 2), (0, 0, 2, 1))
    assert table.edges.tolist() == [[4, 0, 8, 2, 2], [0, 0, 0, 4, 0]]
    assert table.owners[table.parts].tolist() == [1, 1]
