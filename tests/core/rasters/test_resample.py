"""Resampled cells against shapely's overlaps and GDAL's warper."""

import math

import numpy as np
import pytest
import shapely
from osgeo import gdal, osr

from terraburn.core.feedback import QuietFeedback
from terraburn.core.geo.grid import Window
from terraburn.core.rasters import resample
from terraburn.core.rasters.opening import open_raster
from terraburn.core.rasters.resample import ResampledRaster

from helpers import UTM, each_value_once, raster, reference, seeds

LAT_LON = "EPSG:4326"
METHODS = ["average", "sum", "bilinear"]


def resampler(path, method, shape, transform, crs):
    grid = raster("grid.tif", np.zeros(shape), "u1", transform=transform, crs=crs)
    return ResampledRaster(open_raster(path), open_raster(grid), method, QuietFeedback())


def resampled(path, method, shape, transform, crs=UTM):
    return resampler(path, method, shape, transform, crs).read_band(Window(0, 0, *shape)).stored


def turned(x, y, size, degrees, shape):
    """The transform of a grid that is centred on a point."""
    cos, sin = size * math.cos(math.radians(degrees)), size * math.sin(math.radians(degrees))
    height, width = shape
    return (x - (cos * width + sin * height) / 2, cos, sin, y - (sin * width - cos * height) / 2, sin, -cos)


def polygons(shape, transform):
    rows, columns = np.indices(shape).reshape(2, -1)
    left, a, b, top, c, d = transform
    cells = shapely.box(columns, rows, columns + 1, rows + 1)
    return shapely.transform(cells, lambda points: points @ np.array([[a, c], [b, d]]) + [left, top])


def by_shapely(values, sources, targets, method):
    has_value = ~np.isnan(values.ravel())
    sources, values = sources[has_value], values.ravel()[has_value]
    areas = shapely.area(shapely.intersection(targets[:, None], sources))
    covered = np.where(areas.sum(axis=1) > 1e-9, areas.sum(axis=1), np.nan)
    if method == "average":
        return areas @ values / covered
    return np.where(np.isnan(covered), np.nan, areas @ (values / shapely.area(sources)))


def speckled(shape, seed=0):
    random = np.random.default_rng(seed)
    return np.where(random.random(shape) < 0.2, np.nan, random.uniform(1, 100, shape))


@pytest.mark.parametrize("method", ["average", "sum"])
@pytest.mark.parametrize("seed", seeds(4, 12))
def test_overlaps_are_those_of_shapely(method, seed):
    random = np.random.default_rng(seed)
    values = speckled((9, 11), seed)
    own = turned(0, 0, 1, random.choice([0, 0, 180, 20]), values.shape)
    theirs = turned(*random.uniform(-1, 1, 2), random.choice([0.3, 1, 2.7]), random.choice([0, 90, 33]), (10, 12))
    found = resampled(raster("v.tif", values, transform=own), method, (10, 12), theirs)
    expected = by_shapely(values, polygons(values.shape, own), polygons((10, 12), theirs), method)
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-5, atol=1e-9)


@each_value_once
@pytest.mark.parametrize("method", ["average", "sum"])
@pytest.mark.parametrize("size", [20_000, 150_000])
def test_curved_cells_are_followed(method, size):
    values, own = speckled((5, 5)), (-83.5, 1, 0, 52.5, 0, -1)
    theirs = turned(500_000, 5_540_000, size, 0, (12, 12))
    move = osr.CoordinateTransformation(reference(LAT_LON), reference(UTM))
    sources = shapely.transform(
        shapely.segmentize(polygons((5, 5), own), 0.02), lambda points: np.array(move.TransformPoints(points))[:, :2]
    )
    found = resampled(raster("v.tif", values, transform=own, crs=LAT_LON), method, (12, 12), theirs)
    expected = by_shapely(values, sources, polygons((12, 12), theirs), method)
    np.testing.assert_allclose(np.nan_to_num(found.ravel()), np.nan_to_num(expected), rtol=0.012, atol=0.15)


@pytest.mark.parametrize(
    ("method", "size", "crs"),
    [("bilinear", 7, UTM), ("bilinear", 1e-4, LAT_LON), ("average", 70, UTM), ("sum", 70, UTM)],
)
def test_as_gdals_warper(method, size, crs):
    path = raster("v.tif", speckled((60, 60)), nodata=np.nan, transform=turned(500_000, 4_427_757, 30, 0, (60, 60)))
    theirs = turned(*((500_003, 4_427_751) if crs == UTM else (-81, 40)), size, 0, (20, 20))
    left, _, _, top, _, _ = theirs
    bounds = (left, top - 20 * size, left + 20 * size, top)
    options = {"outputBounds": bounds, "width": 20, "height": 20, "dstSRS": crs, "errorThreshold": 0}
    with gdal.ExceptionMgr():
        expected = gdal.Warp("", path, format="MEM", resampleAlg=method, **options).ReadAsArray()
    np.testing.assert_allclose(resampled(path, method, (20, 20), theirs, crs), expected, rtol=1e-4)


