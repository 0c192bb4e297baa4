import os
import time

import pytest
from cubes import PLACE, axis, cube, days
from qgis.core import Qgis, QgsDateTimeRange, QgsRasterLayer
from qgis.PyQt.QtCore import QDateTime, Qt

from helpers import raster

MODES = Qgis.RasterTemporalMode


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def times(processing):
    def times(layer):
        groupers = [raster("g.tif", [[1, 1], [1, 1]], **PLACE)]
        parameters = {"VALUES": [layer], "GROUPERS": groupers, "BAND_LAYOUT": "rows", "OUTPUT": "TEMPORARY_OUTPUT"}
        table = processing.run("terraburn:zonalstatistics", parameters)["OUTPUT"]
        return [row["time"].toString("yyyy-MM-dd hh:mm") for row in table.getFeatures()]

    return times


def starting(text):
    start = QDateTime.fromString(text, Qt.DateFormat.ISODate)
    return QgsDateTimeRange(start, start.addDays(30))


def test_ranges_per_band_replace_the_times_of_the_file(times):
    layer = QgsRasterLayer(cube("v.nc", time=days(0, 1, 2, 3)), "v")
    settings = layer.temporalProperties()
    settings.setMode(MODES.FixedRangePerBand)
    typed = ["1999-05-01T00:00:00Z", "1999-06-01T00:00:00", "1999-07-01T00:00:00+03:00"]
    settings.setFixedRangePerBand({band: starting(text) for band, text in enumerate(typed, 1)})
    assert times(layer) == [f"2020-01-0{day} 00:00" for day in (1, 2, 3, 4)]
    settings.setIsActive(True)
    assert times(layer) == ["1999-05-01 00:00", "1999-06-01 00:00", "1999-06-30 21:00", "2020-01-04 00:00"]


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.name in ("FixedTemporalRange", "FixedDateTime")])
def test_one_range_dates_only_a_single_band(mode, times):
    def dated(path, span):
        layer = QgsRasterLayer(path, "v")
        settings = layer.temporalProperties()
        settings.setIsActive(True)
        settings.setMode(mode)
        settings.setFixedTemporalRange(span)
        return layer

    may = starting("1999-05-01T00:00:00Z")
    assert times(dated(cube("one.nc", time=days(0)), may)) == ["1999-05-01 00:00"]
    assert times(dated("one.nc", QgsDateTimeRange(QDateTime(), QDateTime()))) == ["2020-01-01 00:00"]
    assert times(dated(cube("two.nc", time=days(0, 1)), may)) == ["2020-01-01 00:00", "2020-01-02 00:00"]


def test_the_hour_that_summer_time_skips_is_kept(times):
    hours = axis([1, 2, 3], "hours since 2020-03-29")
    assert times(cube("v.nc", time=hours)) == [f"2020-03-29 0{hour}:00" for hour in (1, 2, 3)]
