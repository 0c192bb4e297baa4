import numpy as np
import pytest

from terraburn.core import TerraburnError, burn

import oracles
from helpers import any_tiling, burned, raster, read, seeds

ND = -9999
TYPES = ["f4", "f8", "i2", "u2", "i4", "u4", "i8", "u8", "u1", "i1"]


@pytest.mark.parametrize("seed", seeds(21, 210))
def test_equals_the_scipy_oracle(seed):
    random = np.random.default_rng(seed)
    tile_size = int(random.choice([1, 2, 3, 4, 5, 7, 16, 64]))
    shape = tuple(random.integers(1, min(8 * tile_size + 3, 36), 2))
    dtype, nodata = TYPES[seed % len(TYPES)], random.choice([127, None])
    dem = random.uniform(20, 100, shape).astype(dtype)
    missing = (random.random(shape) < random.choice([0.1, 0.6])) & (nodata is not None)
    dem[missing] = 127
    mask = oracles.random_mask(random, shape, seed).astype(random.choice(["u1", "i2", "f4", "i8"]))
    mask[random.random(shape) < 0.03] = 9
    options = {
        "method": random.choice(["statistic"] * 4 + ["constant", "relative"]),
        "statistic": random.choice(["min", "max", "mean", "median", "percentile"]),
        "percentile": random.uniform(0, 100),
        "sample": random.choice(["interior", "shoreline"]),
        "connectivity": random.choice([4, 8]),
        "apply": random.choice(["always", "always", "lower", "raise"]),
        "fill_voids": random.random() < 0.3,
    }
    output = "out.vrt" if seed % 4 == 0 else "out.tif"
    files = raster("dem.tif", dem, nodata=nodata), raster("mask.tif", mask, nodata=9), output
    by_class = {1: 3.25, 2: 11}
    summary = burn(
        *files,
        burn_values=by_class,
        offset=1.125,
        tile_size=tile_size,
        regions=seed % 2 == 1,
        data_type="same",
        **options,
    )

    real = np.where(missing, np.nan, dem.astype(float))
    regions = oracles.mask_regions(mask, (mask == 1) | (mask == 2), options["connectivity"])
    amounts = [1.125 if options["method"] == "statistic" else by_class[mask[region][0]] for region in regions]
    new, own = oracles.burn(real, regions, amounts, **options)
    written = ~np.isnan(new)
    result = read(output)
    assert result.dtype == dem.dtype
    assert result[~written].tobytes() == dem[~written].tobytes()
    tolerance = 1e-14 if options["statistic"] == "mean" else 0
    np.testing.assert_allclose(result[written], oracles.as_stored(new[written], dtype), rtol=tolerance)
    assert summary.burned_cells == written.sum()
    if options["method"] == "statistic" or summary.regions is not None:
        assert summary.region_count == len(regions)
    if summary.regions is not None:
        cuts = [np.fmax(real - oracles.as_stored(cells, dtype), 0) for cells in own]
        assert summary.regions["cells"].tolist() == [region.sum() for region in regions]
        assert summary.regions["mask_value"].tolist() == [mask[region][0] for region in regions]
        np.testing.assert_allclose(summary.regions["cut_m3"], [cut.sum() for cut in cuts], atol=1e-9)
        np.testing.assert_allclose(summary.regions["max_cut"], [cut.max() for cut in cuts], atol=1e-9)


def test_threads_change_no_bit():
    random = np.random.default_rng(0)
    dem, mask = random.normal(0, 1e3, (40, 40)), oracles.random_mask(random, (40, 40), 6)
    results = [burned(dem, mask, "f8", statistic="mean", tile_size=5, threads=threads) for threads in (1, 2, 7)]
    assert results[0] == results[1] == results[2]


@any_tiling
def test_relative_leaves_nodata(tile_size):
    assert burned([8, 8, ND], [1, 1, 1], method="relative", burn_values=2, tile_size=tile_size) == [6, 6, ND]


