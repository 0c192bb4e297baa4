import re

import numpy as np
import pytest

from terraburn.core import TerraburnError, burn

from helpers import SMALL_TILES, raster, read

LOWEST = np.finfo("f4").min


def files(stray, mask=(1, 1, 1, 0), dtype="f4"):
    return raster("dem.tif", [5, stray, 3, 9], dtype), raster("mask.tif", mask, "u1"), "out.tif"


@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(("stray", "statistic"), [(LOWEST, "min"), (LOWEST, "mean"), (-np.inf, "min"), (np.inf, "max")])
def test_a_level_that_undeclared_nodata_would_set_is_an_error(stray, statistic, tile_size):
    with pytest.raises(TerraburnError, match=r"'dem' has cells there that are no elevations.*NODATA"):
        burn(*files(stray), statistic=statistic, tile_size=tile_size)


@pytest.mark.parametrize("stray", [LOWEST, np.inf, -np.inf, 9.96921e36])
@pytest.mark.parametrize(("mask", "sample", "level"), [((1, 1, 1, 0), "interior", 4), ((0, 0, 1, 0), "shoreline", 9)])
def test_the_value_in_the_warning_cures_it(stray, mask, sample, level):
    options = {"statistic": "max" if stray < 0 else "min", "sample": sample}
    (warning,) = [text for text in burn(*files(stray, mask), **options).warnings if "where it is burned" in text]
    (value,) = re.findall(r"has cells of (\S+) ", warning)
    assert not burn(*files(stray, mask), statistic="mean", sample=sample, nodata=value).warnings
    assert read("out.tif")[0, 2] == level


def test_cells_that_the_burn_does_not_look_at_raise_no_warning():
    assert not burn(*files(LOWEST, mask=(0, 0, 0, 1)), nodata=-9999, offset=1).warnings


def test_no_error_advises_a_wider_type_alone():
    with pytest.raises(TerraburnError, match=r"the DEM is infinite there.*Give -inf as NODATA"):
        burn(*files(-np.inf), method="relative", burn_values=1)
    with pytest.raises(TerraburnError, match=r"-1\.7976931348623157e\+308 does not survive.*NODATA"):
        burn(*files(np.finfo("f8").min, dtype="f8"), method="constant", burn_values=1, data_type="float32")
