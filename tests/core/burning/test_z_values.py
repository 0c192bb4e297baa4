from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely

from terraburn.core import TerraburnError, burn_features
from terraburn.core.burning import z_values

import oracles
from geography import LAT_LON, moved
from helpers import SMALL_TILES, UTM, box, each_value_once, raster, read, seeds, vector

GOOD = "LINESTRING Z (0.5 -1.5 99, 2.5 -1.5 99)"


def line(*heights, xs=(0.5, 1.5, 2.5)):
    return shapely.LineString([(x, -0.5, z) for x, z in zip(xs, heights)])


def burned(geometries, terrain=100.0, crs=UTM, nodata=-5555):
    """The first row, and the warnings."""
    dem = raster("dem.tif", np.broadcast_to(terrain, (2, 3)), "f8", nodata)
    Path("f.gpkg").unlink(missing_ok=True)
    summary = burn_features(dem, vector("f.gpkg", geometries, crs), "out.tif", method="z", tile_size=2)
    return read("out.tif")[0].tolist(), summary.warnings


def test_a_layer_whose_z_is_all_zero_is_refused_unless_it_lies_at_sea_level():
    with pytest.raises(TerraburnError, match=r"feature number 1 has a Z of 0.* drawn in 2D.* write it as 0.001"):
        burned([line(0, 0, 0)])
    assert burned([line(0, 0, 0)], 1.0) == ([0, 0, 0], [])


@each_value_once
@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(
    ("z", "shown"), [(-9999, "-9999"), (np.nan, "NaN"), (-3.4e38, "-3.4e+38"), (np.inf, "inf"), (-5555, "-5555")]
)
def test_a_vertex_without_an_elevation_skips_its_feature(z, shown, alone):
    row, warnings = burned([line(99, z, 97)] if alone else [GOOD, line(99, z, 97)])
    assert row == [100, 100, 100]
    assert f"feature number {1 if alone else 2} has a Z of {shown}. That is no elevation" in warnings[0]
    assert len(warnings) == 1


@pytest.mark.parametrize(
    "draped",
    [
        line(99, 0, 97),
        line(99, 98, 0, xs=(0.5, 1.5, 5000)),
        line(0, 0, 0),
        line(0, 0, xs=(-50, 50)),
        "POINT Z (1 -1 0)",
    ],
    ids=["on the DEM", "beyond it", "throughout", "throughout and beyond", "a point"],
)
def test_a_zero_that_is_far_from_the_terrain_is_refused(draped):
    with pytest.raises(TerraburnError, match=r"feature number 2 has a Z of 0\. That is far from the terrain"):
        burned([GOOD, draped])


def test_the_terrain_is_looked_up_from_another_crs():
    def in_degrees(geometry):
        x, y, z = shapely.get_coordinates(geometry, include_z=True).T
        return shapely.LineString(np.column_stack([*moved(x, y, UTM, LAT_LON), z]))

    with pytest.raises(TerraburnError, match=r"', feature number 2 has a Z of 0\. That is far"):
        burned([in_degrees(line(50, 25, 0)), in_degrees(line(0, 25, 50))], [50.0, 25, 1], LAT_LON)


@pytest.mark.parametrize(
    ("heights", "terrain"), [((40, 20, 0), [41.0, 21, 0.5]), ((-990, -999, -1010), [-985.0, -1003, -1000])]
)
def test_a_placeholder_that_the_terrain_bears_out_is_meant(heights, terrain):
    assert burned([line(*heights)], terrain) == (list(heights), [])


def test_far_features_are_not_judged():
    far = [line(0, -9999, xs=(5000, 5001)), "POLYGON Z ((900 0 1, 901 0 2, 901 -1 3, 900 0 1))"]
    assert burned([line(9, 8, 7), *far]) == ([9, 8, 7], [])


@pytest.mark.parametrize("placeholder", [0, -9999, -3.4e38])
def test_a_far_stretch_of_a_line_is_not_judged(placeholder):
    assert burned([line(9, 7, 5, placeholder, xs=(0.5, 2.5, 500, 900))]) == ([9, 8, 7], [])


def test_a_feature_without_z_among_others_is_counted():
    row, (warning,) = burned([line(9, 8, 7), "POINT (0.5 -0.5)"])
    assert (row, "1 of 2 feature(s) were skipped because they have a NULL" in warning) == ([9, 8, 7], True)


