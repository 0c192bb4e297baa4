import re

import numpy as np
import pyproj
import pytest
import shapely
import shapely.affinity
import shapely.ops

from terraburn.core import burn_features
from terraburn.core.burning import banks, run

import oracles
from helpers import SMALL_TILES, UTM, any_tiling, box, burned_under, each_value_once, raster, read, seeds, vector

every_tiling = pytest.mark.parametrize("tile_size", SMALL_TILES)
DOWN_THE_FIRST_COLUMN = "LINESTRING (0.5 9, 0.5 -9)"


@each_value_once
@every_tiling
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"burn_value": 7, "bank_width": 2}, [7, 7, 7.75, 9.25, 10]),
        ({"burn_value": 3, "bank_width": 2, "method": "relative"}, [7, 7, 7.75, 9.25, 10]),
        ({"burn_value": 7, "bank_width": 5, "side_slope": 1}, [7, 7, 7.5, 8.5, 9.5, 10]),
        ({"burn_value": 7, "bank_width": 1.5, "side_slope": 1}, [7, 7, 7.5, 8.5, 10, 10]),
        ({"burn_value": 12, "bank_width": 5, "side_slope": 2}, [12, 12, 11.75, 11.25, 10.75, 10.25, 10]),
        ({"burn_value": 7, "bank_width": 5, "side_slope": 1, "z_unit": "ft"}, [7, 7, 7 + 0.5 / 0.3048, 10]),
    ],
)
def test_a_cross_section(options, expected, tile_size):
    options = {"method": "constant", "width": 3, "regions": True, "tile_size": tile_size} | options
    result, summary = burned_under(np.full((2, len(expected)), 10), [DOWN_THE_FIRST_COLUMN], **options)
    np.testing.assert_allclose(result, [expected] * 2)
    report = summary.regions
    assert (report["cells"][0], summary.burned_cells) == (4, (result != 10).sum())
    assert report["cut_m3"][0] - report["fill_m3"][0] == pytest.approx(summary.cut_m3 - summary.fill_m3)
    assert options["method"] == "relative" or report["level"][0] == expected[0]
    is_too_narrow = options["bank_width"] == 1.5
    found = ["The highest is 1.5, beside feature number 1" in text for text in summary.warnings]
    assert found == [True] * is_too_narrow


@each_value_once
@every_tiling
@pytest.mark.parametrize(
    "options", [{"offset": 4}, {"method": "relative", "burn_value": 4}, {"method": "z", "offset": 4}]
)
def test_a_lake_bed(options, tile_size):
    lake = shapely.force_3d(box(0, 0, 7, 7), 10)
    result, _ = burned_under(np.full((7, 7), 10), [lake], taper=2, tile_size=tile_size, **options)
    assert result[3].tolist() == [9, 7, 6, 6, 6, 7, 9]


def shape_and_gap(geometry, width, boxes, cell_rule):
    """The cells that a geometry takes, and how far each centre lies outside it."""
    centres = shapely.centroid(boxes)
    if geometry.area:
        is_touched = shapely.area(shapely.intersection(boxes, geometry)) > 1e-11
        return is_touched if cell_rule == "touched" else geometry.contains(centres), geometry.distance(centres)
    is_near = geometry.distance(boxes if cell_rule == "touched" else centres) < width / 2
    return is_near | geometry.intersects(boxes), np.maximum(geometry.distance(centres) - width / 2, 0)


def burned_alone(dem, boxes, geometry, numbers, method, cell_rule):
    """The cells of a feature's shape, its levels there, and those of its bank, with NaN elsewhere."""
    centres = shapely.centroid(boxes)
    is_taken, gaps = shape_and_gap(geometry, numbers["width"], boxes, cell_rule)
    depths = np.full(dem.shape, numbers["amount"])
    if geometry.area and numbers["taper"] and method != "constant":
        depths *= np.minimum(geometry.boundary.distance(centres) / numbers["taper"], 1) * geometry.contains(centres)
    if method == "constant":
        levels = depths
    elif method == "relative":
        levels = dem - depths
    elif method == "statistic":
        levels = np.fmin.reduce(dem[is_taken], initial=np.nan) - depths
    elif geometry.geom_type == "LineString":
        levels = shapely.get_z(geometry.interpolate(geometry.project(centres))) - depths
    else:
        levels = shapely.get_coordinates(geometry, include_z=True)[0, 2] - depths

    bank_width, slope = numbers["bank_width"], numbers["side_slope"]
    if slope is None:
        bank = np.where(gaps < bank_width, levels + (dem - levels) * gaps / (bank_width or 1), np.nan)
    else:
        bank = np.where(gaps <= (bank_width or -1), np.clip(dem, levels - gaps / slope, levels + gaps / slope), np.nan)
    return is_taken, np.where(is_taken, levels, np.nan), np.where(is_taken | (bank == dem), np.nan, bank)


