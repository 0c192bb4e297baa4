"""Gridded science data gives the same by its path as through xarray, and what the CF conventions say."""

import logging
import os
import pickle
import shutil
import subprocess
import sys
from datetime import datetime

import fields
import netCDF4
import numpy as np
import pytest
import rioxarray
import shapely
import xarray as xr
import zarr
from osgeo import gdal, gdal_array, osr

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.geo.grid import Window
from terraburn.core.rasters import huge_blocks
from terraburn.core.rasters.cf import netcdf_raster
from terraburn.core.rasters.opening import open_raster
from terraburn.core.rasters.source import read_values

from helpers import UTM, each_value_once, info, raster, read, reference, seeds, vector
from servers import serving

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning", "ignore::DeprecationWarning")
EAST, NORTH = {"units": "degrees_east"}, {"units": "degrees_north"}
SQUARE = np.array([[1, 2], [3, 4]], "f4")
LAT_LON = {"lat": ("lat", [51.5, 50.5], NORTH), "lon": ("lon", [10.5, 11.5], EAST)}
IN_METRES = {"y": ("y", [1500.0, 500], {"units": "m"}), "x": ("x", [500.0, 1500], {"units": "m"})}
WAYS_TO_GIVE = ["path", "GDAL", "xarray", "undecoded"]
needs_zarr_3 = pytest.mark.skipif("zarr 3" not in fields.FORMATS, reason="This GDAL cannot read it.")


def saved(cells, coordinates, dims=("lat", "lon"), mapping=None, **attributes):
    """Without any attribute that xarray would add."""
    variables = {"v": (dims, cells, attributes | ({"grid_mapping": "crs"} if mapping else {}))}
    dataset = xr.Dataset(variables | ({"crs": ((), 0, mapping)} if mapping else {}), coordinates)
    dataset.to_netcdf("v.nc", encoding={} if "_FillValue" in attributes else {"v": {"_FillValue": None}})
    return "v.nc"


def row(cells, dtype, **attributes):
    coordinates = {"lat": ("lat", [0.5], NORTH), "lon": ("lon", np.arange(len(cells)) + 0.5, EAST)}
    return saved(np.array([cells], dtype), coordinates, **attributes)


def zone(*bounds, crs="EPSG:4326"):
    return vector(f"z{len(os.listdir())}.gpkg", [shapely.box(*bounds)], crs)


def values_of(given, band=1):
    source = open_raster(given, band)
    return read_values(source, source.grid.window)


@pytest.fixture(params=WAYS_TO_GIVE)
def given(request):
    """Closes what it opens: while a netCDF file is open, GDAL gives its contents to whoever opens the same name."""
    datasets = []

    def given(path):
        if request.param == "path":
            return path
        if request.param == "GDAL":
            with gdal.quiet_errors(), gdal.ExceptionMgr():
                datasets.append(gdal.Open(path))
            return datasets[-1]
        return xr.load_dataset(path, decode_coords="all", mask_and_scale=request.param == "xarray").v

    yield given
    for dataset in datasets:
        dataset.Close()


@pytest.mark.parametrize("seed", seeds(8, 60))
def test_one_field_written_in_many_ways(seed):
    field = fields.written(seed)
    undecoded = {"mask_and_scale": False, "decode_times": False}
    with (
        field.opened() as plain,
        field.opened(**undecoded) as raw,
        field.opened(decode_coords="all", chunks={}) as lazy,
    ):
        for given in (field.name, plain, raw, lazy.v):
            table = zonal_statistics(given, field.groupers, statistics="count,sum", band_layout="rows", tile_size=4)
            fields.check({name: table[name].tolist() for name in table.columns}, field)
            assert not table.warnings


def test_longitude_first(given):
    path = saved(SQUARE, {"lon": ("lon", [10.5, 11.5], EAST), "lat": ("lat", [10.5, 11.5], NORTH)}, ("lon", "lat"))
    assert zonal_statistics(given(path), zones=zone(11, 10, 12, 11))["v_mean"] == [3]