def test_a_polygon_with_a_draped_corner_is_told_its_range():
    with pytest.raises(TerraburnError, match=r"feature number 2 .* varies from 0 to 99"):
        burned([GOOD, "POLYGON Z ((0 0 99, 9 0 0, 0 -1 99, 0 0 99))"])


def test_many_features_are_counted():
    with pytest.raises(TerraburnError, match="feature number 4 has a Z of 0, and 2 more are like them"):
        burned([GOOD, *[shapely.force_3d(box(0, 0, 1, 1), 0)] * 5])


FEET, METRES = f"{UTM}+6360", f"{UTM}+5703"  # Both above NAVD88.


def burned_in(dem_crs, crs, geometries, **keywords):
    dem = raster("dem.tif", np.full((3, 3), 10.0), crs=dem_crs)
    summary = burn_features(dem, vector("f.gpkg", geometries, crs), "out.tif", method="z", **keywords)
    return read("out.tif"), summary.warnings


@each_value_once
@pytest.mark.parametrize("shape", [line(40, 40, 40), shapely.force_3d(box(0, 0, 3, 1), 40)])
@pytest.mark.parametrize(
    ("dem_crs", "crs", "z_unit", "expected"),
    [
        (METRES, FEET, "auto", 40 * 1200 / 3937),
        (UTM, FEET, "auto", 40 * 1200 / 3937),
        (FEET, METRES, "auto", 40 * 3937 / 1200),
        (UTM, METRES, "cm", 4000),
        (UTM, FEET, "us-ft", 40),
        (FEET, FEET, "auto", 40),
        (FEET, UTM, "auto", 40),
        (f"{UTM}+5714", f"{UTM}+5715", "auto", -40),  # Heights and depths from mean sea level.
    ],
)
def test_z_is_converted_to_the_dems_unit_and_the_log_says_so(caplog, dem_crs, crs, z_unit, expected, shape):
    with caplog.at_level("INFO", "terraburn"):
        result, warnings = burned_in(dem_crs, crs, [shape], z_unit=z_unit, offset=1)
    assert (result[0].tolist(), warnings) == (pytest.approx([expected - 1] * 3, rel=1e-12), [])
    assert (f"Each Z is multiplied by {expected / 40:.10g}." in caplog.text) == (expected != 40)


def test_the_z_of_a_frame_is_converted_too():
    levee = geopandas.GeoSeries([line(40, 40, 40)], crs=FEET)
    burn_features(raster("dem.tif", [10.0] * 3, crs=METRES), levee, "out.tif", method="z")
    assert read("out.tif")[0] == pytest.approx([12.192] * 3, abs=1e-4)


def test_banks_start_from_the_converted_z():
    result, _ = burned_in(METRES, FEET, [line(40, 40, 40)], bank_width=2, side_slope=1)
    assert result[:, 1] == pytest.approx([12.192, 11.192, 10.192], abs=1e-3)


def test_a_placeholder_is_known_by_the_z_as_it_is_stored():
    result, warnings = burned_in(METRES, FEET, [line(40, -9999, 40)])
    assert (result == 10).all()
    assert "has a Z of -9999. That is no elevation" in warnings[0]


def test_z_from_another_vertical_datum_is_refused():
    with pytest.raises(TerraburnError, match=r"from EGM96 geoid, but .* from North American Vertical Datum 1988"):
        burned_in(METRES, f"{UTM}+5773", [line(40, 40, 40)])


def test_z_in_a_known_unit_needs_the_unit_of_the_dem():
    with pytest.raises(TerraburnError, match=r"whose unit is the US survey foot, needs the unit .* Set Z_UNIT"):
        burned_in("EPSG:2264", "EPSG:2264+6360", [line(40, 40, 40)])


def test_the_ellipsoidal_height_that_every_geojson_claims_changes_no_z():
    result, warnings = burned_in("EPSG:4326+6360", "EPSG:4979", [line(40, 40, 40)])
    assert result[0].tolist() == [40] * 3
    assert "is taken as it is" in warnings[0]


@each_value_once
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


@pytest.mark.parametrize("seed", seeds(5, 24))
def test_each_cell_takes_the_z_of_the_nearest_place_in_any_tiling(seed, monkeypatch):
    """On oblong cells, the nearest segment may lie many columns away, in another tile."""
    monkeypatch.setattr(z_values, "MOST_CELLS", 9)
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