@pytest.mark.parametrize("seed", seeds(8, 80))
def test_equals_the_shapely_oracle_in_any_tiling_and_order(seed, monkeypatch):
    monkeypatch.setattr(run, "MOST_CELLS", 50)
    random = np.random.default_rng(seed)
    shape, size = tuple(random.integers(6, 22, 2)), random.choice([0.5, 1, 3], 2)
    dem = np.where(random.random(shape) < 0.1, np.nan, random.uniform(20, 30, shape))
    boxes = shapely.transform(oracles.cell_boxes(shape), lambda points: points * size)

    def vertices(count):
        on_grid = random.uniform(-0.3, 1.3, (count, 2)) * (shape[1], -shape[0])
        return np.column_stack([on_grid * size, random.uniform(15, 35, count)])

    def polygon():
        flat = shapely.transform(oracles.random_polygon(random, shape), lambda points: points * size)
        return shapely.force_3d(flat, random.uniform(15, 35))

    makers = [polygon, lambda: shapely.LineString(vertices(random.integers(2, 6))), lambda: shapely.Point(vertices(1))]
    geometries = [makers[kind]() for kind in random.choice([0, 0, 1, 2], random.integers(1, 5))]
    count, method = len(geometries), ["statistic", "constant", "relative", "z"][seed % 4]
    fields = {
        "amount": (random.uniform(-6, 6, count) + 25 * (method == "constant")).tolist(),
        "width": (random.uniform(0, 6, count) * (random.random(count) < 0.6)).tolist(),
        "bank_width": (random.uniform(0, 9, count) * (random.random(count) < 0.8)).tolist(),
        "taper": (random.uniform(0, 7, count) * (random.random(count) < 0.6)).tolist(),
        "side_slope": [random.uniform(0.3, 3) if random.random() < 0.5 else None for _ in range(count)],
    }
    apply, cell_rule = random.choice(["always", "lower", "raise"]), random.choice(["center", "touched"])

    def applied(levels):
        is_allowed = {"always": ~np.isnan(dem + levels), "lower": levels < dem, "raise": levels > dem}[apply]
        return np.where(is_allowed, levels, dem)

    rows = [dict(zip(fields, row)) for row in zip(*fields.values())]
    alone = [burned_alone(dem, boxes, *pair, method, cell_rule) for pair in zip(geometries, rows)]
    are_taken, shapes, sides = map(np.array, zip(*alone))
    of_shapes, of_banks = (oracles.winning(levels, dem, apply) for levels in (shapes, sides))
    expected = applied(np.where(are_taken.any(axis=0), of_shapes, of_banks))
    changes = applied(np.fmin(shapes, sides)) - dem

    results = []
    options = {name: name for name in fields if name != "amount"} | {"burn_value": "amount", "offset": "amount"}
    options |= {"method": method, "apply": apply, "cell_rule": cell_rule, "regions": True}
    for step, tile_size, threads in ((1, 64, 1), (-1, int(random.choice([2, 3, 5])), 3)):
        ordered = {name: values[::step] for name, values in fields.items()}
        transform = (0, size[0], 0, 0, 0, -size[1])
        result, summary = burned_under(
            dem, geometries[::step], ordered, transform, tile_size=tile_size, threads=threads, **options
        )
        np.testing.assert_allclose(result, expected, rtol=1e-11)
        report = summary.regions
        assert report["cells"][::step].tolist() == are_taken.sum(axis=(1, 2)).tolist()
        for column, sign in (("cut_m3", -1), ("fill_m3", 1)):
            volumes = np.fmax(sign * changes, 0).sum(axis=(1, 2)) * size.prod()
            np.testing.assert_allclose(report[column][::step], volumes, atol=1e-9)
        results.append(result)
    np.testing.assert_array_equal(*results)


@any_tiling
def test_a_bank_stays_out_of_a_shape_that_changes_nothing(tile_size):
    options = {"method": "constant", "burn_value": "level", "bank_width": "bank", "apply": "lower"}
    fields = {"level": [2, 99], "bank": [4, 0]}
    result, _ = burned_under([10] * 6, [box(0, 0, 1, 1), box(2, 0, 3, 1)], fields, tile_size=tile_size, **options)
    assert result.tolist() == [[2, 3, 10, 7, 9, 10]]


