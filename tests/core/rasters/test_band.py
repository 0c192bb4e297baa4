import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, zonal_statistics

from helpers import each_value_once, info, raster, read

LARGEST = float(np.finfo("f4").max)


def summary(path, statistics="count,mean"):
    everywhere = raster("all.tif", np.ones(read(path).shape[-2:], "u1"))
    table = zonal_statistics(path, everywhere, statistics=statistics)
    return tuple(table[name][0] for name in table.columns[3:5])


def tagged(path, tag):
    """A VRT whose nodata tag is exactly this text."""
    gdal.Translate("tagged.vrt", path)
    with open("tagged.vrt", "r+") as file:
        text = file.read().replace("<ColorInterp>", f"<NoDataValue>{tag}</NoDataValue><ColorInterp>")
        file.seek(0)
        file.write(text)
    return "tagged.vrt"


def test_nodata_compares_in_the_bands_type():
    assert summary(raster("a.tif", [43, 43, -3.4e38], "f4", -3.4e38)) == (2, 43)
    assert summary(tagged(raster("b.tif", [43, 43, -3.4e38], "f4"), "-3.4e38")) == (2, 43)


@each_value_once
@pytest.mark.parametrize("tag", ["-3.40282e+38", "-3.4028235e+38", "-3.402823466385289e+38"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_rounded_tag_stands_for_the_largest_float(tag, dtype):
    path = tagged(raster("a.tif", [43, 43, -LARGEST], dtype), tag)
    assert summary(path) == (2, 43)
    burn(path, "all.tif", "out.tif", offset=1)
    dataset = gdal.Open("out.tif")
    assert dataset.GetRasterBand(1).GetMaskBand().ReadAsArray().tolist() == [[255, 255, 0]]


@pytest.mark.parametrize(("dtype", "tag"), [("u1", "-128"), ("i2", "nan"), ("u2", "0.5"), ("f4", "-1e300")])
def test_an_impossible_tag_hides_nothing(dtype, tag):
    assert summary(tagged(raster("a.tif", [0, 128], dtype), tag)) == (2, 64)


def test_nan_is_missing_without_a_tag():
    assert summary(raster("a.tif", [np.nan, 3], "f4")) == (1, 3)


def test_64_bit_nodata_is_exact():
    assert summary(raster("a.tif", [2**63 - 1, 2**63 - 2], "i8", 2**63 - 1))[0] == 1


def test_scale_and_offset_come_after_the_missing_test():
    assert summary(raster("a.tif", [995, 5, -1], "i2", -1, scale=(0.001, 0)), "max,mean") == pytest.approx((0.995, 0.5))


def test_a_mask_band_and_nodata_both_hide_cells():
    assert summary(raster("a.tif", [1, 2, 9], "u1", 9, valid=[0, 1, 1])) == (1, 2)


@each_value_once
@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("output", ["out.tif", "out.vrt"])
def test_alpha(dtype, output):
    path = raster("a.tif", [[[1, 2, 4]], [[0, 255, 100]]], dtype, options=["ALPHA=YES"])
    assert summary(path) == (2, 3)
    burn(path, "all.tif", output)
    assert (read(output).tolist(), summary(output)) == ([[1, 2, 2]], (2, 2))


def test_a_one_bit_mask():
    burn(raster("dem.tif", [3, 2, 1]), raster("mask.tif", [1, 1, 0], "u1", options=["NBITS=1"]), "out.tif")
    assert read("out.tif").tolist() == [[2, 2, 1]]


def test_a_second_band_is_burned_alone():
    both = raster("a.tif", [[[1, 1, 0]], [[5, 4, 3]]], "i2")
    for output in ("out.tif", "out.vrt"):
        burn(both, both, output, band=2, mask_band=1, tile_size=2)
        assert (read(output).tolist(), len(info(output)["bands"])) == ([[4, 4, 3]], 1)


def test_complex_is_refused():
    with pytest.raises(TerraburnError, match="complex numbers"):
        zonal_statistics(groupers=raster("a.tif", [1j], "c8"))