def test_coordinates_overrule_a_stale_transform(given):
    mapping = {"crs_wkt": reference("EPSG:4326").ExportToWkt(), "GeoTransform": "10 1 0 53 0 -1"}
    path = saved(SQUARE, LAT_LON, mapping=mapping)
    assert zonal_statistics(given(path), zones=zone(10, 51, 12, 52))["v_mean"] == [1.5]


NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "dtype", "attributes", "expected"),
    [
        ([1, 3, -999, -9999], "f4", {"_FillValue": -9999, "missing_value": np.float32(-999)}, [1, 3, NAN, NAN]),
        ([10, 30, 254], "u1", {"valid_range": np.uint8([0, 100]), "scale_factor": 0.1}, [1, 3, NAN]),
        ([-1, 0, 5], "i2", {"valid_min": np.int16(0)}, [NAN, 0, 5]),
        ([0.1, 0.3, 0.31], "f4", {"valid_range": np.float32([0.1, 0.3])}, [0.1, 0.3, NAN]),
        ([7, -32767], "i2", {"scale_factor": 2.0}, [14, NAN]),
        ([7, -127], "i1", {}, [7, -127]),
        ([0, 1, 2], "i2", {"valid_range": np.int16([2, 0])}, [0, 1, 2]),
        # NCEP gives the range of packed values in real units.
        ([0, 10, 30], "i2", {"scale_factor": 0.5, "add_offset": 100.0, "valid_range": [100.0, 110]}, [100, 105, NAN]),
        ([15000, 7000], "u2", {"scale_factor": 0.02, "valid_range": [7500.0, 65535]}, [300, NAN]),
        ([-9999, 101, 2], "i2", {"valid_range": "0 - 100", "_FillValue": np.int16(-9999)}, [NAN, NAN, 2]),
        ([8342, 1], "i2", {"scale_factor": 10000.0, "units": "reflectance"}, [0.8342, 0.0001]),
        ([2, 1], "i2", {"scale_factor": 10000.0, "units": "J/m^2/day"}, [20000, 10000]),
    ],
)
def test_missing_and_packed_values(cells, dtype, attributes, expected, given):
    np.testing.assert_allclose(values_of(given(row(cells, dtype, **attributes)))[0], expected, rtol=1e-6)


def test_a_float32_scale_is_the_number_that_was_meant():
    assert values_of(row([10, 30], "i2", scale_factor=np.float32(0.1))).tolist() == [[1, 3]]


def test_a_valid_range_shows_that_bytes_are_unsigned():
    assert values_of(row([-1, 2], "i1", valid_range=np.int16([0, 255]))).tolist() == [[255, 2]]


def test_the_valid_range_can_be_turned_off():
    assert values_of(row([1, 9], "i2", valid_max=np.int16(5)) + "|option:HONOUR_VALID_RANGE=NO").tolist() == [[1, 9]]


@each_value_once
@pytest.mark.parametrize("chunks", [None, 1])
@pytest.mark.parametrize(
    "to_celsius",
    [
        lambda kelvin: (kelvin - 273).assign_attrs(kelvin.attrs),
        lambda kelvin: kelvin.copy(data=kelvin.data - 273),
        lambda kelvin: xr.DataArray(kelvin.data - 273, {"lat": [0.5], "lon": [0.5, 1.5]}, attrs=kelvin.attrs).rename(
            "v"
        ),
    ],
)
def test_a_range_does_not_outlive_arithmetic(to_celsius, chunks):
    path = row([14000, 14500], "u2", scale_factor=0.02, valid_range=np.uint16([7500, 65000]))
    with xr.open_dataset(path, chunks=chunks) as dataset:
        table = zonal_statistics(to_celsius(dataset.v), zones=zone(0, 0, 2, 1))
    assert table["v_mean"][0] == pytest.approx(12)
    assert "valid_range is not applied" in table.warnings[0]


