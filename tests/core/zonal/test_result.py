from terraburn.core import zonal_statistics

from helpers import box, raster, vector


def test_names_that_collide_get_distinct_columns(tmp_path):
    (tmp_path / "other").mkdir()
    groupers = [raster("year.tif", [1]), raster("other/Year.tif", [2]), raster("cells.tif", [3])]
    zones = vector("z.gpkg", [box(0, 0, 1, 1)], area_m2=[4.0])
    table = zonal_statistics(groupers[:2], groupers, zones=zones, zone_fields="area_m2", statistics="sum")
    assert {name: table[name][0] for name in table.columns} == {
        "area_m2_2": 4,
        "year": 1,
        "Year_2": 2,
        "cells_2": 3,
        "cells": 1,
        "area_m2": 1,
        "year_sum": 1,
        "Year_2_sum": 2,
    }
