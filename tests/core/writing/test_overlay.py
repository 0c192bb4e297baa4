import os
import shutil

import numpy as np
from osgeo import gdal

from terraburn.core import burn

from helpers import raster, read


def test_only_changed_tiles_are_written_and_the_folder_can_move():
    os.mkdir("project")
    dem = raster("project/dem.tif", np.ones((8, 8)))
    burn(dem, raster("mask.tif", np.eye(8)), "project/out.vrt", offset=1, tile_size=2)
    burn(dem, raster("mask.tif", np.eye(8, k=6)), "project/out.vrt", offset=1, tile_size=2)
    shutil.move("project", "moved")
    assert os.listdir("moved/out.vrt.tiles") == ["0_6.tile"]
    assert (read("moved/out.vrt") == 1 - np.eye(8, k=6)).all()


def test_an_overlay_can_be_burned_again():
    burn(raster("dem.tif", [5, 5, 5]), raster("a.tif", [1, 1, 0]), "first.vrt", offset=1, tile_size=1)
    burn("first.vrt", raster("b.tif", [0, 1, 0]), "second.vrt", offset=1, tile_size=1)
    assert read("second.vrt").tolist() == [[4, 3, 5]]


def test_a_dem_in_memory_is_not_referred_to():
    raster("/vsimem/dem.tif", [5, 5])
    burn("/vsimem/dem.tif", raster("mask.tif", [1, 0]), "out.vrt", offset=1, tile_size=1)
    gdal.Unlink("/vsimem/dem.tif")
    assert read("out.vrt").tolist() == [[4, 5]]


def test_a_format_with_statistics_saves_none_beside_an_unchanged_dem():
    dem = raster("dem.tif", [[1, 2], [3, 4]], "f4", nodata=-1)
    burn(dem, raster("mask.tif", [[0, 0], [0, 0]], "u1"), "out.rst")
    assert read("out.rst").tolist() == [[1, 2], [3, 4]]
    assert [name for name in os.listdir() if name.startswith("dem")] == ["dem.tif"]