def test_a_range_that_hides_floats_in_memory_is_applied_with_a_warning():
    array = xr.DataArray([[10.0, 30, 254]], {"lat": [0.5], "lon": [0.5, 1.5, 2.5]}, name="v")
    table = zonal_statistics(array.assign_attrs(valid_range=[0, 100]), zones=zone(0, 0, 3, 1))
    assert table["v_mean"][0] == pytest.approx(20)
    assert "33.3% of its values are missing" in table.warnings[0]


def test_rioxarray_makes_floats_of_a_range_of_stored_values():
    path = saved(np.int16([[0, 100], [101, 50]]), LAT_LON, scale_factor=0.01, valid_range=np.int16([0, 100]))
    with rioxarray.open_rasterio(path) as array:
        np.testing.assert_equal(values_of(array), [[0, 1], [NAN, 0.5]])


@each_value_once
@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif", "out.nc"])
@pytest.mark.parametrize("dims", [("lat", "lon"), ("lon", "lat")])
def test_a_burned_variable_is_upright_and_has_one_nodata_value(output, dims):
    cells = np.array([[5, -999], [9999, 7]], "i2")
    attributes = {"missing_value": np.int16(-999), "valid_max": np.int16(9000)}
    dem = saved(cells if dims[0] == "lat" else cells.T, LAT_LON, dims, **attributes)
    burn_features(dem, zone(11, 50, 12, 51), output, offset=1, tile_size=1)
    assert read(output).tolist() == [[5, -999], [-999, 6]]
    assert info(output)["bands"][0]["noDataValue"] == -999


@pytest.mark.parametrize(("dims", "tiles"), [(("lat", "lon"), 1), (("lon", "lat"), 4)])
def test_an_overlay_refers_to_a_variable_only_if_gdal_shows_it_rightly(dims, tiles):
    dem = saved(SQUARE if dims[0] == "lat" else SQUARE.T, LAT_LON, dims)
    burn_features(dem, zone(11, 50, 12, 51), "out.vrt", offset=1, tile_size=1)
    assert read("out.vrt").tolist() == [[1, 2], [3, 3]]
    assert len(os.listdir("out.vrt.tiles")) == tiles


@each_value_once
@pytest.mark.parametrize("longitudes", [np.arange(361.0), np.arange(-180.0, 181), np.arange(-2.0, 363)])
@pytest.mark.parametrize("given", WAYS_TO_GIVE, indirect=True)
def test_a_meridian_that_is_stored_twice_counts_once(longitudes, given):
    path = saved(np.ones((2, len(longitudes))), LAT_LON | {"lon": ("lon", longitudes, EAST)})
    gdal.Translate("v.tif", path, outputSRS="EPSG:4326").Close()
    for values in (given(path), "v.tif"):
        for bounds, total in (((-1.5, 50, 1.5, 52), 6), ((178.5, 50, 181.5, 52), 6), ((-180, 50, 180, 52), 720)):
            assert zonal_statistics(values, zones=zone(*bounds), cell_rule="fraction")["v_sum"] == [total]


def test_two_dimensional_coordinates_that_form_a_grid(given):
    longitudes, latitudes = np.meshgrid([10.5, 11.5], [50.5, 51.5], indexing="ij")
    coordinates = {
        "LON": (("i", "j"), longitudes, EAST),
        "LAT": (("i", "j"), latitudes, NORTH),
        "i": [1, 2],
        "j": [1, 2],
    }
    assert zonal_statistics(given(saved(SQUARE, coordinates, ("i", "j"))), zones=zone(11, 50, 12, 51))["v_mean"] == [3]


