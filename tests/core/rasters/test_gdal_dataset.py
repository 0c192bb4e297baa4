import numpy as np
import pytest
import shapely
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features, burn_rivers, zonal_statistics

from helpers import SMALL_TILES, TILED, box, each_value_once, raster, read, snapshot, vector

DEM = [[5, 4, 3, 9], [2, -1, 7, 8]]
MASK = [[1, 1, 0, 2], [0, 1, 0, 2]]


@pytest.fixture(autouse=True)
def gdal_raises():
    with gdal.ExceptionMgr():
        yield


def in_memory(path):
    return gdal.Translate("", path, format="MEM")


def vrt_of_memory(path):
    source = in_memory(path)
    made = gdal.Translate("", source, format="VRT")
    made.keeps_alive = source
    return made


OPENERS = [
    gdal.Open,
    in_memory,
    vrt_of_memory,
    lambda path: gdal.BuildVRT("", [path]),
    lambda path: gdal.Warp("", path, format="VRT"),
    lambda path: gdal.Open(gdal.BuildVRT("", [path]).GetMetadata("xml:VRT")[0]),
]


@each_value_once
@pytest.mark.parametrize("opened", OPENERS)
@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif"])
def test_a_burn(opened, output):
    dem, mask = opened(raster("dem.tif", DEM, "f4", nodata=-1)), opened(raster("mask.tif", MASK, "u1"))
    burn(dem, mask, output, tile_size=2)
    assert dem.ReadAsArray().tolist() == DEM
    del dem
    assert read(output).tolist() == [[4, 4, 3, 8], [2, -1, 7, 8]]


def test_the_other_burns():
    dem = in_memory(raster("dem.tif", DEM, "f4", nodata=-1))
    burn_features(dem, vector("f.gpkg", [box(2, 0, 4, 2)]), "f.tif")
    assert read("f.tif").tolist() == [[5, 4, 3, 3], [2, -1, 3, 3]]
    burn_rivers(dem, vector("r.gpkg", [shapely.LineString([(0.5, -0.5), (3.5, -0.5)])]), "r.tif", direction="drawn")
    assert read("r.tif")[0].tolist() == [5, 4, 3, 3]


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_unsaved_changes_count_and_stay(tile_size):
    dataset = gdal.Open(raster("v.tif", [DEM, DEM], "i2", options=TILED), gdal.GA_Update)
    dataset.GetRasterBand(1).WriteArray(np.array([[50]]))
    dataset.GetRasterBand(1).SetNoDataValue(-1)
    grouper = raster("g.tif", MASK, "u1")
    table = zonal_statistics(dataset, grouper, tile_size=tile_size)
    assert table["v_b1_sum"].tolist() == [12, 54, 17]
    assert (dataset.ReadAsArray()[0, 0, 0], dataset.GetRasterBand(1).GetNoDataValue()) == (50, -1)


def test_many_threads_share_one_handle():
    cells = np.random.default_rng(0).integers(0, 5, (300, 300))
    dataset = gdal.Open(raster("v.tif", cells, "u1", options=TILED))
    table = zonal_statistics([dataset, gdal.Translate("", dataset, format="VRT")], dataset, tile_size=20, threads=8)
    assert table["v_sum"].tolist() == table["raster_sum"].tolist() == (np.bincount(cells.ravel()) * range(5)).tolist()


@pytest.mark.parametrize("opened", [OPENERS[0], *OPENERS[3:]])
def test_its_file_is_not_overwritten(opened):
    with pytest.raises(TerraburnError, match="would overwrite"):
        burn(opened(raster("dem.tif", DEM, "f4")), raster("mask.tif", MASK, "u1"), "dem.tif")


def test_a_closed_one_is_refused():
    with gdal.Open(raster("v.tif", DEM, "f4")) as dataset:
        pass
    with pytest.raises(TerraburnError, match="has been closed"):
        zonal_statistics(dataset, "v.tif")


def test_one_of_features_is_refused():
    with pytest.raises(TerraburnError, match="no bands"):
        zonal_statistics(gdal.OpenEx(vector("f.gpkg", [box(0, 0, 1, 1)])), raster("g.tif", MASK, "u1"))


def test_a_cluster_is_refused_with_the_cure(cluster):
    dem = in_memory(raster("dem.tif", DEM, "f4"))
    mask = raster("mask.tif", MASK, "u1")
    before = snapshot()
    with pytest.raises(TerraburnError, match="give its path"):
        burn(dem, mask, "out.tif", scheduler=cluster.client)
    with pytest.raises(TerraburnError, match="give its path"):
        zonal_statistics(dem, mask, scheduler=cluster.client)
    assert snapshot() == before


@pytest.mark.parametrize("opened", [str, in_memory])
def test_a_band_may_be_text_with_a_decimal_point(opened):
    dem = raster("dem.tif", DEM, nodata=-1)
    mask = raster("mask.tif", MASK, "u1")
    burn(dem, mask, "expected.tif", band=1)
    burn(opened(dem), mask, "out.tif", band="1.0")
    np.testing.assert_array_equal(read("out.tif"), read("expected.tif"))
