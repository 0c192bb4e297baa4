"""What a file's CRS implies beyond its WKT: the coordinate epoch, and latitude and longitude in netCDF."""

import numpy as np
import pytest
import shapely
from osgeo import gdal, ogr
from scipy.io import netcdf_file

from terraburn.core import burn, burn_features, zonal_statistics
from terraburn.core.geo.crs import Transformation

from geography import LAT_LON, WGS84, transformer
from helpers import raster, read, reference, vector

ITRF, EPOCH = "EPSG:9000", 2000.25


def dated(path, epoch=EPOCH):
    with gdal.Open(path, gdal.GA_Update) as dataset:
        crs = reference(ITRF)
        crs.SetCoordinateEpoch(epoch)
        dataset.SetSpatialRef(crs)
    return path


@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif"])
def test_outputs_keep_the_epoch(output):
    dem = dated(raster("dem.tif", [2.0, 1], nodata=0, crs=ITRF))
    burn(dem, raster("mask.tif", [1, 1], crs=ITRF), output, regions="regions.gpkg")
    with gdal.Open(output) as written, ogr.Open("regions.gpkg") as report:
        assert written.GetSpatialRef().GetCoordinateEpoch() == EPOCH
        assert report.GetLayer().GetSpatialRef().GetCoordinateEpoch() == EPOCH


def test_features_move_with_their_plate_to_each_epoch():
    """Australia drifts by 7 cm a year, and GDA2020 with it."""
    point = vector("p.gpkg", ["POINT (135 -25)"], "EPSG:7844")
    for epoch in (EPOCH, 2040):
        longitude, latitude, _, _ = transformer("EPSG:7844", ITRF).transform(135, -25, 0, epoch)
        assert abs(latitude + 25) > 1e-5
        grid = (longitude - 1.5e-6, 1e-6, 0, latitude + 1.5e-6, 0, -1e-6)
        dem = dated(raster("dem.tif", np.ones((3, 3)), nodata=-1, transform=grid, crs=ITRF), epoch)
        burn_features(dem, point, "out.tif", offset=1)
        assert np.argwhere(read("out.tif") == 0).tolist() == [[1, 1]]


@pytest.mark.parametrize(("source", "time"), [(ITRF, ()), (f"{ITRF}@2030", (0, 2030))])
def test_a_point_without_a_place_does_not_move_the_others(source, time):
    moved = Transformation(source, "EPSG:7856")(np.array([[153.0, -30], [153, 95]]))
    assert moved[0] == pytest.approx(transformer(ITRF, "EPSG:7856").transform(153, -30, *time)[:2], abs=1e-3)
    assert np.isnan(moved[1]).all()


def era5(units=("degrees_east", "degrees_north")):
    with netcdf_file("era5.nc", "w") as file:
        axes = {"longitude": np.arange(1440) / 4, "latitude": 90 - np.arange(721) / 4}
        for (name, values), unit in zip(axes.items(), units):
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "f4", [name])
            axis[:], axis.units, axis.long_name = values, unit, name
        file.createVariable("t2m", "f4", ["latitude", "longitude"])[:] = axes["longitude"] > 180
    return "era5.nc"


@pytest.mark.parametrize("units", [("degrees_east", "degrees_north"), ("degree_E", "degree_N")])
def test_netcdf_on_latitude_and_longitude_needs_no_grid_mapping(units):
    london = shapely.box(-1, 51, 1, 52)
    table = zonal_statistics(era5(units), zones=vector("z.gpkg", [london], LAT_LON), cell_rule="fraction")
    assert (table["cells"][0], table["era5_sum"][0], table.warnings) == (32, 14, [])
    assert table["area_m2"][0] == pytest.approx(WGS84.geometry_area_perimeter(london.segmentize(0.01))[0], 1e-4)


def test_netcdf_on_other_axes_has_no_crs():
    assert np.isnan(zonal_statistics(groupers=era5(("m", "m")))["area_m2"]).all()