CURVED = {"lon": (("y", "x"), [[10, 11], [10.3, 11.3]], EAST), "lat": (("y", "x"), [[51, 51.2], [50, 50.2]], NORTH)}
ROTATED = {"y": ("y", [2.0, 1], {"standard_name": "grid_latitude", "units": "degrees"})}
ROTATED |= {"x": ("x", [1.0, 2], {"standard_name": "grid_longitude", "units": "degrees"})}


@each_value_once
@pytest.mark.parametrize(
    ("coordinates", "mapping", "cause"),
    [
        (CURVED, None, "two-dimensional coordinates"),
        (CURVED | IN_METRES, None, "two-dimensional coordinates"),
        (CURVED | {"y": [0, 1], "x": [0, 1]}, None, "two-dimensional coordinates"),
        ({"y": [0, 1], "x": [0, 1]}, None, "only number its columns and rows"),
        ({}, None, "not georeferenced"),
        (ROTATED, None, "unknown projection"),
        (IN_METRES, {"grid_mapping_name": "home_made"}, "does not know its grid mapping, home_made"),
    ],
)
@pytest.mark.parametrize("given", WAYS_TO_GIVE, indirect=True)
def test_what_cannot_be_placed_is_refused(coordinates, mapping, cause, given):
    with pytest.raises(TerraburnError, match=cause):
        zonal_statistics(given(saved(SQUARE, coordinates, ("y", "x"), mapping)), zones=zone(0, 0, 2, 2))


def test_uneven_coordinates_are_refused(given):
    path = saved(np.ones((2, 3)), LAT_LON | {"lon": ("lon", [0.5, 1.5, 4], EAST)})
    with pytest.raises(TerraburnError, match="along 'lon' are not evenly spaced"):
        zonal_statistics(given(path), zones=zone(0, 0, 2, 2))


@pytest.mark.parametrize(
    ("latitudes", "step"),
    [
        (np.degrees(np.arcsin(np.polynomial.legendre.leggauss(94)[0])), 1.9047),
        ((40 + (np.arange(120) + 0.5) / 12).round(2), 1 / 12),
    ],
    ids=["Gaussian", "printed"],
)
def test_nearly_even_latitudes(latitudes, step):
    path = saved(np.ones((len(latitudes), 2)), LAT_LON | {"lat": ("lat", latitudes, NORTH)})
    assert open_raster(path).grid.transform[5] == pytest.approx(-step, rel=1e-3)


def test_bounds_say_where_in_its_cell_a_coordinate_lies():
    coordinates = {"lat": ("lat", [50.0], NORTH | {"bounds": "a"}), "lon": ("lon", [10.0, 11], EAST | {"bounds": "b"})}
    bounds = {"a": (("lat", "ends"), [[50, 53.0]]), "b": (("lon", "ends"), [[10, 11.0], [11, 12]])}
    xr.Dataset({"v": (("lat", "lon"), SQUARE[:1]), **bounds}, coordinates).to_netcdf("v.nc")
    assert open_raster('NETCDF:"v.nc":v').grid.transform == (10, 1, 0, 53, 0, -3)


def test_a_projected_variable_whose_grid_mapping_was_left_behind():
    path = saved(SQUARE, IN_METRES, ("y", "x"), {"crs_wkt": reference(UTM).ExportToWkt()})
    zones, dataset = zone(0, 0, 1000, 1000, crs=UTM), xr.load_dataset(path)
    with pytest.raises(TerraburnError, match="decode_coords='all'"):
        zonal_statistics(dataset.v, zones=zones)
    assert zonal_statistics(dataset, zones=zones)["v_mean"] == [3]
    assert zonal_statistics(dataset.v, dataset.v.rename("g"))["v_sum"].tolist() == [1, 2, 3, 4]


