from itertools import product

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features

from helpers import UNIT, info, raster, read, snapshot, sweep, vector

CELLS = np.arange(40 * 40, dtype="i2").reshape(40, 40)
OUTPUTS = ["out.tif", "out.vrt", "out.cog.tif"]
TRANSFORMS = [(5, 2, 0, 9, 0, -2), (5, 2, 0, 9, 0, 2), (5, 1.6, 1.2, 9, 1.2, -1.6)]
HALF_FLOATS = [(2, "half.tif", "out.vrt"), (3, "half.tif", "out.tif"), (3, "half.vrt", "out.cog.tif")]


def structure(source_options=(), output="out.tif", **keywords):
    burn(raster("dem.tif", CELLS, options=source_options), raster("mask.tif", np.eye(40)), output, **keywords)
    assert (read(output) == CELLS * (1 - np.eye(40))).all()
    return info(output)["metadata"].get("IMAGE_STRUCTURE", {})


def test_the_dems_own_lossless_codec_is_the_default():
    assert structure(["COMPRESS=ZSTD", "PREDICTOR=2"]).items() >= {"COMPRESSION": "ZSTD", "PREDICTOR": "2"}.items()
    assert "COMPRESSION" not in structure()


def test_a_lossy_codec_is_not_kept():
    dem = raster("dem.tif", CELLS % 251, "u1", options=["COMPRESS=JPEG"])
    burn(dem, raster("mask.tif", CELLS * 0), "out.tif")
    assert (read("out.tif") == read(dem)).all()


@pytest.mark.parametrize(
    "typed", ["COMPRESS=LZW|TILED=NO", "compress=LZW tiled=NO", ["COMPRESS=LZW"], {"COMPRESS": "LZW"}]
)
def test_creation_options(typed):
    assert structure(["COMPRESS=ZSTD", "PREDICTOR=2"], creation_options=typed)["COMPRESSION"] == "LZW"


def test_an_unknown_creation_option_is_warned_of():
    summary = burn(raster("dem.tif", [1], nodata=0), "dem.tif", "out.tif", creation_options="COMPRES=LZW")
    assert summary.warnings[0].startswith("CREATION_OPTIONS: ")
    assert "COMPRES" in summary.warnings[0]


def test_cog():
    assert structure(output="out.cog.tif")["LAYOUT"] == structure(creation_options="FORMAT=COG")["LAYOUT"] == "COG"


@pytest.mark.parametrize("output", ["out.asc", "out.img", "out.nc", "out.zarr", "out.bil", "out.sdat", "OUT.TIFF"])
def test_other_formats_twice_over(output):
    structure(output=output)
    structure(output=output)
    assert info(output)["geoTransform"] == list(UNIT)
    assert not [name for name in snapshot() if "terraburn" in name]


@pytest.mark.parametrize(
    ("output", "message"), [("out.what", "cannot write rasters"), ("out.png", "as PNG.*DATA_TYPE")]
)
def test_unsuitable_formats(output, message):
    dem = raster("dem.tif", [1.5])
    before = snapshot()
    with pytest.raises(TerraburnError, match=message):
        burn(dem, dem, output)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("transform", "output"),
    [case if case in zip(TRANSFORMS, OUTPUTS) else sweep(*case) for case in product(TRANSFORMS, OUTPUTS)],
)
def test_georeferencing_is_kept_and_old_statistics_are_not(transform, output):
    with gdal.Open(raster("dem.tif", CELLS, None, -1, transform, "EPSG:32617+5703"), gdal.GA_Update) as dataset:
        dataset.SetMetadataItem("AREA_OR_POINT", "Point")
        dataset.SetGeoTransform(transform)
        dataset.GetRasterBand(1).SetUnitType("metre")
        dataset.GetRasterBand(1).ComputeStatistics(False)
        dataset.BuildOverviews("NEAREST", [2])
    point = "POINT ({} {})".format(*gdal.ApplyGeoTransform(transform, 30.5, 3.5))
    burn_features("dem.tif", vector("f.gpkg", [point]), output, offset=1, tile_size=16)
    assert np.argwhere(read(output) != CELLS).tolist() == [[3, 30]]
    result, original = info(output), info("dem.tif")
    assert result["geoTransform"] == pytest.approx(original["geoTransform"], abs=1e-12)
    assert result["metadata"][""]["AREA_OR_POINT"] == "Point"
    assert "NAVD88" in result["coordinateSystem"]["wkt"]
    assert (result["bands"][0]["unit"], result["bands"][0]["noDataValue"]) == ("metre", -1)
    assert not {"minimum", "overviews"} & set(result["bands"][0])


@pytest.mark.parametrize(
    ("predictor", "given", "output"),
    [case if case in HALF_FLOATS else sweep(*case) for case in product([2, 3], ["half.tif", "half.vrt"], OUTPUTS)],
)
def test_a_dem_of_half_floats(predictor, given, output):
    raster("half.tif", [2.5, 1.5, 7], "f4", options=["NBITS=16", "COMPRESS=DEFLATE", f"PREDICTOR={predictor}"])
    gdal.BuildVRT("half.vrt", ["half.tif"]).Close()
    burn(given, raster("mask.tif", [1, 1, 0]), output)
    with gdal.Open(output) as burned:
        assert burned.ReadAsArray(buf_type=gdal.GDT_Float32).tolist() == [[1.5, 1.5, 7]]
