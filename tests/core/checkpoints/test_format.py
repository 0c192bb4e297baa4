"""Checkpoints of format 1 stay of use. `format-1.zip` holds one of each job, and is never made again."""

import os
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pytest
import xarray as xr

from terraburn.core import burn, burn_features, burn_rivers, zonal_statistics

from helpers import box, read

ROWS, COLUMNS = np.indices((32, 48))
OPTIONS = {"tile_size": 16}


def array(name, cells):
    return xr.DataArray(cells, {"y": -0.5 - ROWS[:, 0], "x": 0.5 + COLUMNS[0]}, name=name)


DEM = array("dem", (ROWS * 7 + COLUMNS * 13 % 17).astype("f4"))
MASK = array("mask", ((ROWS // 5 + COLUMNS // 7) % 3).astype("u1"))
POLYGONS = geopandas.GeoSeries([box(3, 3, 40, 20), box(20, 10, 30, 30)])


def of_burn(summary):
    return read(summary.output).tolist(), summary.burned_cells, summary.regions.to_pandas().to_csv()


JOBS = {
    "mask": lambda **more: of_burn(burn(DEM, MASK, "out.tif", statistic="median", regions=True, **OPTIONS, **more)),
    "features": lambda **more: of_burn(burn_features(DEM, POLYGONS, "out.vrt", regions=True, **OPTIONS, **more)),
    "rivers": lambda **more: of_burn(burn_rivers(DEM, POLYGONS.boundary, "out.tif", regions=True, **OPTIONS, **more)),
    "zonal": lambda **more: (
        zonal_statistics(DEM, MASK, zones=POLYGONS, statistics=["mean", "median"], **OPTIONS, **more)
        .to_pandas()
        .to_csv()
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_run_goes_on_from_a_stored_checkpoint(name, caplog):
    caplog.set_level("INFO", "terraburn")
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"))
    assert JOBS[name](checkpoint=name) == JOBS[name]()
    assert "Going on from" in caplog.text
    assert "afresh" not in caplog.text
    assert not os.listdir(name)