@each_value_once
@pytest.mark.parametrize(
    ("mapping", "x", "y", "units"),
    [
        (  # Scanning angles.
            {"grid_mapping_name": "geostationary", "perspective_point_height": 35786023.0, "sweep_angle_axis": "x"}
            | {"longitude_of_projection_origin": -75.0, "semi_major_axis": 6378137.0, "semi_minor_axis": 6356752.3},
            [-0.01, 0.01],
            [0.01, -0.01],
            "rad",
        ),
        (
            {"grid_mapping_name": "rotated_latitude_longitude"}
            | {"grid_north_pole_latitude": 15.0, "grid_north_pole_longitude": 105.0},
            [-1.0, 1],
            [-74.0, -76],
            "degrees",
        ),
        (  # Kilometres, with the origin in metres.
            {"grid_mapping_name": "transverse_mercator", "longitude_of_central_meridian": -75.0}
            | {"scale_factor_at_central_meridian": 1.0, "latitude_of_projection_origin": 0.0, "false_easting": 5e5},
            [400.0, 600],
            [100.0, -100],
            "km",
        ),
    ],
)
@pytest.mark.parametrize("given", WAYS_TO_GIVE, indirect=True)
def test_other_projections_around_75_west_on_the_equator(mapping, x, y, units, given):
    coordinates = {"y": ("y", y, {"units": units, "axis": "Y"}), "x": ("x", x, {"units": units, "axis": "X"})}
    path = saved(SQUARE, coordinates, ("y", "x"), mapping)
    assert zonal_statistics(given(path), zones=zone(-74.8, 0.2, -74.6, 0.4))["v_mean"] == [2]


def test_a_rotated_raster_as_gdal_writes_it():
    transform = (100, 8, 6, 900, 6, -8)
    gdal.Translate("v.nc", raster("v.tif", SQUARE, transform=transform)).Close()
    with netCDF4.Dataset("v.nc") as file:
        if not hasattr(file["transverse_mercator"], "GeoTransform"):
            pytest.skip("This GDAL drops the rotation.")
    assert (open_raster("v.nc").grid.transform, values_of("v.nc").tolist()) == (transform, SQUARE.tolist())


def test_a_raster_without_a_place_as_gdal_writes_it():
    gdal.Translate("v.nc", gdal_array.OpenArray(SQUARE)).Close()
    assert values_of("v.nc").tolist() == SQUARE.tolist()


@pytest.mark.parametrize("chunks", [None, {"level": 2, "time": 2}])
def test_two_dimensions_make_the_bands(chunks):
    cells = np.random.default_rng(0).random((2, 3, 2, 4))
    times = ("time", np.arange(4), {"units": "days since 2020-01-01", "calendar": "standard"})
    path = saved(cells, LAT_LON | {"level": [850, 700, 500], "time": times}, ("lat", "level", "lon", "time"))
    expected = cells.transpose(1, 3, 0, 2).reshape(12, 2, 2)
    with xr.open_dataset(path, chunks=chunks) as dataset:
        for source in map(open_raster, (path, dataset.v)):
            assert (source.bands[6].description, source.bands[6].time) == ("level=700", datetime(2020, 1, 3))
            for places in (range(12), range(3, 9), [0, 5, 6, 11]):
                found = source.read(Window(0, 0, 2, 2), places)
                assert [one.stored.tolist() for one in found] == expected[list(places)].tolist()


def test_the_calendar_utc():
    times = ("time", [0, 1], {"units": "days since 2020-01-01", "calendar": "utc"})
    path = saved(np.ones((2, 2, 2)), LAT_LON | {"time": times}, ("time", "lat", "lon"))
    assert open_raster(path).bands[1].time == datetime(2020, 1, 2)


def test_flags_name_the_classes(given):
    path = row([2, 0], "u1", flag_values=np.uint8([0, 2]), flag_meanings="forest open_water")
    assert zonal_statistics(groupers=given(path))["v_label"].tolist() == ["forest", "open_water"]


