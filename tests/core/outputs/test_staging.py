import multiprocessing
import os
import resource
import zipfile
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, zonal_statistics
from terraburn.core.dem.paint import TilePainter

from helpers import TILED, info, raster, read, snapshot, sweep

OUTPUTS = ["out.tif", "out.vrt", "out.cog.tif", "out.asc", "out.csv", "out.gpkg"]
ROOMS = [60_000, 20_000, 200]


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    raster("dem.tif", np.random.default_rng(0).random((128, 128)), nodata=-1, options=TILED)
    raster("mask.tif", np.eye(128), "u1")


@pytest.mark.parametrize("output", ["dem.tif", "./mask.tif", "soft.tif", "hard.tif", "inner.vrt"])
def test_an_input_is_never_the_output(output):
    os.symlink("dem.tif", "soft.tif")
    os.link("dem.tif", "hard.tif")
    gdal.BuildVRT("inner.vrt", ["dem.tif"])
    gdal.BuildVRT("outer.vrt", ["inner.vrt"])
    before = snapshot()
    with pytest.raises(TerraburnError, match=r"OUTPUT would overwrite.*is an input"):
        burn("outer.vrt", "mask.tif", output)
    assert snapshot() == before


@pytest.mark.parametrize("name", ["{old}.tif", 'the "old" one.tif'])
def test_an_input_with_signs_in_its_name_is_spared_too(name):
    os.rename("dem.tif", name)
    with pytest.raises(TerraburnError, match="is an input"):
        burn(name, "mask.tif", name)


def test_an_inputs_archive_and_companions_are_spared():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("dem.tif")
    gdal.Translate("grid.asc", "dem.tif")
    before = snapshot()
    for source, output in (("/vsizip/all.zip/dem.tif", "all.zip"), ("grid.asc", "grid.bil")):
        with pytest.raises(TerraburnError, match="is an input"):
            burn(source, "mask.tif", output, data_type="float32")
    assert snapshot() == before


def test_an_earlier_outputs_statistics_and_overviews_go_with_it():
    burn("dem.tif", "mask.tif", "out.tif")
    with gdal.Open("out.tif") as dataset:
        dataset.GetRasterBand(1).ComputeStatistics(False)
        dataset.BuildOverviews("NEAREST", [2])
    burn("dem.tif", "mask.tif", "out.tif", offset=5)
    assert sorted(os.listdir()) == ["dem.tif", "mask.tif", "out.tif"]
    assert "overviews" not in info("out.tif")["bands"][0]


@pytest.mark.parametrize(
    ("output", "message"),
    [("nowhere/out.tif", "does not exist"), (".", "is a folder"), ("/proc/out.tif", "Cannot write")],
)
def test_places_that_cannot_be_written(output, message):
    with pytest.raises(TerraburnError, match=message):
        burn("dem.tif", "mask.tif", output)


@pytest.mark.parametrize(
    ("output", "room"),
    [case if case in zip(OUTPUTS, cycle(ROOMS)) else sweep(*case) for case in product(OUTPUTS, ROOMS)],
)
def test_a_full_disk(output, room):
    def run():
        if output.endswith(("csv", "gpkg")):
            return zonal_statistics(groupers="dem.tif", output=output)
        return burn("dem.tif", "mask.tif", output)

    run()
    before, limits = snapshot(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(TerraburnError, match=f"Cannot write.*{output}"):
            run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot() == before


def test_an_exception_in_a_worker_comes_through(monkeypatch):
    before = snapshot()
    monkeypatch.setattr(TilePainter, "paint", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        burn("dem.tif", "mask.tif", "out.tif", tile_size=16)
    assert snapshot() == before


def test_if_the_report_cannot_be_moved_into_place_the_earlier_dem_comes_back(monkeypatch):
    burn("dem.tif", "mask.tif", "out.vrt", regions="regions.shp")
    before, replace = snapshot(), os.replace

    def locked(source, target):
        if Path(source).name == "regions.shp":
            raise PermissionError(13, "It is open in another program")
        replace(source, target)

    monkeypatch.setattr(os, "replace", locked)
    with pytest.raises(TerraburnError, match=r"regions\.shp.*another program"):
        burn("dem.tif", "mask.tif", "out.vrt", offset=1, regions="regions.shp")
    assert snapshot() == before


@pytest.mark.parametrize("output", ["out.tif", "out.vrt"])
def test_a_killed_run_leaves_nothing_that_looks_like_a_result(output):
    burn("dem.tif", "mask.tif", output)
    before, earlier = snapshot(), read(output)

    def kill(done, phase):
        if phase == "Burning" and done > 0.7:
            os.kill(os.getpid(), 9)

    keywords = {"offset": 1, "tile_size": 16, "progress": kill}
    child = multiprocessing.get_context("fork").Process(
        target=burn, args=["dem.tif", "mask.tif", output], kwargs=keywords
    )
    child.start()
    child.join()
    assert child.exitcode == -9
    left = set(snapshot()) - set(before)
    assert left
    assert all(name.startswith(".terraburn-") and not name.endswith((".tif", ".vrt")) for name in left)
    assert (read(output) == earlier).all()


def test_a_format_that_writes_no_file_is_no_success():
    with pytest.raises(TerraburnError, match="wrote no file"):
        burn("dem.tif", "mask.tif", "out.tif", creation_options="FORMAT=MEM")
