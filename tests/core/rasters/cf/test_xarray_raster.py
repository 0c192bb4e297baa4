"""DataArrays as analysts hold them give what the same cells give from a file."""

import itertools
import pickle
import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest
import rioxarray
import shapely
import xarray as xr

from terraburn.core import TerraburnError, burn, burn_features, burn_rivers, zonal_statistics
from terraburn.core.geo import crs
from terraburn.core.geo.grid import NO_TRANSFORM, Window
from terraburn.core.rasters.opening import open_raster
from terraburn.core.rasters.source import read_values

from arrays import columns_of, placed
from helpers import SMALL_TILES, UNIT, box, combinations, info, raster, read, vector

RANDOM = np.random.default_rng(1)
CUBE = RANDOM.integers(1, 90, (3, 5, 7)).astype("f4")
LABELS = RANDOM.integers(0, 3, (5, 7)).astype("u1")
BACKWARDS = slice(None, None, -1)


def values_of(array, band=1):
    source = open_raster(array, band)
    return read_values(source, source.grid.window)


def on(y, x, dims=("lat", "lon")):
    return xr.DataArray(np.zeros((len(y), len(x)), "u1"), dict(zip(dims, (y, x))), tuple(dims), "v")


@pytest.mark.parametrize("chunks", [None, {"x": 3, "y": 2, "time": 2}])
@pytest.mark.parametrize(
    ("order", "flipped", "size"),
    combinations(itertools.permutations(["time", "y", "x"]), ["", "y", "x", "xy"], SMALL_TILES),
)
def test_any_order_and_direction_gives_what_the_file_gives(order, flipped, size, chunks):
    array = placed(CUBE).isel(dict.fromkeys(flipped, BACKWARDS)).transpose(*order)
    array = array.chunk(chunks) if chunks else array
    groupers = raster("g.tif", LABELS)
    expected = columns_of(zonal_statistics(raster("v.tif", CUBE), groupers, statistics="sum,median"))
    assert columns_of(zonal_statistics(array, groupers, statistics="sum,median", tile_size=size)) == expected


@pytest.mark.parametrize(
    ("output", "chunks", "tile_size"),
    combinations(["out.tif", "out.vrt", "out.cog.tif"], [None, {"y": 2, "x": 3}], SMALL_TILES),
)
def test_every_burn_gives_what_files_give_and_changes_no_input(output, chunks, tile_size):
    dem, mask = placed(CUBE[0].copy(), _FillValue=-1), placed(LABELS.copy(), "mask")
    dem[2, 2] = -1
    before = dem.copy(deep=True)
    dem_file, mask_file = raster("dem.tif", dem.values, nodata=-1), raster("mask.tif", LABELS)
    given_dem, given_mask = (dem.chunk(chunks), mask[::-1].chunk(4)) if chunks else (dem, mask.T)
    lakes = vector("lakes.gpkg", [box(1, 1, 6, 4)])
    rivers = vector("rivers.gpkg", [shapely.LineString([(0.5, -0.5), (6.5, -4.5)])])
    for job, regions, given, keywords in (
        (burn, mask_file, given_mask, {"statistic": "median", "sample": "shoreline"}),
        (burn_features, lakes, lakes, {}),
        (burn_features, rivers, rivers, {"method": "ends"}),
        (burn_rivers, rivers, rivers, {}),
    ):
        job(dem_file, regions, "expected.tif", **keywords)
        assert job(given_dem, given, output, tile_size=tile_size, **keywords).burned_cells
        assert read(output).tolist() == read("expected.tif").tolist()
        assert info(output)["geoTransform"] == list(UNIT)
        assert info(output)["bands"][0]["noDataValue"] == -1
    assert dem.identical(before)
    assert (mask.values == LABELS).all()


def test_a_netcdf_file_gives_the_same_through_xarray_and_through_gdal():
    coordinates = {
        "time": np.array(["2020-01-01", "2020-01-02", "2020-01-03T06"], "M8[ns]"),
        "lat": ("lat", 40 + np.arange(5) / 4, {"units": "degrees_north"}),
        "lon": ("lon", 10 + np.arange(7) / 4, {"units": "degrees_east"}),
    }
    array = xr.DataArray(np.where(CUBE > 80, np.nan, CUBE / 4), coordinates, ("time", "lat", "lon"), "v")
    array.to_netcdf("v.nc", encoding={"v": {"dtype": "i2", "scale_factor": 0.25, "add_offset": 3, "_FillValue": -99}})
    groupers = raster("g.tif", LABELS, transform=(9.875, 0.25, 0, 41.125, 0, -0.25), crs="EPSG:4326")
    expected = columns_of(zonal_statistics("v.nc", groupers, tile_size=3))
    for keywords in ({}, {"mask_and_scale": False}, {"chunks": {"lat": 2}}):
        with xr.open_dataset("v.nc", **keywords) as dataset:
            assert columns_of(zonal_statistics(dataset.v, groupers, tile_size=3)) == expected
            assert not dataset.v.variable._in_memory
            assert open_raster(dataset.v).bands[2].time == datetime(2020, 1, 3, 6)