@needs_zarr_3
@pytest.mark.parametrize("name", ["v.zarr", "v.zarr/v", "v.zarr/zarr.json", 'ZARR:"v.zarr":/v'])
def test_the_zeros_of_a_plain_zarr_store_are_values(name):
    coordinates = {"lat": ("lat", [0.5], NORTH), "lon": ("lon", [0.5, 1.5, 2.5], EAST)}
    xr.Dataset({"v": (("lat", "lon"), np.uint8([[0, 0, 100]]))}, coordinates).to_zarr("v.zarr", consolidated=False)
    assert values_of(name).tolist() == [[0, 0, 100]]


@pytest.mark.parametrize("version", ["ZARR_V2", "ZARR_V3"])
def test_a_store_as_gdal_writes_it(version):
    options = [f"FORMAT={version}"]
    gdal.Translate("v.zarr", raster("v.tif", SQUARE - 1, "u1", 0), format="Zarr", creationOptions=options).Close()
    table = zonal_statistics("v.zarr", zones=zone(0, -2, 2, 0, crs=UTM))
    assert (table["v_mean"].tolist(), table.warnings) == ([2], [])


def test_a_store_that_is_one_array():
    zarr.create_array("v.zarr", data=SQUARE, zarr_format=2, fill_value=4, attributes={"scale_factor": 2})
    np.testing.assert_equal(values_of("v.zarr"), [[2, 4], [6, NAN]])


def test_one_slice_of_a_store():
    xr.Dataset({"v": (("time", "lat", "lon"), [SQUARE, SQUARE * 2])}, LAT_LON).to_zarr("v.zarr", zarr_format=2)
    assert zonal_statistics('ZARR:"v.zarr":/v:1', zones=zone(10, 50, 12, 52))["v:1_sum"] == [20]


@pytest.mark.parametrize("name", ["3B.HDF5", 'HDF5:"3B.HDF5"://Grid/v', 'NETCDF:"3B.HDF5":/Grid/v', "URL", "whole URL"])
def test_a_variable_in_a_group_as_imerg_has_it(name):
    attributes = {"_FillValue": np.float32(8), "scale_factor": 0.5, "units": "mm"}
    times = ("time", [1], {"units": "days since 2020-01-01"})
    dataset = xr.Dataset({"v": (("time", "lon", "lat"), [SQUARE.T * 2], attributes)}, LAT_LON | {"time": times})
    dataset.to_netcdf("3B.nc", group="Grid")
    shutil.copy("3B.nc", "3B.HDF5")
    with serving() as server:
        server.gives_ranges = name == "URL"
        source = pickle.loads(pickle.dumps(open_raster(f"http://{server.host}/3B.nc" if "URL" in name else name)))
        assert source.grid.transform == (10, 1, 0, 52, 0, -1)
        np.testing.assert_equal(read_values(source, source.grid.window), [[1, 2], [3, NAN]])
        assert (source.bands[0].unit, source.bands[0].time) == ("mm", datetime(2020, 1, 2))
        source.close()


@pytest.mark.parametrize("chunks", [(1, 7, 6), (2, 4, 6), (3, 7, 4)])
def test_huge_chunks_are_decoded_once(chunks, monkeypatch):
    monkeypatch.setattr(huge_blocks, "HUGE_CELLS", 10)
    cells = np.random.default_rng(0).random((3, 7, 6))
    coordinates = {"lat": ("lat", np.arange(7) + 0.5, NORTH), "lon": ("lon", np.arange(6) + 0.5, EAST)}
    xr.Dataset({"v": (("time", "lat", "lon"), cells)}, coordinates).to_netcdf(
        "v.nc", encoding={"v": {"chunksizes": chunks}}
    )
    decoded, read_array = [], netcdf_raster.read_array
    monkeypatch.setattr(netcdf_raster, "read_array", lambda *where: decoded.append(read_array(*where)) or decoded[-1])
    table = zonal_statistics("v.nc", zones=zone(0, 2, 5, 7), statistics="sum", band_layout="rows", tile_size=2)
    np.testing.assert_allclose(table["v_sum"], cells[:, 2:, :5].sum(axis=(1, 2)))
    assert sum(piece.size for piece in decoded) == cells.size


