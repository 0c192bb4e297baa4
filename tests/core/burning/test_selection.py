import pytest

from terraburn.core import TerraburnError, burn

from helpers import SMALL_TILES, burned, raster, read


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


@pytest.mark.parametrize("tile_size", SMALL_TILES)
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
