"""An input that changes during a run is named, and no result is published."""

import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features
from terraburn.core.rasters.gdal_file import GdalRaster

from helpers import TILED, box, each_value_once, raster, read, snapshot, vector

CELLS = np.random.default_rng(0).integers(1, 99, (48, 48)).astype("f4")
UNCOMPRESSED = TILED[:-1]  # So that other cells give a file of the same size.


def replaced(path):
    os.replace(raster("new.tif", read(path)[::-1], options=UNCOMPRESSED), path)


def rewritten_and_backdated(path):
    status = os.stat(path)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.WriteArray(dataset.ReadAsArray()[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def truncated(path):
    os.truncate(path, 100)


CHANGES = [replaced, rewritten_and_backdated, truncated, os.remove]


def once_in(wanted_phase, action):
    """A progress callback."""
    pending = [action]

    def progress(_, phase):
        if phase.startswith(wanted_phase) and pending:
            pending.pop()()

    return progress


def outputs():
    return {name: content for name, content in snapshot().items() if name.startswith(("out", "."))}


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    raster("dem.tif", CELLS, nodata=-1, options=UNCOMPRESSED)
    raster("mask.tif", np.tri(48, k=-20), "u1", options=UNCOMPRESSED)


@each_value_once
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("victim", "output", "phase"),
    [
        ("dem.tif", "out.tif", "Starting"),
        ("dem.tif", "out.tif", "Burning"),
        ("dem.tif", "out.tif", "Finishing the file"),
        ("dem.tif", "out.vrt", "Burning"),
        ("dem.tif", "out.cog.tif", "Writing the COG"),
        ("dem.tif", "out.asc", "Checking the"),
        ("mask.tif", "out.tif", "Burning"),
    ],
)
def test_a_burn(victim, output, phase, change):
    burn("dem.tif", "mask.tif", output)
    before = outputs()
    with pytest.raises(TerraburnError, match=f"^'[^']*{victim}' was changed"):
        burn("dem.tif", "mask.tif", output, tile_size=16, progress=once_in(phase, lambda: change(victim)))
    assert outputs() == before


@pytest.mark.parametrize("change", CHANGES)
def test_a_source_behind_two_vrts(change):
    gdal.BuildVRT("inner.vrt", ["dem.tif"])
    gdal.BuildVRT("top.vrt", ["inner.vrt"])
    with pytest.raises(TerraburnError, match=r"dem\.tif', a part of '.*top\.vrt' was changed"):
        burn("top.vrt", "mask.tif", "out.tif", progress=once_in("Burning", lambda: change("dem.tif")))


def zipped():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("dem.tif")
    return f"/vsizip/{os.getcwd()}/all.zip/dem.tif", "all.zip"


def zarr():
    gdal.Translate("dem.zarr", "dem.tif", format="Zarr")
    return "dem.zarr", "dem.zarr/dem/0.0"


def subdataset():
    gdal.Translate("dem.nc", "dem.tif")
    return 'NETCDF:"dem.nc":Band1', "dem.nc"


def with_a_header():
    gdal.Translate("dem.bil", "dem.tif")
    return "dem.bil", "dem.hdr"


@pytest.mark.parametrize("is_behind_a_vrt", [False, True])
@pytest.mark.parametrize("make", [zipped, zarr, subdataset, with_a_header])
def test_a_raster_that_is_not_one_plain_file(make, is_behind_a_vrt):
    name, file = make()
    if is_behind_a_vrt:
        gdal.Translate("top.vrt", name)
    source = GdalRaster("top.vrt" if is_behind_a_vrt else name)
    source.check_unchanged()
    os.replace(shutil.copy(file, "copy"), file)
    with pytest.raises(TerraburnError, match="was changed"):
        source.check_unchanged()


def test_a_change_that_is_still_in_the_journal_of_a_geopackage():
    gdal.Translate("dem.gpkg", "dem.tif")
    with closing(sqlite3.connect("dem.gpkg", isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        source = GdalRaster("dem.gpkg")
        source.read(source.grid.window, [0])
        source.check_unchanged()
        editor.execute("DELETE FROM dem")
        with pytest.raises(TerraburnError, match=r"dem\.gpkg' was changed"):
            source.check_unchanged()


def test_statistics_that_the_host_saves_are_no_change():
    Path("dem.tif.aux.xml").write_text("<PAMDataset/>")
    save = once_in("Burning", lambda: gdal.Info("dem.tif", stats=True))
    burn_features("dem.tif", vector("f.gpkg", [box(0, 0, 1, 1)]), "out.tif", offset=1, progress=save)
    assert "STATISTICS" in Path("dem.tif.aux.xml").read_text()
    assert (CELLS - read("out.tif")).sum() == 1