def test_the_log_states_what_is_applied(caplog):
    caplog.set_level(logging.INFO, "terraburn")
    path = row([10, 30], "u1", scale_factor=0.1, add_offset=220.0, units="K", valid_max=np.uint8(100))
    burn(path, raster("m.tif", [1, 1], transform=(0, 1, 0, 1, 0, -1), crs="EPSG:4326"), "out.tif")
    assert "'v': Values are unpacked with the scale 0.1 and the offset 220, which gives K." in caplog.messages
    assert any("declared missing: 101 to 255" in message for message in caplog.messages)


def test_text_coordinates_of_a_file_that_is_open_elsewhere_do_not_crash_the_library(child_environment):
    """As ERA5's expver, with the file loaded in QGIS."""
    versions = ("time", np.array(["0001", "0005"], object))
    saved(np.ones((2, 2, 2)), LAT_LON | {"time": [0, 1], "expver": versions}, ("time", "lat", "lon"))
    code = (
        "from osgeo import gdal; from terraburn.core.rasters.opening import open_raster; held = gdal.Open('v.nc');"
        "print([len(open_raster('v.nc').bands) for _ in range(4)])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=child_environment, text=True) == "[2, 2, 2, 2]\n"


def test_metres_are_only_a_label_on_a_crs_in_feet(given):
    path = saved(SQUARE, IN_METRES, ("y", "x"), {"crs_wkt": reference("EPSG:2263").ExportToWkt()})
    assert open_raster(given(path)).grid.transform == (0, 1000, 0, 2000, 0, -1000)


@pytest.mark.parametrize(("units", "west"), [("degrees", 10), ("degrees_west", -12)])
def test_degrees_without_a_direction_and_to_the_west(units, west):
    coordinates = {"lat": ("lat", [51.5, 50.5], {"units": "degrees"}), "lon": ("lon", [10.5, 11.5], {"units": units})}
    assert open_raster(saved(SQUARE, coordinates)).grid.transform == (west, 1, 0, 52, 0, -1)


def test_a_transform_places_cells_that_are_only_numbered(given):
    mapping = {"crs_wkt": reference(UTM).ExportToWkt(), "GeoTransform": "500 10 0 900 0 -10"}
    array = given(saved(SQUARE, {"y": [0, 1], "x": [0, 1]}, ("y", "x"), mapping))
    assert zonal_statistics(array, zones=zone(510, 890, 520, 900, crs=UTM))["v_mean"] == [2]


def test_a_side_file_places_a_variable_as_gdal_shows_it():
    saved(SQUARE, {}, ("y", "x"))
    with open("v.nc.aux.xml", "w") as file:
        file.write(f"<PAMDataset><SRS>{UTM}</SRS><GeoTransform>0,1,0,0,0,-1</GeoTransform></PAMDataset>")
    with gdal.quiet_errors():
        assert values_of("v.nc").tolist() == read("v.nc").tolist()
    assert zonal_statistics("v.nc", zones=zone(0, -2, 2, 0, crs=UTM))["v_sum"] == [10]


def test_the_corners_that_stackstac_gives():
    attributes = {"spec": "RasterSpec", "transform": (10, 0, 500, 0, -10, 900), "crs": UTM}
    for shift in (0, 5):
        array = xr.DataArray(SQUARE, {"y": np.array([900, 890]) - shift, "x": np.array([500, 510]) + shift})
        assert open_raster(array.assign_attrs(attributes)).grid.transform == (500, 10, 0, 900, 0, -10)


@each_value_once
@pytest.mark.parametrize("text", ["WGS 84 lat/lon", "NA", "no_such_file.prj"])
@pytest.mark.parametrize("given", WAYS_TO_GIVE, indirect=True)
def test_words_in_place_of_a_crs_do_no_harm_on_latitude_and_longitude(text, given):
    assert zonal_statistics(given(saved(SQUARE, LAT_LON, crs=text)), zones=zone(10, 51, 11, 52))["v_mean"] == [1]


@pytest.mark.parametrize("name", ['NETCDF:"06:00.nc":v', 'NETCDF:"06:00.nc"', "NETCDF:v.nc:v"])
def test_spellings_of_a_variable(name):
    shutil.copy(saved(SQUARE, LAT_LON), "06:00.nc")
    assert values_of(name).tolist() == SQUARE.tolist()


def test_a_download_that_was_cut_short():
    coordinates = LAT_LON | {"lon": ("lon", np.arange(900) / 9, EAST)}
    xr.Dataset({"v": (("time", "lat", "lon"), np.ones((3, 2, 900)))}, coordinates).to_netcdf(
        "v.nc", format="NETCDF3_CLASSIC", unlimited_dims=["time"]
    )
    os.truncate("v.nc", 40_000)
    with pytest.raises(TerraburnError, match="ends after 40,000"):
        open_raster("v.nc")


@pytest.mark.parametrize(("dims", "warns"), [(("lat", "lon"), False), (("lon", "lat"), True)])
def test_a_vrt_of_a_variable_that_gdal_misreads_causes_a_warning(dims, warns):
    with gdal.quiet_errors():
        gdal.Translate("v.vrt", saved(SQUARE, LAT_LON, dims)).Close()
    assert any("Give that file itself" in text for text in zonal_statistics(groupers="v.vrt").warnings) == warns


@needs_zarr_3
def test_a_chosen_fill_value_and_a_grid_mapping_of_text_in_zarr_3():
    mapping = ((), np.array(b"", "S1"), {"crs_wkt": reference(UTM).ExportToWkt()})
    variable = (("band", "y", "x"), [SQUARE.astype("i2")], {"grid_mapping": "crs"})
    dataset = xr.Dataset({"v": variable, "crs": mapping}, IN_METRES | {"band": ["red"]})
    dataset.to_zarr("v.zarr", encoding={"v": {"fill_value": 4}}, consolidated=False)
    for values in ('ZARR:"v.zarr":/v', xr.open_zarr("v.zarr", consolidated=False)):
        table = zonal_statistics(values, zones=zone(0, 0, 2000, 2000, crs=UTM))
        assert (table["v_mean"].tolist(), table.warnings) == ([2], [])


def test_a_store_with_only_its_consolidated_description_and_a_coordinate_of_zero():
    coordinates = {"lat": ("lat", [1, 0], NORTH), "lon": ("lon", [0, 1], EAST)}
    dataset = xr.Dataset({"v": (("lat", "lon"), SQUARE, {"scale_factor": 2})}, coordinates)
    dataset.to_zarr("v.zarr", zarr_format=2, consolidated=True, encoding={"lat": {"_FillValue": 0}})
    os.remove("v.zarr/v/.zattrs")
    assert zonal_statistics('ZARR:"v.zarr":/v', zones=zone(0.5, 0.5, 1.5, 1.5))["v_mean"] == [4]


def test_a_gdal_that_cannot_read_parameters_misplaces_no_origin_in_kilometres(monkeypatch):
    monkeypatch.delattr(osr.SpatialReference, "ImportFromCF1")
    mapping = {"grid_mapping_name": "transverse_mercator", "longitude_of_central_meridian": -75.0, "false_easting": 500}
    axes = {"y": ("y", [1.0, 0], {"units": "km", "axis": "Y"}), "x": ("x", [500.0, 501], {"units": "km", "axis": "X"})}
    with pytest.raises(TerraburnError, match="Assign it a CRS"):
        zonal_statistics(saved(SQUARE, axes, ("y", "x"), mapping), zones=zone(-76, -1, -74, 1))
