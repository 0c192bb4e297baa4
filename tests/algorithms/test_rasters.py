"""A layer of gridded science data gives what its variable holds, also where QGIS draws it otherwise."""

import os
import time

import fields
import numpy as np
import pytest
import shapely
import xarray as xr
from cubes import PLACE, axis, cube, days
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDateTimeRange,
    QgsProcessingException,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRasterRange,
)
from qgis.PyQt.QtCore import QDateTime, Qt

from helpers import UTM, info, raster, read, seeds, vector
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


MODES = Qgis.RasterTemporalMode


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def times(processing, in_berlin):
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


@pytest.mark.parametrize("seed", seeds(4, 60))
def test_one_field_written_in_many_ways(seed, processing, log):
    field = fields.written(seed)
    parameters = {"VALUES": [QgsRasterLayer(field.name, "v")], "GROUPERS": [field.groupers], "BAND_LAYOUT": "rows"}
    parameters |= {"STATISTICS": ["count", "sum"], "OUTPUT": "TEMPORARY_OUTPUT"}
    rows = list(processing.run("terraburn:zonalstatistics", parameters, feedback=log)["OUTPUT"].getFeatures())
    columns = {name: [row[name] for row in rows] for name in ("v_count", "v_sum")}
    fields.check(columns | {"time": [row["time"].toPyDateTime() for row in rows]}, field)
    assert not log.warnings
    assert any("mm" in line for line in log.infos)


def test_the_crs_of_the_layer_places_axes_in_kilometres(processing, log):
    coordinates = {"y": ("y", [1.5, 0.5], {"units": "km"}), "x": ("x", [0.5, 1.5], {"units": "km"})}
    xr.Dataset({"v": (("y", "x"), [[1.0, 2], [3, 4]])}, coordinates).to_netcdf("v.nc")
    layer = QgsRasterLayer("v.nc", "v")
    layer.setCrs(QgsCoordinateReferenceSystem(UTM))
    parameters = {"VALUES": [layer], "ZONES": vector("z.gpkg", [shapely.box(0, 0, 1000, 1000)]), "OUTPUT": "memory:"}
    (row,) = processing.run("terraburn:zonalstatistics", parameters, feedback=log)["OUTPUT"].getFeatures()
    assert row["v_mean"] == 3
    assert "'v': Coordinates in km are multiplied by 1000." in log.infos


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_qgis_is_not_asked_to_load_an_address(processing, polygons, prefix):
    cells = np.random.default_rng(0).random((1024, 1024)).astype("f4")
    options = ["BLOCKSIZE=256", "OVERVIEWS=NONE", "COMPRESS=NONE"]
    gdal.Translate("far.tif", raster("plain.tif", cells), format="COG", creationOptions=options).Close()
    with serving() as server:
        address = f"{prefix}http://{server.host}/far.tif"
        remote, local = (
            processing.run("terraburn:zonalstatistics", {"VALUES": [one], "ZONES": polygons, "OUTPUT": "memory:"})
            for one in (address, os.path.abspath("far.tif"))
        )
        assert server.requests < 20
        assert server.bytes_sent < cells.nbytes / 8
        given = {"INPUT": address, "FEATURES": polygons, "OUTPUT": os.path.abspath("out.tif")}
        assert processing.run("terraburn:burnfeatures", given)["BURNED_CELLS"] > 0
        assert server.bytes_sent < 1.3 * cells.nbytes
    remote_sums, local_sums = ([row["far_sum"] for row in one["OUTPUT"].getFeatures()] for one in (remote, local))
    assert remote_sums == local_sums