@any_tiling
def test_a_bank_is_neither_shore_nor_sample(tile_size):
    options = {"sample": "shoreline", "statistic": "mean", "bank_width": 2, "fill_voids": True, "tile_size": tile_size}
    result, _ = burned_under([0, 4, -9999, 12, 16, -9999], [box(2, 0, 3, 1)], **options)
    assert result.tolist() == [[2, 7, 8, 9, 14, -9999]]


def test_the_bank_of_a_polygon_far_outside_reaches_in():
    result, summary = burned_under([10] * 3, [box(-40, -5, -30, 5)], method="constant", burn_value=-22, bank_width=32)
    assert (result.tolist(), summary.skipped_regions, summary.warnings) == ([[8.5, 9.5, 10]], 0, [])


def test_a_polygon_and_a_line_of_one_feature_share_one_bank():
    both = "GEOMETRYCOLLECTION Z (POLYGON Z ((0 9 2, 1 9 2, 1 -9 2, 0 -9 2, 0 9 2)), LINESTRING Z (6.5 9 6, 6.5 -9 6))"
    result, summary = burned_under([10] * 7, [both], method="z", width=3, bank_width=4, regions=True, tile_size=2)
    assert result.tolist() == [[2, 3, 5, 7.5, 6.5, 6, 6]]
    assert summary.regions["cut_m3"][0] == (10 - result).sum()


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_lengths_are_metres_on_the_ground(crs):
    to_map = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    (left, right), (top, bottom) = to_map.transform([-81.003, -80.997], [60.002, 59.998])
    transform = (left, (right - left) / 40, 0, top, 0, (bottom - top) / 40)
    rows, columns = np.indices((40, 40)) + 0.5
    to_utm = pyproj.Transformer.from_crs(crs, UTM, always_xy=True)
    centres = shapely.points(*to_utm.transform(left + columns * transform[1], top + rows * transform[5]))
    lake = centres[20, 20].buffer(90, 2)
    files = (
        raster("dem.tif", np.full((40, 40), 10.0), nodata=-1, transform=transform, crs=crs),
        vector("f.gpkg", [lake]),
    )
    metres = lake.boundary.distance(centres) / 0.9996  # The scale of UTM on its central meridian.
    burn_features(*files, "bed.tif", offset=5, taper=50, tile_size=7)
    np.testing.assert_allclose(read("bed.tif"), 10 - np.minimum(metres / 10, 5) * lake.contains(centres), atol=2e-3)
    burn_features(*files, "bank.tif", offset=5, bank_width=70, side_slope=10, tile_size=7)
    np.testing.assert_allclose(read("bank.tif"), 5 + np.minimum(metres / 10, 5) * ~lake.contains(centres), atol=2e-3)


def test_a_polygon_that_is_cropped_for_placing_has_no_false_shore():
    sea = vector("f.gpkg", [shapely.box(-100, 10, -60, 50)], "EPSG:4326")
    dem = raster("dem.tif", np.zeros((5, 5)), nodata=-1, transform=(500_000, 10, 0, 4_000_000, 0, -10))
    burn_features(dem, sea, "out.tif", offset=8, taper=5000)
    assert (read("out.tif") == -8).all()


CROSSING = ["LINESTRING (0.5 -1.5, 2.5 -1.5)", "LINESTRING (1.5 -0.5, 1.5 -2.5)"]


@each_value_once
@every_tiling
@pytest.mark.parametrize("apply", ["always", "raise"])
@pytest.mark.parametrize(("method", "values"), [("constant", [15, 12]), ("relative", [-2, -5])])
def test_levees_that_cross_leave_no_gap(method, values, apply, tile_size):
    options = {"method": method, "burn_value": values, "apply": apply, "tile_size": tile_size}
    result, summary = burned_under(np.full((3, 3), 10), CROSSING, **options)
    assert result[1, 1] == 15 and not summary.warnings


@pytest.mark.parametrize("values", [[12, 12], [8, 6], [8, 12], [10, 12]])
def test_unless_all_features_raise_a_cell_the_lowest_wins(values):
    result, summary = burned_under(np.full((3, 3), 10), CROSSING, method="constant", burn_value=values)
    assert result[1, 1] == min(values) and not summary.warnings


def test_the_banks_of_levees_do_not_cut_into_each_other():
    options = {"method": "constant", "burn_value": 14, "bank_width": 5, "side_slope": 1}
    result, summary = burned_under([10] * 4, [box(0, 0, 1, 1), box(3, 0, 4, 1)], **options)
    assert result.tolist() == [[14, 13.5, 13.5, 14]] and not summary.warnings