@pytest.mark.parametrize("keywords", [{}, {"masked": True}, {"mask_and_scale": True}, {"chunks": 3}])
def test_what_rioxarray_opens(keywords):
    path = raster("v.tif", CUBE, "i2", nodata=int(CUBE[0, 0, 0]), scale=(0.5, 10))
    groupers = raster("g.tif", LABELS)
    with rioxarray.open_rasterio(path, **keywords) as array:
        assert columns_of(zonal_statistics(array, groupers)) == columns_of(zonal_statistics(path, groupers))
        with pytest.raises(TerraburnError, match="input"):
            burn(array, groupers, path)


def test_a_file_is_read_a_tile_at_a_time(monkeypatch):
    placed(CUBE[0]).to_netcdf("v.nc")
    wrapper, sizes = xr.backends.netCDF4_.NetCDF4ArrayWrapper, []
    original = wrapper.__getitem__
    with xr.open_dataset("v.nc") as dataset:
        monkeypatch.setattr(wrapper, "__getitem__", lambda *key: sizes.append((found := original(*key)).size) or found)
        table = zonal_statistics(dataset.v.T, placed(LABELS, "g"), tile_size=2)
    assert table["v_sum"].sum() == CUBE[0].sum()
    assert max(sizes) == 4


def test_a_stale_geotransform_gives_way_to_the_coordinates():
    with rioxarray.open_rasterio(raster("v.tif", CUBE[0], transform=(100, 10, 0, 900, 0, -20))) as array:
        assert open_raster(array[:, 1:, 2:]).grid.transform == (120, 10, 0, 880, 0, -20)
        assert open_raster(array[:, ::2, 1::3]).grid.transform == (100, 30, 0, 910, 0, -40)
        assert open_raster(array[:, 3:4]).grid.transform == (100, 10, 0, 840, 0, -20)
        assert open_raster(array[:, 3:4, 2:3]).grid.transform == (120, 10, 0, 840, 0, -20)


def test_a_rotated_raster_is_placed_until_it_is_sliced():
    transform = (100, 8, 6, 900, 6, -8)
    with rioxarray.open_rasterio(raster("v.tif", CUBE[0], transform=transform)) as array:
        assert open_raster(array).grid.transform == transform
        with pytest.raises(TerraburnError, match="does not fit its coordinates"):
            open_raster(array[:, 1:])


@pytest.mark.parametrize(
    ("left", "top", "step", "count"),
    [
        (-180, 80, 0.1, 3600),
        (10, 50, 0.00025, 400),
        (-120.5 / 3600, 45 + 0.5 / 3600, 1 / 3600, 3601),
        (170, 5, 1 / 120, 9),
    ],
)
@pytest.mark.parametrize("stored", ["f4", "widened", "f8"])
def test_rounded_coordinates_line_up_with_the_file(left, top, step, count, stored):
    x, y = left + (np.arange(count) + 0.5) * step, top - (np.arange(300) + 0.5) * step
    x, y = (axis if stored == "f8" else axis.astype("f4").astype("f4" if stored == "f4" else "f8") for axis in (x, y))
    file = raster("g.tif", np.ones((300, count), "u1"), transform=(left, step, 0, top, 0, -step), crs="EPSG:4326")
    assert zonal_statistics(on(y, x), file)["cells"].tolist() == [300 * count]


def test_a_single_row_or_column_has_square_cells():
    assert open_raster(on([5], [1, 3, 5])).grid.transform == (0, 2, 0, 6, 0, -2)
    assert open_raster(on([1, 3], [7])).grid.transform == (6, 2, 0, 4, 0, -2)


def test_axes_are_known_by_name_or_by_attributes():
    for dims in (("lat", "lon"), ("Latitude", "Longitude")):
        assert crs.code(open_raster(on([1, 2], [1, 2, 3], dims).T).grid.crs) == "EPSG:4326"
    array = on([1, 2], [1, 2, 3], "ab").T
    array.a.attrs["units"], array.b.attrs["standard_name"] = "degrees_north", "longitude"
    grid = open_raster(array).grid
    assert (grid.window.shape, crs.code(grid.crs)) == ((2, 3), "EPSG:4326")
    assert open_raster(on([1, 2], [1, 2], "yx")).grid.crs == ""


def test_a_cf_grid_mapping_in_kilometres():
    mapping = {"grid_mapping_name": "lambert_conformal_conic", "standard_parallel": np.array([25.0, 60])}
    mapping |= {"longitude_of_central_meridian": -100.0, "latitude_of_projection_origin": 42.5}
    array = on([1.5, 0.5], [0.5, 1.5], "yx").assign_coords(lcc=((), 0, mapping))
    array.x.attrs["units"] = array.y.attrs["units"] = "km"
    grid = open_raster(array).grid
    assert grid.transform == (0, 1000, 0, 2000, 0, -1000)
    assert "+lat_1=25 +lat_2=60" in crs.as_reference(grid.crs).ExportToProj4()