@any_tiling
def test_max_ignores_a_large_nodata(tile_size):
    result = burned([1000, 1010, 65535], [1, 1, 1], "u2", 65535, statistic="max", tile_size=tile_size)
    assert result == [1010, 1010, 65535]


@any_tiling
def test_integer_mean_rounds_to_nearest(tile_size):
    assert burned([10, 11, 11], [1, 1, 1], "i2", statistic="mean", tile_size=tile_size) == [11, 11, 11]


@any_tiling
def test_touching_classes_stay_apart(tile_size):
    assert burned([100, 100, 100, 90, 89, 88], [1, 1, 1, 2, 2, 2], tile_size=tile_size) == [100, 100, 100, 88, 88, 88]


@pytest.mark.parametrize("flip", [np.array, np.fliplr])
@pytest.mark.parametrize(("connectivity", "expected"), [(8, [1, 1, 1, 1]), (4, [4, 3, 2, 1])])
def test_diagonal_through_a_tile_corner(flip, connectivity, expected):
    result = burned(flip(np.diag([4, 3, 2, 1])), flip(np.eye(4)), connectivity=connectivity, tile_size=2)
    assert flip(np.array(result)).tolist() == np.diag(expected).tolist()


def test_default_is_every_value_but_zero():
    assert burned([5, 5, 5], [0, 1, 200], method="constant", burn_values=1) == [5, 1, 1]


def test_lists_and_ranges():
    result = burned([5] * 5, [1, 2, 3, 11, 13], method="constant", burn_values=1, mask_values="1,3,10-12")
    assert result == [1, 5, 1, 1, 5]


def test_many_classes_each_with_its_value():
    values = {number: number / 2 for number in range(0, 40, 2)}
    assert burned([99] * 4, [0, 1, 6, 38], method="constant", burn_values=values) == [0, 99, 3, 19]


def test_float_mask_compares_in_its_own_type():
    assert burned([5, 4, 3], [0.1, 0.1, 0.2], mask_type="f4", mask_values="0.1") == [4, 4, 3]


@any_tiling
def test_int64_classes_beyond_float_precision(tile_size):
    mask = [2**53, 2**53, 2**53 + 1, 2**53 + 1]
    assert burned([4, 3, 2, 1], mask, mask_type="i8", tile_size=tile_size) == [3, 3, 1, 1]
    assert burned([4, 3, 2, 1], mask, mask_type="i8", mask_values=str(2**53 + 1), tile_size=tile_size) == [4, 3, 1, 1]


def test_scaled_mask_is_selected_in_real_units():
    burn(raster("dem.tif", [5.0, 4, 3]), raster("mask.tif", [3, 3, 4], "u1", scale=(0.1, 0)), "o.tif", mask_values=0.3)
    assert read("o.tif").tolist() == [[4, 4, 3]]


def test_selecting_nothing_copies_the_dem_with_a_warning():
    summary = burn(raster("dem.tif", [5.0, 4], nodata=0), raster("mask.tif", [1, 1]), "out.tif", mask_values="7")
    assert read("out.tif").tolist() == [[5, 4]]
    assert (summary.burned_cells, summary.region_count) == (0, 0)
    assert "No cell of 'mask' is selected" in summary.warnings[0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mask_values": "255"}, "255, which is the mask's nodata"),
        ({"burn_values": "255:1", "method": "constant"}, "BURN_VALUES names 255"),
        ({"method": "relative"}, "needs BURN_VALUES"),
        ({"method": "constant", "mask_values": "1,3", "burn_values": "1:5"}, "Mask value 3 is selected"),
        ({"method": "constant", "mask_values": "1-3", "burn_values": "1:5,3:5"}, "Mask value 2 is selected"),
    ],
)
def test_errors(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        burn(raster("dem.tif", [5.0, 4]), raster("mask.tif", [1, 2], "u1", 255), "out.tif", **keywords)
