from datetime import date, datetime

import numpy as np
import pytest

from terraburn.core import TerraburnError
from terraburn.core.rasters.dates import ALL_TIME, dates_in_names, gaps_in, spans_of


@pytest.mark.parametrize(
    ("names", "dates"),
    [
        ("chirps-v2.0.2010.05.17 chirps-v2.0.2010.05.18", "2010-05-17 2010-05-18"),
        ("chirps-v2.0.2010.05 chirps-v2.0.2011.12", "2010-05 2011-12"),
        ("r20100517 r20100601", "2010-05-17 2010-06-01"),
        ("2010-05-17_v2 2010-05-18_v2", "2010-05-17 2010-05-18"),
        ("PRISM_ppt_stable_4kmM3_201005_bil PRISM_ppt_stable_4kmM3_201006_bil", "2010-05 2010-06"),
        ("wc2.1_prec_2010M05 wc2.1_prec_2010M06", "2010-05 2010-06"),
        ("MOD13A1.A2010137.h12v04.061.2021123456789 MOD13A1.A2012366.h12v04.061.2021128", "2010-05-17 2012-12-31"),
        ("A2010011 A2010012", "2010-01-11 2010-01-12"),
        ("ndvi_2010137 ndvi_2010011", "2010-05-17 2010-01-11"),
        ("et_2010_001 et_2010_009", "2010-01-01 2010-01-09"),
        ("LC08_L2SP_042034_20200829_20200906_02_T1 LC09_L2SP_042034_20220827_20230331_02_T1", "2020-08-29 2022-08-27"),
        (
            "S2A_MSIL2A_20200829T184921_N0500_20230409T1 S2B_MSIL2A_20200903T184919_N0500_20230301T1",
            "2020-08-29 2020-09-03",
        ),
        ("S2A_10SEG_20200829_0_L2A/B04 S2B_10SEG_20200903_0_L2A/B04", "2020-08-29 2020-09-03"),
        ("HLS.S30.T10SEG.2020242T184921.v2.0 HLS.S30.T10SEG.2020011T184919.v2.0", "2020-08-29 2020-01-11"),
        ("2010/05/rain.2010.05.17 2011/01/rain.2011.01.02", "2010-05-17 2011-01-02"),
        ("2020/8/29/B04 2020/9/3/B04", "2020-08-29 2020-09-03"),
        ("cover_2010_10m cover_2015_10m", "2010 2015"),
        ("ndvi_2019_250m ndvi_2020_250m", "2019 2020"),
        ("dem_2019_010E dem_2020_010E", "2019 2020"),
        ("spi_2020_05_12month spi_2020_06_12month", "2020-05 2020-06"),
        ("r_2010-05-17v2 r_2010-05-18v2", "2010-05-17 2010-05-18"),
        ("chirps_2.0.1981.01 chirps_2.0.1981.02", "1981-01 1981-02"),
        ("LC08_CU_003008_20200829_20210504_02 LC08_CU_003008_20200914_20210505_02", "2020-08-29 2020-09-14"),
        ("LC80440342014011LGN00_B4 LC80440342014043LGN01_B4", "2014-01-11 2014-02-12"),
        ("NDVI_doy2010113000000_aid0001 NDVI_doy2010129000000_aid0001", "2010-04-23 2010-05-09"),
        ("NDVI_doy2010011_aid0001 NDVI_doy2010012_aid0001", "2010-01-11 2010-01-12"),
        ("clc2012_v2020_20u1 clc2018_v2020_20u1", "2012 2018"),
        ("anomaly_1991-2020_202305 anomaly_1991-2020_202306", "2023-05 2023-06"),
        ("rain_01.02.2010 rain_13.02.2010", "2010-02-01 2010-02-13"),
        ("rain_02012010 rain_02132010", "2010-02-01 2010-02-13"),
    ],
)
def test_names_as_producers_write_them(names, dates):
    assert list(map(str, dates_in_names(names.split()))) == dates.split()


@pytest.mark.parametrize(
    "form", ["20100517T0030", "20100517_0030", "201005170030", "2010-05-17 00.30.00", "20100517-S003000-E005959.0030"]
)
def test_a_time_of_day(form):
    assert dates_in_names([f"rain_{form}"], with_time_of_day=True) == [np.datetime64("2010-05-17T00:30")]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("rain_01-02-2010 rain_02-02-2010", "ambiguous: it may be 2010-01-02 or 2010-02-01"),
        ("nlcd_2019_l48_20210604 nlcd_2021_l48_20230630", "ambiguous: it may be 2019 or 2021-06-04"),
        ("r_20100101_20100131 r_20100201_20100228", "ambiguous"),
        ("chirps.2010.01.1 chirps.2010.01.2", "ambiguous"),
        ("et2010011 et2010012", "ambiguous"),
        ("rain_100517 rain_100518", "'rain_100517' has no date"),
        ("rain_2010.05.17 rain_mean", "'rain_mean' has no date"),
        ("rain_2010.02.28 rain_2010.02.30", "'rain_2010.02.30' has no date"),
        ("rain_2010.05.17 rain_2011", "'rain_2011' does not write its date as"),
    ],
)
def test_a_name_that_does_not_tell_one_date_is_refused(names, cause):
    with pytest.raises(TerraburnError, match=cause):
        dates_in_names(names.split())


@pytest.mark.parametrize(
    ("typed", "spans"),
    [
        ("2010-01..2015-12", [("2010", "2016")]),
        (" 2010.05 .. 20100603; 2012", [("2010-05", "2010-06-04"), ("2012", "2013")]),
        ("2010-05-17T06..", [("2010-05-17T06", ALL_TIME.end)]),
        ("..2010", [(ALL_TIME.start, "2011")]),
        (2010, [("2010", "2011")]),
        (np.datetime64("2010-05-17", "ns"), [("2010-05-17", "2010-05-17T00:00:01")]),
        (
            [date(2010, 5, 17), datetime(2011, 1, 1, 6)],
            [("2010-05-17", "2010-05-18"), ("2011-01-01T06", "2011-01-01T06:00:01")],
        ),
    ],
)
def test_both_ends_of_a_range_count_whole(typed, spans):
    assert spans_of("DATES", typed) == [tuple(map(np.datetime64, span)) for span in spans]


@pytest.mark.parametrize("typed", ["2010-2015", "2010-13", "17.05.2010", "2015..2010", "May", "2010..2011..2012"])
def test_bad_dates_are_refused(typed):
    with pytest.raises(TerraburnError, match=r"DATES: .*Write"):
        spans_of("DATES", typed)


@pytest.mark.parametrize(
    ("times", "typed", "gaps"),
    [
        ("2010-01-01 2010-01-02 2010-01-04", "..", ["between 2010-01-02 and 2010-01-04"]),
        ("2010-01-16T12 2010-02-15 2010-03-16T12 2010-04-16", "2010-01..2010-04", []),
        ("2010-12-11 2010-12-19 2010-12-27 2011-01-01 2011-01-09", "..", []),
        ("2010-01-02 2010-01-03 2010-01-04", "2010-01-01..2010-01-05", ["before 2010-01-02", "after 2010-01-04"]),
        ("2010-01-02 2010-01-03 2010-01-09", "2010-01-02..2010-01-03", []),
    ],
)
def test_gaps(times, typed, gaps):
    assert gaps_in(np.array(times.split(), "M8[ms]"), *spans_of("DATES", typed)) == gaps
