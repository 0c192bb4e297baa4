import numpy as np
import pytest
import shapely

from terraburn.core import burn_features
from terraburn.core.burning import heights, regions

import oracles
from helpers import SMALL_TILES, raster, read, vector


@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(
    ("apply", "ground", "burned", "volume"),
    [("always", 10, [4, 5, 6, 6, 8, 10], "cut_m3"), ("raise", 0, [4, 6, 6, 7, 8, 0], "fill_m3")],
)
def test_a_polygon_and_a_line_of_one_feature_count_a_shared_cell_once(tile_size, apply, ground, burned, volume):
    polygon, line = "POLYGON Z ((1 0 6, 4 0 6, 4 -2 6, 1 -2 6, 1 0 6))", "LINESTRING Z (0.5 -0.5 4, 4.5 -0.5 8)"
    files = (
        raster("dem.tif", np.full((2, 6), ground), "f4", -1),
        vector("f.gpkg", [f"GEOMETRYCOLLECTION Z ({polygon}, {line})"]),
    )
    summary = burn_features(*files, "out.tif", method="z", apply=apply, regions=True, tile_size=tile_size)
    expected = np.array([burned, [ground, 6, 6, 6, ground, ground]])
    assert read("out.tif").tolist() == expected.tolist()
    assert (summary.burned_cells, summary.regions["cells"][0], summary.regions["area_m2"][0]) == (8, 8, 8)
    assert summary.regions[volume][0] == np.abs(expected - ground).sum()


@pytest.mark.parametrize("seed", range(24))
def test_each_cell_takes_the_z_of_the_nearest_place_in_any_tiling(seed, monkeypatch):
    """On oblong cells, the nearest segment may lie many columns away, in another tile."""
    monkeypatch.setattr(heights, "MOST_CELLS", 9)
    random = np.random.default_rng(seed)
    shape, cell_height = (12, 30), random.choice([1, 6])
    lines = [
        shapely.LineString(
            np.column_stack([np.array([15, -6 * cell_height]) + walk.cumsum(axis=0), random.uniform(5, 9, 25)])
        )
        for walk in random.normal(0, (3, 2 * cell_height), (2, 25, 2))
    ]
    files = (
        raster("dem.tif", np.full(shape, 10.0), nodata=-1, transform=(0, 1, 0, 0, 0, -cell_height)),
        vector("f.gpkg", lines),
    )
    width, cell_rule = random.choice([0, 3, 9]), random.choice(["center", "touched"])
    options = {"width": width, "cell_rule": cell_rule, "tile_size": int(random.choice([1, 2, 5, 64]))}
    summary = burn_features(*files, "out.tif", method="z", regions=True, **options)

    boxes = shapely.transform(oracles.cell_boxes(shape), lambda points: points * (1, cell_height))
    centres, own = shapely.centroid(boxes), []
    for line in lines:
        is_near = shapely.distance(line, boxes if cell_rule == "touched" else centres) < width / 2
        z = shapely.get_z(shapely.line_interpolate_point(line, shapely.line_locate_point(line, centres)))
        own.append(np.where(is_near | shapely.intersects(line, boxes), z, 10))
    np.testing.assert_allclose(read("out.tif"), np.min(own, axis=0))
    np.testing.assert_allclose(summary.regions["cut_m3"], (10 - np.array(own)).sum(axis=(1, 2)) * cell_height)


@pytest.mark.parametrize("method", ["statistic", "relative"])
def test_portions_change_neither_the_cells_nor_the_report(method, monkeypatch):
    random = np.random.default_rng(0)
    polygons = [oracles.random_polygon(random, (15, 15)) for _ in range(8)]
    files = (
        raster("dem.tif", random.uniform(0, 9, (15, 15)), nodata=-1),
        vector("f.gpkg", polygons, depth=list(range(8))),
    )
    options = {"method": method, "burn_value": "depth", "regions": True}
    whole = burn_features(*files, "whole.tif", **options)
    monkeypatch.setattr(regions, "MOST_CELLS", 4)
    parts = burn_features(*files, "parts.tif", **options)
    assert np.array_equal(read("whole.tif"), read("parts.tif")) and whole.burned_cells == parts.burned_cells > 50
    np.testing.assert_allclose(whole.regions.to_pandas(), parts.regions.to_pandas())
