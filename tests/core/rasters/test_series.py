import os
from datetime import datetime

import numpy as np
import pytest
from cubes import PLACE, axis, cube, days
from osgeo import gdal

from terraburn.core import TerraburnError, burn_features, zonal_statistics

from arrays import columns_of
from helpers import box, raster, vector


def summed(pattern, crs="EPSG:32617", **keywords):
    zones = vector(f"zones{len(os.listdir())}.gpkg", [box(0, 0, 2, 2)], crs)
    return zonal_statistics(pattern, zones=zones, **{"statistics": "sum"} | keywords)


def dates_of(table):
    return np.datetime_as_string(table["time"], "auto").tolist()


def test_files_of_one_area_are_bands_in_the_order_of_their_dates():
    for name, value in (("b_2010.01.30", 1), ("a_2010.01.31", 2), ("c_2010.02.01", 3)):
        raster(f"rain_{name}.tif", np.full((2, 2), value))
    table = summed("rain_*.tif")
    assert table.columns == ["fid", "band", "time", "cells", "area_m2", "rain_sum"]
    assert (dates_of(table), table["rain_sum"].tolist()) == (["2010-01-30", "2010-01-31", "2010-02-01"], [4, 8, 12])
    assert table.warnings == []
    wide = columns_of(summed("rain_*.tif", band_layout="columns", bands="rain=2010-01-31,3"))
    assert list(wide.items())[-2:] == [("rain_2010_01_31_sum", [8]), ("rain_2010_02_01_sum", [12])]


def test_beside_a_raster_without_dates_the_columns_have_the_dates():
    for year in (2010, 2015):
        raster(f"cover_{year}.tif", np.ones((2, 2)))
    table = summed(["cover_*.tif", raster("dem.tif", np.ones((2, 2)))])
    assert table.columns[-3:] == ["cover_2010_sum", "cover_2015_sum", "dem_sum"]


def test_each_file_keeps_its_type_scale_and_nodata():
    raster("rain_2010.tif", [[10, -1], [10, 10]], "i2", -1, scale=(0.5, 1))
    raster("rain_2011.tif", [[-1, 255], [2, 2]], "f4", 255)
    assert summed("rain_*.tif")["rain_sum"].tolist() == [18, 3]
    assert summed("rain_*.tif", period="all", period_statistic="max")["rain_sum"].tolist() == [18]
    assert summed("rain_*.tif", nodata="rain=2")["rain_sum"].tolist() == [18, -1]


def test_dates_may_have_tiles_and_other_extents():
    for name, left, value in (("20100101_0001", 0, 1), ("20100101_0002", 1, 2), ("20100102_0002", 1, 4)):
        raster(f"rain_{name}.tif", [[value], [value]], "u1", transform=(left, 1, 0, 0, 0, -1))
    table = summed("rain_*.tif", statistics="sum,coverage")
    assert dates_of(table) == ["2010-01-01", "2010-01-02"]
    assert (table["rain_sum"].tolist(), table["rain_coverage"].tolist()) == ([6, 8], [1, 0.5])
    assert "The files of 2010-01-02 cover less than those of other dates" in table.warnings[0]


@pytest.mark.parametrize(("shift", "sums"), [(4, [10, 20]), (9, [29])])
def test_scenes_of_different_dates_are_a_mosaic_only_if_they_hardly_overlap(shift, sums):
    raster("s_20200101.tif", [1] * 10)
    raster("s_20200102.tif", [2] * 10, transform=(shift, 1, 0, 0, 0, -1))
    zones = vector("zones.gpkg", [box(0, 0, 20, 1)])
    assert zonal_statistics("s_*.tif", zones=zones)["s_sum"].tolist() == sums