@pytest.mark.parametrize(("offset", "expected"), [(0, [12, 15, 12]), (3, [9, 9, 9])])
def test_a_polygon_and_a_line_of_one_feature_overlap_like_two_features(offset, expected):
    wall = shapely.GeometryCollection([shapely.force_3d(box(0, 0, 3, 1), 12), shapely.Point(1.5, -0.5, 15)])
    assert burned_under([10] * 3, [wall], method="z", offset=offset)[0].tolist() == [expected]


@each_value_once
@every_tiling
@pytest.mark.parametrize(("apply", "named"), [("always", ["3"]), ("raise", ["3"]), ("lower", ["1"])])
def test_the_side_slope_that_misses_the_ground_by_most_is_named(apply, named, tile_size):
    dots, levels = [shapely.Point(x, -0.5) for x in (0.5, 1.5, 12.5)], [6, 6, 19]
    options = {"method": "constant", "bank_width": 2, "side_slope": 1, "apply": apply, "tile_size": tile_size}
    _, summary = burned_under(
        [10] * 16, dots, {"name": list("aab")}, burn_value=levels, region_fields="name", **options
    )
    assert re.findall(r"beside feature number (\d)", " ".join(summary.warnings)) == named


def test_lowering_where_cells_may_only_be_raised_is_a_warning():
    _, summary = burned_under(np.full((3, 3), 10), CROSSING, method="relative", burn_value=2, apply="raise")
    (warning,) = summary.warnings
    assert warning.startswith("The burn changed no cell")


@pytest.mark.parametrize("seed", seeds(2, 8))
def test_a_taper_ignores_the_edges_between_pieces(seed):
    """Cutting a piece again leaves a vertex that misses its neighbour's edge by a rounding error."""
    random = np.random.default_rng(seed)
    lake = shapely.affinity.translate(box(1, 1, 19, 19) - box(12, 12, 20, 20) - box(5, 5, 7, 7), 500_000, 4_000_000)
    pieces = [lake]
    for _ in range(4):
        largest = pieces.pop(np.argmax(shapely.area(pieces)))
        x, y = largest.centroid.coords[0]
        knife = shapely.affinity.rotate(shapely.LineString([(x - 50, y), (x + 50, y)]), random.uniform(0, 180))
        pieces += shapely.ops.split(largest, knife).geoms
    options = {"offset": 4, "taper": 5, "transform": (500_000, 1, 0, 4_000_000, 0, -1), "tile_size": 8}
    whole, _ = burned_under(np.full((20, 20), 10), [lake], **options)
    in_pieces, _ = burned_under(np.full((20, 20), 10), pieces, {"id": [1] * len(pieces)}, region_fields="id", **options)
    assert whole.min() < 7
    # Each crack leaves a notch of 1/100 of a cell in the shore.
    np.testing.assert_allclose(in_pieces, whole, atol=0.02)


def test_only_the_regions_with_a_crack_are_left_to_geos(monkeypatch):
    monkeypatch.setattr(banks, "MOST_UNITED_BYTES", 400)
    mended = []
    mend = banks.outline_of_union
    monkeypatch.setattr(banks, "outline_of_union", lambda *given: mended.append(given) or mend(*given))
    seams = [4, 3, 4.005, 4]  # Where the second piece of each lake begins. The first ends at 4.
    firsts = [box(0, 8 * lake, 4, 8 * lake + 7) for lake in range(4)]
    seconds = [box(seam, 8 * lake, 7, 8 * lake + 7) for lake, seam in enumerate(seams)]
    options = {"region_fields": "id", "offset": 4, "taper": 2}
    result, _ = burned_under(np.full((32, 7), 10), firsts + seconds, {"id": [0, 1, 2, 3] * 2}, **options)
    assert result[3::8].tolist() == [[9, 7, 6, 6, 6, 7, 9]] * 4
    assert len(mended) == 1


def test_a_bank_is_measured_only_from_those_widths_of_its_region_that_reach_it(monkeypatch):
    asked = []
    nearest = banks.nearest

    def counting(*arguments):
        found = nearest(*arguments)
        asked.append(len(found.metres))
        return found

    monkeypatch.setattr(banks, "nearest", counting)
    lines = [shapely.LineString([(x, 0), (x, -5)]) for x in range(10, 400, 10)]
    dem = np.full((5, 400), 10)
    options = {"method": "constant", "burn_value": 5, "width": np.linspace(1, 3, 39), "bank_width": 3}
    as_one, _ = burned_under(dem, lines, {"id": [1] * 39}, region_fields="id", **options)
    assert 0 < sum(asked) <= dem.size
    np.testing.assert_array_equal(as_one, burned_under(dem, lines, **options)[0])
