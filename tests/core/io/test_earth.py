import numpy as np
import pytest

from terraburn.core import zonal_statistics

from helpers import raster


def areas(labels, transform, crs):
    return zonal_statistics(groupers=raster("g.tif", labels, "i4", None, transform, crs), tile_size=7)["area_m2"]


def test_degree_cells_on_the_ellipsoid():
    found = areas(np.arange(61)[::-1, None], (0, 1, 0, 61, 0, -1), "EPSG:4326") / 1e6
    assert (found[0], found[60]) == pytest.approx((12_308.464, 6_123.141), abs=5e-4)


@pytest.mark.parametrize(("rows", "top", "step"), [(2, 90, -90), (180, -90, 1), (181, 90.5, -1)])
def test_the_whole_earth(rows, top, step):
    assert areas(np.ones((rows, 1)), (-180, 360, 0, top, 0, step), "EPSG:4326")[0] == pytest.approx(
        5.10065621724e14, 1e-11
    )


def test_a_rotated_lat_lon_grid():
    upright = areas(np.arange(20)[:, None], (0, 0.01, 0, 60, 0, -0.01), "EPSG:4326")
    assert areas(np.arange(20), (0, 0, 0.01, 60, -0.01, 0), "EPSG:4326") == pytest.approx(upright, 1e-8)


def test_oblong_cells():
    assert areas([1] * 11 + [2] * 7, (0, 10, 0, 0, 0, -5), "EPSG:32617").tolist() == [550, 350]


@pytest.mark.parametrize("crs", ["EPSG:2264", "EPSG:2264+5703"])
def test_feet(crs):
    assert areas([1], (0, 10, 0, 0, 0, -10), crs)[0] == pytest.approx(100 * (1200 / 3937) ** 2)


def test_no_crs_no_area():
    assert np.isnan(areas([1], (0, 10, 0, 0, 0, -10), None)[0])