def test_arrays_without_coordinates_or_names_are_bare_cells():
    values, groupers = xr.DataArray(xr.DataArray(CUBE[0]).chunk(2).data), xr.DataArray(LABELS, name="g")
    assert open_raster(values).grid.transform == NO_TRANSFORM
    sums = [CUBE[0][label == LABELS].sum() for label in range(3)]
    assert zonal_statistics(values, groupers)["array_sum"].tolist() == sums


@pytest.mark.parametrize("dtype", [">f4", ">f8", ">i2", ">u8", "f2", "i1", bool])
def test_types(dtype):
    labels = LABELS.astype(dtype)
    table = zonal_statistics(placed(labels), placed(labels, "g"))
    assert table["g"].tolist() == np.unique(labels).tolist()
    assert table["v_sum"].tolist() == [labels[labels == label].sum() for label in np.unique(labels)]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"_FillValue": np.int8(-1)}, [np.nan, 2, 3]),
        ({"nodata": "2"}, [-1, np.nan, 3]),
        ({"_FillValue": -1, "missing_value": [2], "scale_factor": 0.1, "add_offset": 1}, [np.nan, np.nan, 1.3]),
        ({"_Unsigned": "true"}, [255, 2, 3]),
        ({"_Unsigned": "true", "_FillValue": -1}, [np.nan, 2, 3]),
    ],
)
def test_undecoded_attributes(attributes, expected):
    np.testing.assert_allclose(values_of(placed(np.array([[-1, 2, 3]], "i1"), **attributes))[0], expected)


def test_units_and_flags():
    assert open_raster(placed(CUBE, units="ft")).bands[2].unit == "ft"
    cover = placed(LABELS, "g", flag_values=np.array([2, 0], "u1"), flag_meanings="open_water forest")
    assert zonal_statistics(groupers=cover)["g_label"].tolist() == ["forest", None, "open_water"]


def test_times_and_descriptions():
    def bands(labels):
        return [(band.time, band.description) for band in open_raster(placed(CUBE).assign_coords(time=labels)).bands]

    no_leap = xr.date_range("2000-02-27", periods=3, calendar="noleap", use_cftime=True)
    assert bands(no_leap)[2] == (datetime(2000, 3, 1), "")
    thirty_days = xr.date_range("2000-02-28", periods=3, calendar="360_day", use_cftime=True)
    assert bands(thirty_days)[2] == (None, "2000-02-30 00:00:00")
    assert bands(xr.date_range("2000-01-01", periods=3, tz="Europe/Paris"))[0] == (datetime(1999, 12, 31, 23), "")
    assert bands(["red", "green", "blue"])[1] == (None, "green")
    assert bands([850, 500, 250])[1] == (None, "time=500")
    assert open_raster(placed(CUBE).assign_coords(time=no_leap)[1]).bands[0].time == datetime(2000, 2, 28)


@pytest.mark.parametrize("chunks", [None, 2])
def test_some_bands_of_a_pickled_source_with_dimensions_of_length_one(chunks):
    array = placed(CUBE).expand_dims({"member": 1, "level": 1}, [0, 3])
    source = pickle.loads(pickle.dumps(open_raster(array.chunk(chunks) if chunks else array)))
    found = source.read(Window(1, 2, 3, 4), [2, 0])
    assert [cells.stored.tolist() for cells in found] == CUBE[[2, 0], 1:4, 2:6].tolist()
    assert values_of(array, 2).tolist() == CUBE[1].tolist()


CURVED = dict.fromkeys(("lat", "lon"), (("j", "i"), CUBE[0]))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (on([1, 2, 4], [1, 2]), "not evenly spaced"),
        (on([1, 2], [350, 355, 5, 0]), "not evenly spaced"),
        (on([1, np.nan, 3], [1, 2]), "not evenly spaced"),
        (on([1], [1]), "nothing tells its size"),
        (placed(CUBE).isel(y=0), "no rows and columns"),
        (placed(CUBE).sel(y=slice(-4, 0)), "has no cells"),
        (placed(CUBE).drop_vars("x"), "no numbers as coordinates along 'x'"),
        (placed(CUBE.astype(complex)), "complex128"),
        (placed(CUBE, scale_factor="half"), "scale_factor"),
        (placed(CUBE, crs=None).assign_attrs(crs="nonsense"), "CRS"),
        (xr.DataArray(CUBE[0], CURVED, ("j", "i")), "for each cell"),
    ],
)
def test_refusals(array, message):
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(array, placed(LABELS, "g"))


def test_a_burn_takes_no_dataset():
    with pytest.raises(TerraburnError, match=r"Dataset is not a raster.*'v'"):
        burn(placed(CUBE[0]).to_dataset(), placed(LABELS, "g"), "out.tif")


def test_files_need_neither_xarray_nor_dask(child_environment):
    code = (
        f"import sys, terraburn.core as core; core.zonal_statistics(groupers={raster('g.tif', LABELS)!r});"
        "print({'xarray', 'dask', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=child_environment, text=True).strip() == "set()"
