import numpy as np
import pytest
from osgeo import gdal, osr

from terraburn.core import TerraburnError, burn, zonal_statistics
from terraburn.core.rasters import align

from helpers import UTM, each_value_once, raster, read, reference


def seen(dem, mask, **keywords):
    """The mask as it lies on the DEM's grid, with 0 where it is missing."""
    values = {int(value): int(value) for value in np.unique(read(mask))}
    burn(dem, mask, "out.tif", method="constant", burn_values=values, **keywords)
    return read("out.tif")


def blank(shape, **keywords):
    return raster("dem.tif", np.zeros(shape, "i4"), nodata=-1, **keywords)


@each_value_once
@pytest.mark.parametrize("tile_size", [1, 4, None])
@pytest.mark.parametrize(
    ("shift", "expected"), [(1e-9, [1, 2, 3, 4, 0]), (3, [0, 0, 0, 1, 2]), (-3.0005, [4, 0, 0, 0, 0])]
)
def test_one_lattice_needs_no_align(shift, expected, tile_size):
    mask = raster("mask.tif", [1, 2, 3, 4], transform=(shift, 1, 0, 0, 0, -1))
    assert seen(blank((2, 5)), mask, tile_size=tile_size).tolist() == [expected, [0] * 5]


@pytest.mark.parametrize("tile_size", [1, 3, None])
def test_half_a_cell_is_stated_unless_aligned(tile_size):
    dem, mask = (
        blank((1, 4), transform=(0.1, 0.3, 0, 0, 0, -1)),
        raster("mask.tif", [1, 2, 3], transform=(0.25, 0.3, 0, 0, 0, -1)),
    )
    with pytest.raises(TerraburnError, match=r"shifted by 0\.5 of a cell across and 0 of a cell down.*ALIGN"):
        seen(dem, mask)
    assert seen(dem, mask, align=True, tile_size=tile_size).tolist() == [[1, 2, 3, 0]]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"transform": (0, 2, 0, 0, 0, -2)}, "its cells are 2 x 2, not 1 x 1"),
        ({"transform": (0, 1.00001, 0, 0, 0, -1)}, r"1\.00001 x 1"),
        ({"crs": "EPSG:26917"}, "its CRS is EPSG:26917, not EPSG:32617"),
        ({"transform": (1000, 1, 0, 0, 0, -1)}, "do not overlap"),
    ],
)
def test_other_grids_are_described(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        seen(blank((1, 1000)), raster("mask.tif", np.ones((1, 1000), "u1"), **keywords))


def test_thin_strips_that_cross_do_overlap():
    mask = raster("mask.tif", np.ones((1000, 1), "u1"), transform=(7, 1, 0, 7, 0, -1))
    assert np.flatnonzero(seen(blank((1, 1000)), mask)).tolist() == [7]


@pytest.mark.parametrize(
    "crs", ["+proj=utm +zone=17 +datum=WGS84", "+proj=utm +zone=17 +ellps=WGS84", f"{UTM}+5703", None]
)
def test_one_crs_spelled_another_way(crs):
    assert seen(blank((1, 2)), raster("mask.tif", [1, 2], crs=crs)).tolist() == [[1, 2]]


def test_a_south_up_mask_is_on_the_same_lattice():
    assert seen(blank((2, 2)), raster("m.tif", [[1, 2], [3, 4]], transform=(0, 1, 0, -2, 0, 1))).tolist() == [
        [3, 4],
        [1, 2],
    ]


@pytest.mark.parametrize("tile_size", [1, None])
def test_longitudes_from_0_to_360(tile_size):
    dem = blank((1, 4), transform=(-180, 90, 0, 45, 0, -90), crs="EPSG:4326")
    mask = raster("mask.tif", [1, 2, 3, 4], transform=(0, 90, 0, 45, 0, -90), crs="OGC:CRS84")
    assert seen(dem, mask, tile_size=tile_size).tolist() == [[3, 4, 1, 2]]


def test_a_raster_of_more_than_one_turn_keeps_its_last_column():
    grid = {"transform": (-225, 90, 0, 45, 0, -90), "crs": "EPSG:4326"}
    assert seen(blank((1, 5), **grid), raster("mask.tif", [1, 2, 3, 4, 5], **grid)).tolist() == [[1, 2, 3, 4, 5]]


def test_mercator_beyond_the_antimeridian():
    half = np.pi * 6378137
    dem = blank((1, 4), transform=(half - 20, 10, 0, 0, 0, -10), crs="EPSG:3857")
    mask = raster("mask.tif", [1, 2], transform=(-half, 10, 0, 0, 0, -10), crs="EPSG:3857")
    assert seen(dem, mask, align=True).tolist() == [[0, 0, 1, 2]]


@each_value_once
@pytest.mark.parametrize("tile_size", [37, None])
@pytest.mark.parametrize("transform", [(4e5, 900, 0, 6.7e6, 0, -900), (4e5, 700, 300, 6.68e6, 300, -700)])
def test_another_crs_equals_transforming_every_centre(transform, tile_size, monkeypatch):
    monkeypatch.setattr(align, "MAX_READ_CELLS", 500)
    labels = np.random.default_rng(0).integers(1, 9, (90, 200))
    mask = raster("mask.tif", labels, "u1", transform=(-82.5, 0.01, 0, 60.3, 0, -0.01), crs="EPSG:4326")
    rows, columns = np.indices((120, 130)).reshape(2, -1) + 0.5
    centres = [gdal.ApplyGeoTransform(transform, *cell) for cell in zip(columns, rows)]
    x, y, _ = np.array(osr.CoordinateTransformation(reference(UTM), reference("EPSG:4326")).TransformPoints(centres)).T
    column, row = np.floor((x + 82.5) / 0.01).astype(int), np.floor((60.3 - y) / 0.01).astype(int)
    expected = np.pad(labels, 1)[(row + 1).clip(0, 91), (column + 1).clip(0, 201)]
    assert 0.2 < (expected > 0).mean() < 1
    assert (
        seen(blank((120, 130), transform=transform), mask, align=True, tile_size=tile_size).ravel() == expected
    ).all()


def test_the_reference_sets_the_grid_and_else_the_finest_raster():
    coarse, fine = raster("v.tif", [10.0], transform=(0, 2, 0, 0, 0, -2)), raster("g.tif", [[1, 1], [1, 2]])
    assert zonal_statistics(coarse, fine, align=True)["v_sum"].tolist() == [7.5, 2.5]
    table = zonal_statistics(coarse, fine, align=True, reference=coarse)
    assert (table["g"].tolist(), table.warnings) == ([2], [])