WORLD = ((36, 72), (-180, 5, 0, 90, 0, -5), LAT_LON)
WORLD_FROM_0 = ((36, 72), (-2.5, 5, 0, 90, 0, -5), LAT_LON)
FIJI = ((20, 30), (178.55, 0.1, 0, -16, 0, -0.1), LAT_LON)
FIJI_UTM = ((50, 60), (600_000, 8000, 0, 8_300_000, 0, -8000), "EPSG:32760")
ARCTIC = ((21, 21), (-1_030_000, 100_000, 0, 1_040_000, 0, -100_000), "EPSG:3413")
MOLLWEIDE = ((37, 73), (-18_250_000, 500_000, 0, 9_250_000, 0, -500_000), "ESRI:54009")
PAIRS = [
    (WORLD, ((60, 120), (0, 3, 0, 90, 0, -3), LAT_LON)),
    (WORLD_FROM_0, ((26, 52), (-180, 7, 0, 91, 0, -7), LAT_LON)),  # More than a turn.
    (WORLD_FROM_0, MOLLWEIDE),
    (FIJI, WORLD),
    (FIJI, FIJI_UTM),
    (FIJI, ((20, 401), (-20_037_508.342789244, 100_000, 0, -1_000_000, 0, -100_000), "EPSG:3857")),
    (FIJI_UTM, WORLD),
    (FIJI_UTM, MOLLWEIDE),
    (ARCTIC, WORLD),
    (((3, 72), *WORLD[1:]), ((40, 40), (-2_000_000, 100_000, 0, 2_000_000, 0, -100_000), "EPSG:3413")),
    (((1, 1), (-81.5, 1, 0, 41, 0, -1), LAT_LON), ((300, 300), turned(500_000, 4_483_000, 600, 30, (300, 300)), UTM)),
    (((300, 300), (500_000, 0.01, 0, 4_000_000, 0, -0.01), UTM), WORLD),
]


def source_on(grid):
    shape, transform, crs = grid
    values = np.random.default_rng(1).uniform(1, 100, shape)
    return raster("v.tif", values, transform=transform, crs=crs), values


@pytest.mark.parametrize(("own", "theirs"), PAIRS)
def test_a_sum_keeps_the_total(own, theirs):
    path, values = source_on(own)
    assert np.nansum(resampled(path, "sum", *theirs)) == pytest.approx(values.sum(), rel=1e-11)


def test_the_cell_that_a_map_spreads_all_round_its_rim():
    disc = ((27, 27), (-13_500_000, 1_000_000, 0, 13_500_000, 0, -1_000_000), "+proj=laea +lat_0=52 +lon_0=11")
    path, values = source_on(WORLD)
    assert np.nansum(resampled(path, "sum", *disc)) == pytest.approx(values.sum(), rel=1e-8)


@each_value_once
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("own", "theirs"), PAIRS)
def test_no_bit_depends_on_the_window(method, own, theirs):
    reader = resampler(source_on(own)[0], method, *theirs)
    whole = Window(0, 0, *theirs[0])
    expected = reader.read_band(whole).stored
    cells = np.argwhere(~np.isnan(expected)).tolist() or [[0, 0]]
    for side, (top, left) in zip([1, 2, 3, 17], [cells[0], cells[-1], cells[len(cells) // 2], cells[len(cells) // 3]]):
        window = Window(top, left, side, side).overlap(whole)
        np.testing.assert_array_equal(reader.read_band(window).stored, expected[window.slices_in(whole)])


@each_value_once
@pytest.mark.parametrize("method", ["bilinear", "average"])
@pytest.mark.parametrize("theirs", [FIJI_UTM, ARCTIC, WORLD])
def test_a_level_world_stays_level_and_whole(method, theirs):
    path = raster("v.tif", np.full(WORLD_FROM_0[0], 0.1), transform=WORLD_FROM_0[1], crs=LAT_LON)
    assert (resampled(path, method, *theirs) == 0.1).all()


def test_a_source_is_followed_to_the_edge_of_its_map():
    path = raster("v.tif", np.ones(MOLLWEIDE[0]), transform=MOLLWEIDE[1], crs=MOLLWEIDE[2])
    reader = resampler(path, "average", (16, 16), (176, 0.5, 0, 70, 0, -0.5), LAT_LON)
    assert all((reader.read_band(Window(top, 6, 4, 4)).stored == 1).all() for top in range(0, 16, 4))


def test_bilinear_goes_on_across_the_ends_of_a_world():
    path = raster("v.tif", [[0, 10, 20, 40]], "f4", transform=(0, 90, 0, 90, 0, -180), crs=LAT_LON)
    assert resampled(path, "bilinear", (1, 2), (-45, 45, 0, 10, 0, -20), LAT_LON).tolist() == [[30, 10]]


def test_rounding_gives_no_value_to_a_neighbour():
    path = raster("v.tif", [[9, np.nan, 18]], transform=(0.1, 0.3, 0, 0.7, 0, -0.3))
    found = resampled(path, "sum", (4, 9), (0.1, 0.1, 0, 0.7, 0, -0.1))
    np.testing.assert_allclose(found, [[1] * 3 + [np.nan] * 3 + [2] * 3] * 3 + [[np.nan] * 9])


@each_value_once
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
def test_scaled_bands_are_read_in_bounded_pieces(method, interleave, monkeypatch):
    stored = np.random.default_rng(2).integers(0, 9, (2, 200, 300))
    path = raster("v.tif", stored, "u1", nodata=0, scale=(0.5, 7), options=[f"INTERLEAVE={interleave}"])
    theirs = ((6, 8), turned(150, -100, 45, 10, (6, 8)), UTM)
    real = np.where(stored == 0, np.nan, stored * 0.5 + 7)
    expected = [resampled(raster("real.tif", band), method, *theirs) for band in real]

    monkeypatch.setattr(resample, "CHUNK_CELLS", 4096)
    monkeypatch.setattr(resample, "MAX_READ_CELLS", 4096)
    reader = resampler(path, method, *theirs)
    windows, read_cube = [], reader.source.read_cube
    reader.source.read_cube = lambda window, places: windows.append(window) or read_cube(window, places)
    np.testing.assert_allclose([cells.stored for cells in reader.read(Window(0, 0, 6, 8), [0, 1])], expected)
    assert max(math.prod(window.shape) for window in windows) <= 4096