def test_the_bands_of_each_date_are_chosen_by_number_and_must_be_in_one_order():
    def scene(day, *descriptions):
        with gdal.Open(raster(f"s_2020010{day}.tif", [[[day]], [[10 * day]]]), gdal.GA_Update) as file:
            for number, description in enumerate(descriptions, 1):
                file.GetRasterBand(number).SetDescription(description)

    scene(1, "red", "nir")
    scene(2, "red", "nir")
    assert summed("s_*.tif", bands="s=2")["s_sum"].tolist() == [10, 20]
    with pytest.raises(TerraburnError, match="several bands for each date"):
        zonal_statistics(groupers="s_*.tif", bands="s=2")
    table = zonal_statistics(formula_inputs="s_*.tif", grouper_formulas='_day=s."2020-01-02"; cover=_day@2')
    assert table["cover"].tolist() == [20]
    assert summed(None, formula_inputs="s_*.tif", value_formulas="v=if(s.red>1, s, 0)")["v_sum"].tolist() == [
        0,
        0,
        2,
        20,
    ]
    scene(2, "nir", "red")
    with pytest.raises(TerraburnError, match="its bands are nir, red, not red, nir"):
        summed("s_*.tif")


def test_a_year_is_not_taken_for_the_number_of_a_band():
    for part in (0, 1):
        cube(f"rain_{part}.nc", time=days(*range(1100 * part, 1100 * (part + 1))))
    for years in ("2021", "2021-2022"):
        with pytest.raises(TerraburnError, match="2021 is ambiguous"):
            summed("rain_*.nc", PLACE["crs"], bands=f"rain={years}")


def test_times_of_day_tell_files_of_one_day_apart():
    for hour in (18, 6):
        raster(f"rain_20100101T{hour:02}00.tif", np.full((2, 2), hour))
    assert summed("rain_*.tif")["time"].tolist() == [datetime(2010, 1, 1, 6), datetime(2010, 1, 1, 18)]


def test_files_of_many_dates_go_by_their_metadata_and_not_their_names():
    cube("era_1999.nc", time=days(2, 3, 4))
    cube("era_2000.nc", time=days(0, 1))
    for pattern in ("era_*.nc", 'NETCDF:"era_*.nc":v'):
        table = summed(pattern, PLACE["crs"])
        assert dates_of(table) == [f"2020-01-0{day}" for day in range(1, 6)]
        assert table[table.columns[-1]].tolist() == [4, 8, 4, 8, 12]


def test_a_day_that_the_calendar_lacks_keeps_its_place_but_has_no_period():
    for name, offsets in (("a", [60, 61]), ("b", [57, 58, 59])):
        cube(f"model_{name}.nc", time=axis(offsets, "days since 2021-01-01", calendar="360_day"))
    assert summed("model_*.nc", PLACE["crs"])["model_sum"].tolist() == [4, 8, 12, 4, 8]
    with pytest.raises(TerraburnError, match="Band 2 of 'model' has no date"):
        summed("model_*.nc", PLACE["crs"], period="month")


def test_a_date_that_two_files_share_is_an_error_that_names_both():
    for name in ("2010.01.01", "2010.01.02", "2010.01.02 (copy)"):
        raster(f"rain_{name}.tif", np.ones((2, 2)))
    with pytest.raises(TerraburnError, match=r"\(copy\).tif' and 'rain_2010.01.02.tif' both hold 2010-01-02"):
        summed("rain_*.tif")
    cube("era_a.nc", time=days(0, 1))
    cube("era_b.nc", time=days(1, 2))
    with pytest.raises(TerraburnError, match=r"'era_a.nc' and 'era_b.nc' both hold 2020-01-02"):
        summed("era_*.nc", PLACE["crs"])


def test_a_gap_is_reported_unless_the_dates_leave_it_out():
    for day in (1, 2, 3, 6):
        raster(f"rain_2010.01.0{day}.tif", np.ones((2, 2)))
    (warning,) = summed("rain_*.tif").warnings
    assert "1 gap(s): between 2010-01-03 and 2010-01-06" in warning
    assert summed("rain_*.tif", dates="..2010-01-03").warnings == []


