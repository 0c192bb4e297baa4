import numpy as np
import pyproj
import pytest

from terraburn.core import TerraburnError

from drained import ND, between_walls, scene
from helpers import any_tiling, info, raster
from routed import S, as_pyflwdir, routed

DEGREES = {"crs": "EPSG:4326", "transform": (0, 1, 0, 80, 0, -1)}
SLOPE = between_walls([99, 4, 3, 2, 1])


def test_areas_and_lengths_are_those_on_the_ellipsoid():
    result = routed([[S]] * 79 + [[0]], "u1", DEGREES, d8=True, unit="km2", threshold=1, tile_size=16)
    earth = pyproj.Geod(ellps="WGS84")
    longitudes = np.linspace(0, 1, 200)
    area, _ = earth.polygon_area_perimeter([*longitudes, *longitudes[::-1]], [0] * 200 + [80] * 200)
    assert result.accumulation[-1, 0] == pytest.approx(area / 1e6, rel=1e-6)
    assert result.summary.max_accumulation == result.accumulation[-1, 0]
    assert result.streams.area_km2[0] == result.catchments.area_km2[0] == pytest.approx(area / 1e6, rel=1e-6)
    metres = earth.line_length([0.5, 0.5], [79.5, 0.5])
    assert [result.streams.length_m[0], result.catchments.longest_path_m[0]] == pytest.approx([metres] * 2, rel=1e-6)


@pytest.mark.parametrize(
    ("file", "unit", "total", "kind"),
    [
        ({"transform": (0, 30, 0, 0, 0, -30)}, "km2", np.float32(0.0135), "Float32"),
        ({"transform": (0, 30, 0, 0, 0, -30)}, "cells", 15, "Int32"),
        (
            {"transform": (2e6, 10, 0, 7e5, 0, -10), "crs": "EPSG:2264"},
            "m2",
            np.float32(1500 * (1200 / 3937) ** 2),
            "Float32",
        ),
        (DEGREES, "cells", 15, "Int32"),
    ],
)
def test_units(file, unit, total, kind):
    assert routed(SLOPE, file=file, unit=unit).accumulation[1, 4] == total
    (band,) = info("accumulation.tif")["bands"]
    assert (band["type"], band["unit"]) == (kind, unit)


@pytest.mark.parametrize("cell", [0.1, 0.3, 1, 7, 30, 90])
def test_a_threshold_of_whole_cells_is_not_lost_to_rounding(cell):
    threshold = float(f"{9 * cell**2 / 1e6:.6g}")
    result = routed(SLOPE, file={"transform": (0, cell, 0, 0, 0, -cell)}, threshold=threshold)
    assert result.streams.length_m.tolist() == [pytest.approx(2 * cell)]


@pytest.mark.parametrize("file", [{}, {"crs": "EPSG:4326", "transform": (0, 1e-8, 0, 50, 0, -1e-8)}])
def test_a_stream_begins_at_a_thousand_cells(file):
    hand = routed(np.arange(1003, 0, -1)[None], "f4", file).hand
    assert np.flatnonzero(hand == 0).tolist() == [999, 1000, 1001, 1002]


def test_weights_of_any_magnitude_equal_pyflwdirs():
    random, dem = scene(0, "rough")
    weights = 10 ** random.uniform(-12, 8, dem.shape)
    plain = routed(dem, cells=9)
    weighted = routed(dem, cells=9, weights=raster("runoff.tif", weights), unit="km2", tile_size=9)
    np.testing.assert_allclose(weighted.accumulation, as_pyflwdir(plain.direction).accuflux(weights) / 1e6, rtol=1e-6)
    assert weighted.streams.equals(plain.streams)


@any_tiling
def test_a_missing_weight_adds_nothing_with_a_warning(tile_size):
    weights = raster("runoff.tif", [[0, 0, 0, 0, 0], [2, ND, -9999, 0.5, 1], [0, 0, 0, 0, 0]], "f4")
    result = routed(SLOPE, weights=weights, unit="cells", cells=1, tile_size=tile_size)
    assert result.accumulation[1].tolist() == [2, 2, 2, 2.5, 3.5]
    assert "1 cell(s) of -9999 in 'runoff'" in result.warnings[0]
    assert result.warnings[1] == "WEIGHTS 'runoff' has no value for 2 cell(s), which add nothing to ACCUMULATION."


def test_a_negative_weight_is_refused_with_its_place_unless_the_dem_is_missing_there():
    weights = raster("runoff.tif", [[1, 1, 1, -0.5]], "f4")
    with pytest.raises(TerraburnError, match=r"WEIGHTS 'runoff' has -0.5 at \(3.5, -0.5\), but a weight must be"):
        routed([[4, 3, 2, 1]], "f4", weights=weights, tile_size=2)
    assert routed([[4, 3, 2, ND]], "f4", weights=weights).accumulation[0, 2] == 3


def test_coarser_weights_need_align():
    weights = raster("rain.tif", [[1, 10]], "f4", transform=(0, 2, 0, 0, 0, -2))
    with pytest.raises(TerraburnError, match="Turn on ALIGN"):
        routed([[4, 3, 2, 1]], "f4", weights=weights)
    assert routed([[4, 3, 2, 1]], "f4", weights=weights, align=True).accumulation.tolist() == [[1, 2, 12, 22]]
