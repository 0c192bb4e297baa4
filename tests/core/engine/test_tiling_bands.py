"""Many bands, read in batches, against numpy on the whole cube."""

import warnings
from collections import Counter

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import zonal_statistics
from terraburn.core.engine import quantiles, tiling
from terraburn.core.geo.grid import Window
from terraburn.core.rasters import gdal_band
from terraburn.core.rasters.cf import netcdf_raster
from terraburn.core.rasters.gdal_file import GdalRaster
from terraburn.core.rasters.opening import open_raster
from terraburn.tools.benchmark.inputs import write_netcdf

from helpers import TILED, box, combinations, raster, vector

BANDS, HEIGHT, WIDTH = 12, 37, 41
PLACE = {"transform": (10, 0.25, 0, 50, 0, -0.25), "crs": "EPSG:4326"}
STATISTICS = {"count": lambda cells: np.isfinite(cells).sum(), "mean": np.nanmean, "median": np.nanmedian}


def tiff(cube, *options):
    return raster("v.tif", cube, nodata=-1, options=options, **PLACE)


def netcdf(cube, chunks, south_up=False):
    transform = (10, 0.25, 0, 50 - 0.25 * HEIGHT, 0, 0.25) if south_up else PLACE["transform"]
    with gdal.ExceptionMgr():
        write_netcdf("v.nc", cube[:, ::-1] if south_up else cube, transform, chunks, nodata=-1)
    return "v.nc"


def vrt(source):
    gdal.BuildVRT("v.vrt", [source])
    return "v.vrt"


# How to write each layout, and how many bands share its blocks.
LAYOUTS = {
    "pixel strips": (lambda cube: tiff(cube, "BLOCKYSIZE=3"), BANDS),
    "pixel tiles": (lambda cube: tiff(cube, *TILED), BANDS),
    "band tiles": (lambda cube: tiff(cube, *TILED, "INTERLEAVE=BAND"), 1),
    "netCDF maps": (lambda cube: netcdf(cube, (1, HEIGHT, WIDTH)), 1),
    "netCDF series": (lambda cube: netcdf(cube, (BANDS, 8, 8)), BANDS),
    "netCDF south-up": (lambda cube: netcdf(cube, (5, 16, 16), south_up=True), 5),
    "VRT of pixels": (lambda cube: vrt(tiff(cube, *TILED)), BANDS),
    "VRT of bands": (lambda cube: vrt(tiff(cube, "INTERLEAVE=BAND")), 1),
}


@pytest.fixture
def cube():
    """Each band has voids of its own. Some rows are void in all bands, and some in all but the last."""
    random = np.random.default_rng(0)
    cells = random.integers(0, 500, (BANDS, HEIGHT, WIDTH)).astype("i2")
    cells[random.random(cells.shape) < 0.3] = -1
    cells[:, :6] = -1
    cells[:-1, 6:12] = -1
    return cells


@pytest.fixture
def labels():
    """The label 0 lies only on the rows that no band has a value in."""
    return np.arange(HEIGHT)[:, None] // 6 * (1 + np.arange(WIDTH) // 30)


@pytest.mark.parametrize(("layout", "batch_bytes"), combinations(LAYOUTS, [2**26, 4000, 1]))
def test_every_layout_and_batch_size_equals_numpy(layout, batch_bytes, cube, labels, monkeypatch):
    monkeypatch.setattr(tiling, "BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(gdal_band, "PIECE_BYTES", batch_bytes)
    monkeypatch.setattr("terraburn.core.rasters.cf.netcdf_raster.SMALLEST_CACHE_BYTES", batch_bytes)
    monkeypatch.setattr(quantiles, "MAX_BINS", min(batch_bytes * 100, 2**23))
    write, bands_per_block = LAYOUTS[layout]
    path = write(cube)
    assert open_raster(path).block.bands == bands_per_block
    groupers = raster("g.tif", labels, "u1", **PLACE)
    table = zonal_statistics(path, groupers, statistics=list(STATISTICS), area_weight="none", tile_size=20)

    values = np.where(cube == -1, np.nan, cube)
    present, counts = np.unique(labels, return_counts=True)
    assert (table["g"].tolist(), table["cells"].tolist()) == (present.tolist(), counts.tolist())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of groups without values.
        for name, function in STATISTICS.items():
            for band in range(BANDS):
                expected = [function(values[band][labels == label]) for label in present]
                np.testing.assert_allclose(table[f"v_b{band + 1}_{name}"], expected, rtol=1e-14)


def test_batches_keep_the_shares_of_overlapping_zones(cube, monkeypatch):
    rasters = [raster(f"v{band}.tif", cube[band], nodata=-1) for band in range(BANDS)]
    zones = vector("z.gpkg", [box(0.3, 2.2, 30.1, 20.7), box(10.5, 10.5, 40.2, 36.9), box(1.5, 1.5, 9, 5)])
    options = {"zones": zones, "cell_rule": "fraction", "statistics": "count,sum,std,majority"}
    at_once = zonal_statistics(rasters, **options)
    monkeypatch.setattr(tiling, "BATCH_BYTES", 1)
    one_by_one = zonal_statistics(rasters, **options)
    assert at_once["v0_count"][2] == 0 < at_once["v0_count"][0]
    for name in at_once.columns:
        np.testing.assert_allclose(one_by_one[name], at_once[name], rtol=1e-13)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_median_reads_each_block_once_a_pass(layout, cube, labels, monkeypatch):
    monkeypatch.setattr(tiling, "BATCH_BYTES", 1)
    write, bands_per_block = LAYOUTS[layout]
    path, reads = write(cube), Counter()
    kind = type(open_raster(path))
    read = kind.read

    def counting(source, window, places):
        if source.name == "v":
            reads.update({place // bands_per_block for place in places})
        return read(source, window, places)

    monkeypatch.setattr(kind, "read", counting)
    zonal_statistics(path, raster("g.tif", labels, "u1", **PLACE), statistics="median", tile_size=64)
    assert set(reads.values()) == {2}  # To summarise, and to rank.


def test_bands_of_several_types_are_read_together(cube):
    tiff(cube, *TILED)
    text = gdal.Translate("", "v.tif", format="VRT").GetMetadata("xml:VRT")[0]
    with open("v.vrt", "w") as file:
        file.write(text.replace('dataType="Int16" band="3"', 'dataType="Float64" band="3"'))
    bands = GdalRaster("v.vrt").read(Window(5, 7, 30, 20), [1, 2, 3, 7])
    assert [cells.stored.dtype.str[1:] for cells in bands] == ["i2", "f8", "i2", "i2"]
    assert np.array_equal([cells.stored for cells in bands], cube[[1, 2, 3, 7], 5:35, 7:27])


def test_threads_take_the_chunks_of_a_netcdf_file_one_at_a_time(cube, labels, monkeypatch):
    path, groups = netcdf(cube, (BANDS, 8, 8)), raster("g.tif", labels, "u1", **PLACE)
    inside, crowds, read = [], [], netcdf_raster.read_array

    def counting(array, index):
        inside.append(index)
        crowds.append(len(inside))
        cells = read(array, index)
        inside.remove(index)
        return cells

    monkeypatch.setattr(netcdf_raster, "read_array", counting)
    zonal_statistics(path, groups, bands="v=1,3", tile_size=8, threads=8)
    assert crowds == [1] * 2 * 30