def test_files_that_do_not_fit_are_refused():
    raster("rain_2010.tif", np.ones((2, 2)))
    raster("rain_2011.tif", np.ones((2, 2, 2)))
    with pytest.raises(TerraburnError, match="its number of bands for a date is 2, not 1"):
        summed("rain_*.tif")
    for year, unit in ((2010, "mm"), (2011, "m")):
        with gdal.Open(raster(f"rain_{year}.tif", np.ones((2, 2))), gdal.GA_Update) as file:
            file.GetRasterBand(1).SetUnitType(unit)
    with pytest.raises(TerraburnError, match="its unit is m, not mm"):
        summed("rain_*.tif")
    raster("rain_2011.tif", np.ones((2, 2)), transform=(0.5, 1, 0, 0, 0, -1))
    with pytest.raises(TerraburnError, match=r"rain_2011.tif' does not fit .* shifted by 0.5"):
        summed("rain_*.tif")


@pytest.mark.parametrize("zeros", ["0", "00"])
def test_the_number_of_a_tile_is_not_taken_for_a_month_or_a_day(zeros):
    for year in (2010, 2015):
        for tile in (1, 2):
            raster(f"cover_{year}_{zeros}{tile}.tif", [[1], [1]], transform=(tile - 1, 1, 0, 0, 0, -1))
    with pytest.raises(TerraburnError, match="it may be part of the date, or a tile"):
        summed("cover_*.tif")


def test_a_pattern_that_matches_one_file_has_its_date():
    raster("rain_2010.05.17.tif", np.ones((2, 2)))
    assert dates_of(summed("rain_*.tif", period="month")) == ["2010-05-01"]
    assert dates_of(summed("rain_*.tif")) == ["2010-05-17"]
    for day in (17, 18):
        raster(f"heat_2010.05.{day}.tif", np.full((2, 2), day))
    keywords = {"formula_inputs": ["rain_*.tif", "heat_*.tif"]}
    assert summed(None, value_formulas="v=rain*heat", **keywords)["v_sum"].tolist() == [68]
    assert summed(None, value_formulas="v=rain@1*heat", **keywords)["v_sum"].tolist() == [68, 72]


def test_a_series_is_no_dem_and_no_grouper_without_a_choice_of_its_date():
    for year in (2010, 2015):
        raster(f"cover_{year}.tif", np.full((2, 2), year - 2000))
    with pytest.raises(TerraburnError, match="cover the same area"):
        burn_features("cover_*.tif", vector("f.gpkg", [box(0, 0, 1, 1)]), "out.tif")
    with pytest.raises(TerraburnError, match="'cover' has 2 bands, but the labels come from one"):
        zonal_statistics(groupers="cover_*.tif")
    assert zonal_statistics(groupers="cover_*.tif", bands="cover=2015")["cover"].tolist() == [15]


def test_its_files_are_inputs():
    for year in (2010, 2015):
        raster(f"cover_{year}.tif", np.ones((2, 2)))
    with pytest.raises(TerraburnError, match=r"cover_2015\.tif' was changed"):
        summed(None, value_formulas='twice=2*"cover_*.tif"', progress=lambda *_: os.utime("cover_2015.tif"))


def test_side_files_count():
    for day in (1, 2, 3):
        raster(f"Rain_2010.01.0{day}.tif", [[1, 2], [3, 4]], "u1")
    with gdal.config_option("GDAL_PAM_ENABLED", "YES"):
        with gdal.Open("Rain_2010.01.02.tif") as file:
            file.GetRasterBand(1).SetNoDataValue(4)
        with gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "NO"):
            raster("Rain_2010.01.03.tif", [[1, 2], [3, 4]], "u1", valid=[[0, 1], [1, 1]])
        assert summed("Rain_*.tif")["Rain_sum"].tolist() == [10, 6, 9]
