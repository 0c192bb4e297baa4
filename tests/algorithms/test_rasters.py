import os

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingException,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRasterRange,
)

from helpers import info, raster, read
from servers import bucket_source, keep_requests_local, serving


def summary(processing, layer, **more):
    groupers = [raster("all.tif", [1, 1, 1, 1], crs=None)]
    parameters = {"VALUES": [layer], "GROUPERS": groupers, "OUTPUT": "TEMPORARY_OUTPUT", **more}
    return next(processing.run("terraburn:zonalstatistics", parameters)["OUTPUT"].getFeatures())


def test_user_nodata_and_the_layers_name(processing):
    layer = QgsRasterLayer(raster("v.tif", [5, 0, -99999, 7], "f4", -99999), "rain")
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(0, 0)])
    assert summary(processing, layer).attributes()[1:] == [4, 4, 12, 6]
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(5, float("nan"), QgsRasterRange.BoundsType.IncludeMax)])
    assert summary(processing, layer)["rain_sum"] == 5


def test_user_nodata_is_in_real_units(processing):
    layer = QgsRasterLayer(raster("v.tif", [3, 10, 20, 30], "u1", scale=(0.1, 0)), "v")
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(0.3, 0.3)])
    assert summary(processing, layer)["v_sum"] == 6


def test_source_nodata_switched_off(processing):
    layer = QgsRasterLayer(raster("v.tif", [5, 0, 0, 7], "u1", 0), "v")
    layer.dataProvider().setUseSourceNoDataValue(1, False)
    assert summary(processing, layer)["v_mean"] == 3


def test_a_crs_override(processing, dem):
    layer = QgsRasterLayer(dem, "dem")
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:2264"))
    assert summary(processing, layer)["area_m2"] == pytest.approx(4 * 0.3048**2, 1e-5)
    result = processing.run("terraburn:burn", {"INPUT": layer, "MASK": layer, "OUTPUT": "TEMPORARY_OUTPUT"})
    assert info(result["OUTPUT"])["stac"]["proj:epsg"] == 2264


def virtual(source, formula):
    layer, entry = QgsRasterLayer(source), QgsRasterDataProvider.VirtualRasterInputLayers()
    entry.name, entry.uri, entry.provider = "dem", source, "gdal"
    recipe = QgsRasterDataProvider.VirtualRasterParameters()
    recipe.crs, recipe.extent, recipe.width, recipe.height = layer.crs(), layer.extent(), layer.width(), layer.height()
    recipe.formula, recipe.rInputLayers = formula, [entry]
    return QgsRasterLayer(QgsRasterDataProvider.encodeVirtualRasterProviderUri(recipe), "double", "virtualraster")


def test_a_virtual_raster(processing, mask):
    source = raster("dem.tif", [5, 4, -1, 9], "f4", -1)
    layer = virtual(source, '"dem@1" * 2')
    assert summary(processing, layer)["double_sum"] == 36
    processing.run(
        "terraburn:burn", {"INPUT": layer, "MASK": mask, "OUTPUT": os.path.abspath("out.vrt"), "TILE_SIZE": 1}
    )
    assert read("out.vrt")[0, [0, 1, 3]].tolist() == [8, 8, 18]
    with pytest.raises(QgsProcessingException, match="is an input"):
        processing.run("terraburn:burn", {"INPUT": layer, "MASK": mask, "OUTPUT": source})


def test_a_source_of_a_virtual_raster_that_is_replaced_while_that_is_computed(processing, mask, log):
    layer = virtual(raster("dem.tif", [5, 4, -1, 9], "f4", -1), '"dem@1" * 2')
    log.setProgressText = lambda _: os.replace(raster("new.tif", [1, 1, 1, 1], "f4", -1), "dem.tif")
    with pytest.raises(QgsProcessingException, match=r"dem\.tif' was changed"):
        processing.run("terraburn:burn", {"INPUT": layer, "MASK": mask, "OUTPUT": "TEMPORARY_OUTPUT"}, feedback=log)


def test_an_xyz_layer_is_refused(processing):
    layer = QgsRasterLayer("type=xyz&url=file:///tiles/%7Bz%7D/%7Bx%7D/%7By%7D.png&zmax=1&zmin=0", "tiles", "wms")
    with pytest.raises(QgsProcessingException, match="serves pictures"):
        summary(processing, layer)


def test_the_open_options_of_a_layer(processing):
    with gdal.Open(raster("v.tif", np.ones((2, 8)), transform=(0, 0.5, 0, 0, 0, -0.5)), gdal.GA_Update) as dataset:
        dataset.BuildOverviews("NEAREST", [2])
    layer = QgsRasterLayer(os.path.abspath("v.tif") + "|option:OVERVIEW_LEVEL=0", "v")
    assert summary(processing, layer)["v_sum"] == 4


def test_the_secrets_of_a_layer_are_used_and_not_shown(processing, monkeypatch):
    os.mkdir("bucket")
    raster("bucket/v.tif", [5, 0, 0, 7], "u1")
    with serving() as server:
        keep_requests_local(monkeypatch, server)
        server.password = "hushkey123"
        signed = f"/vsicurl/http://{server.host}/bucket/v.tif?signature=a/hushkey123"
        for source in (bucket_source(server, "bucket/v.tif", "hushkey123"), signed):
            layer = QgsRasterLayer(source, source.rpartition("/")[2])
            gdal.ClearPathSpecificOptions("/vsis3/bucket")  # QGIS has set them for itself.
            assert summary(processing, layer)["v_sum"] == 12
