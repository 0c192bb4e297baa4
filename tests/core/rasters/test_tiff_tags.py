from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core.rasters.tiff_tags import tags_of

from helpers import TILED, raster

CELLS = np.random.default_rng(0).integers(0, 99, (2, 40, 40))


def tags(cells=CELLS[0], dtype="i2", edit=lambda file: None, options=TILED, **keywords):
    with gdal.Open(raster("a.tif", cells, dtype, options=options, **keywords), gdal.GA_Update) as file:
        edit(file)
    return tags_of("a.tif")


@pytest.mark.parametrize("options", [TILED, ["BIGTIFF=YES", "COMPRESS=LZW"], ["ENDIANNESS=BIG"]])
def test_cells_statistics_and_the_time_of_writing_do_not_count(options):
    def edit(file):
        file.GetRasterBand(1).ComputeStatistics(False)
        file.SetMetadataItem("TIFFTAG_DATETIME", f"2020:01:01 00:00:{file.ReadAsArray()[0, 0]}")

    assert tags(options=options, edit=edit) == tags(CELLS[1] // 9, options=options, edit=edit) is not None


def test_all_else_counts():
    variants = [
        {},
        {"dtype": "u2"},
        {"cells": CELLS},
        {"cells": CELLS[0, 1:]},
        {"nodata": -9999},
        {"nodata": -9998},
        {"scale": (0.1, 0)},
        {"scale": (0.2, 0)},
        {"crs": "EPSG:32618"},
        {"transform": (0, 1, 0, 1e-3, 0, -1)},
        {"options": []},
        {"valid": CELLS[0] > 5},
        {"edit": lambda file: file.GetRasterBand(1).SetUnitType("mm")},
        {"edit": lambda file: file.GetRasterBand(1).SetDescription("B04")},
        {"edit": lambda file: file.SetMetadataItem("AREA_OR_POINT", "Point")},
    ]
    with gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "YES"):
        assert len({tags(**variant) for variant in variants} - {None}) == len(variants)


def test_a_damaged_file_is_like_no_sound_one():
    sound, content = tags(), Path("a.tif").read_bytes()
    random = np.random.default_rng(0)
    for length in (0, 3, 9, 60):
        Path("b.tif").write_bytes(content[:length])
        assert tags_of("b.tif") is None
    for _ in range(50):
        Path("b.tif").write_bytes(content[:8] + random.bytes(300))
        assert tags_of("b.tif") != sound
