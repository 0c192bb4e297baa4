from datetime import datetime

import numpy as np
import pytest
from cubes import PLACE, axis, cube, days

from terraburn.core import TerraburnError, zonal_statistics

from helpers import any_tiling, raster


@pytest.fixture
def rain():
    for value, date in enumerate(("01.30", "01.31", "02.01", "02.02"), 1):
        raster(f"rain_2010.{date}.tif", [[value]])
    return "rain_*.tif", raster("all.tif", [[1]], "u1")


def test_monthly_sums_of_daily_files(rain):
    table = zonal_statistics(*rain, period="month", period_statistic="sum", band_layout="rows")
    assert (table["rain_sum"].tolist(), table["dates"].tolist()) == ([3, 7], [2, 2])
    assert table["time"].tolist() == [datetime(2010, 1, 1), datetime(2010, 2, 1)]
    assert "only a part of 2 month(s): 2010-01, 2010-02" in table.warnings[0]


def test_dates_that_cut_a_period_or_span_a_gap_are_reported():
    rain = cube("rain.nc", time=days(*range(70), *range(72, 91)))
    keywords = {"values": rain, "groupers": raster("g.tif", np.ones((2, 2)), **PLACE)}
    (warning,) = zonal_statistics(
        **keywords, dates="2020-01-15..2020-02", period="month", period_statistic="sum"
    ).warnings
    assert "only a part of 1 month(s): 2020-01." in warning
    (warning,) = zonal_statistics(**keywords, dates="2020-03").warnings
    assert "between 2020-03-10 and 2020-03-13" in warning


@pytest.mark.parametrize(("statistic", "value"), [("mean", 3), ("sum", 9), ("min", 2), ("max", 4)])
def test_all_of_some_dates(rain, statistic, value):
    table = zonal_statistics(*rain, dates="2010-01-31..", period="all", period_statistic=statistic)
    assert (table["rain_mean"].tolist(), table["time"].tolist()) == ([value], [datetime(2010, 1, 31)])


def test_columns_are_named_after_their_periods(rain):
    for period, names in (("month", ["rain_2010_01", "rain_2010_02"]), ("year", ["rain_2010"]), ("all", ["rain"])):
        table = zonal_statistics(*rain, period=period, band_layout="columns", statistics="max")
        assert table.columns[3:] == [f"{name}_max" for name in names]


@any_tiling
def test_cells_are_reduced_first_and_without_their_missing_dates(tile_size):
    raster("v_2010.01.tif", [1, 8, np.nan, np.nan])
    raster("v_2010.02.tif", [5, 2, 3, -9999])
    keywords = {"values": "v_*.tif", "groupers": raster("g.tif", [1] * 4), "period": "all", "tile_size": tile_size}
    table = zonal_statistics(**keywords, statistics="max,min,count")
    assert [table[f"v_{name}"][0] for name in ("max", "min", "count")] == [5, 3, 3]
    (warning,) = table.warnings
    assert "1 cell(s) of -9999 in 'v'" in warning
    table = zonal_statistics(**keywords, period_statistic="sum")
    assert table["v_sum"].tolist() == [19]
    assert table.warnings[1].startswith("In 1 case(s), a cell has a value on only some dates")


def test_levels_stay_apart_and_each_raster_counts_its_own_dates():
    levels = cube("levels.nc", time=days(0, 1), level=axis([500, 850], "hPa"))
    labels = raster("g.tif", np.ones((2, 2)), **PLACE)
    table = zonal_statistics(levels, labels, period="month", statistics="max")
    assert (table["band_name"].tolist(), table["levels_max"].tolist()) == (["level=500", "level=850"], [2, 3])
    both = [cube("a.nc", time=days(0, 1, 40)), cube("b.nc", time=days(5, 41))]
    table = zonal_statistics(both, labels, period="month")
    assert (table["a_dates"].tolist(), table["b_dates"].tolist()) == ([2, 1], [1, 1])


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"dates": "2011"}, "none of the dates of 'rain'. Choose some from 2010-01-30 to 2010-02-02"),
        ({"period_statistic": "sum"}, "PERIOD_STATISTIC needs a PERIOD"),
        ({"period": "month", "statistics": "circular_mean"}, "does not go with circular_mean"),
        ({"period": "month", "values": ["rain_2010.01.30.tif", "rain_2010.01.31.tif"]}, "as one series, by a pattern"),
    ],
)
def test_refusals(rain, keywords, cause):
    with pytest.raises(TerraburnError, match=cause):
        zonal_statistics(**{"values": rain[0], "groupers": rain[1]} | keywords)
