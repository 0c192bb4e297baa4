import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from cubes import PLACE, cube, days
from open_files import room_for
from osgeo import gdal, ogr, osr

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics
from terraburn.core.rasters import huge_blocks
from terraburn.core.rasters.gdal_file import GdalRaster

from helpers import TILED, box, each_value_once, raster, read, snapshot, sweep, vector

CELLS = np.random.default_rng(0).integers(1, 999, (48, 48)).astype("f4")


def mosaic():
    west, east = raster("west.tif", CELLS[:, :20]), raster("east.tif", CELLS[:, 20:], transform=(20, 1, 0, 0, 0, -1))
    gdal.BuildVRT("mosaic.vrt", [west, east])
    return "mosaic.vrt"


def converted(name, **options):
    gdal.Translate(name, raster("plain.tif", CELLS, nodata=-1), **options)
    return name


def raw():
    CELLS.tofile("dem.bin")
    Path("dem.vrt").write_text(
        '<VRTDataset rasterXSize="48" rasterYSize="48"><GeoTransform>0, 1, 0, 0, 0, -1</GeoTransform>'
        '<VRTRasterBand dataType="Float32" band="1" subClass="VRTRawRasterBand">'
        '<SourceFilename relativeToVRT="1">dem.bin</SourceFilename></VRTRasterBand></VRTDataset>'
    )
    return "dem.vrt"


def warped():
    gdal.Warp("dem.vrt", raster("plain.tif", CELLS))
    return "dem.vrt"


def zipped():
    with zipfile.ZipFile("dem.zip", "w") as archive:
        archive.write(raster("plain.tif", CELLS), "inner/dem.tif")
    return f"/vsizip/{os.path.abspath('dem.zip')}/inner/dem.tif"


def subdataset():
    gdal.Translate("two.nc", raster("plain.tif", [CELLS * 0, CELLS]))
    return 'NETCDF:"two.nc":Band2'


SOURCES = {
    "mosaic": mosaic,
    "raw": raw,
    "warped": warped,
    "cog": lambda: converted("dem.tif", format="COG"),
    "ascii": lambda: converted("dem.asc"),
    "erdas": lambda: converted("dem.img"),
    "zarr": lambda: converted("dem.zarr", format="Zarr"),
    "netcdf": subdataset,
    "zip": zipped,
    "accents": lambda: Path(converted("São Miguel & <höhe> 'dem'.tif")),
}


@each_value_once
@pytest.mark.parametrize("output", ["out.tif", "résultat & co.vrt"])
@pytest.mark.parametrize("kind", SOURCES)
def test_sources(kind, output):
    source, mask = SOURCES[kind](), raster("mask.tif", np.tri(48), "u1")
    burn(source, mask, output, tile_size=32, threads=3)
    assert (read(output) == np.where(np.tri(48), CELLS[np.tri(48) > 0].min(), CELLS)).all()
    table = zonal_statistics(source, mask, statistics="sum", tile_size=16, threads=3)
    assert table[table.columns[-1]].tolist() == [np.triu(CELLS, 1).sum(), np.tril(CELLS).sum()]


def test_a_mosaic_is_read_afresh_while_the_host_holds_a_replaced_source():
    mask = raster("mask.tif", np.ones((48, 48)), "u1")
    with gdal.Open(os.path.abspath(mosaic())) as shown:
        shown.ReadAsArray()
        os.replace(raster("new.tif", CELLS[:, :20] + 1), "west.tif")
        table = zonal_statistics("mosaic.vrt", mask, statistics="sum")
    assert table["mosaic_sum"].tolist() == [CELLS.sum() + 48 * 20]


def test_a_raw_file_is_not_read_through_the_handle_of_another_thread():
    dem = GdalRaster(raw())

    def borrow():
        with dem.handle() as dataset:
            return dataset

    with ThreadPoolExecutor(1) as other:
        assert other.submit(borrow).result() is other.submit(borrow).result() is not borrow()


def test_a_tile_index_is_read_whole_or_refused():
    corners = [(top, left) for top in range(0, 48, 12) for left in range(0, 48, 12)]
    tiles = [raster(f"{y}_{x}.tif", CELLS[y : y + 12, x : x + 12], transform=(x, 1, 0, -y, 0, -1)) for y, x in corners]
    gdal.TileIndex("dem.gti.gpkg", tiles)
    run = partial(burn, "dem.gti.gpkg", raster("mask.tif", CELLS * 0, "u1"), "out.tif", tile_size=8)
    if int(gdal.VersionInfo()) < 3_110_400:
        with pytest.raises(TerraburnError, match="reads with gaps"):
            run()
    else:
        run()
        assert (read("out.tif") == CELLS).all()


def test_a_container_lists_its_subdatasets():
    subdataset()
    with pytest.raises(TerraburnError, match=r"subdatasets: NETCDF:.*Band1"):
        zonal_statistics(groupers="two.nc")


def test_a_web_map_service_is_refused():
    Path("tiles.xml").write_text(
        '<GDAL_WMS><Service name="TMS"><ServerUrl>file:///tiles/${z}/${x}/${y}.png</ServerUrl></Service><DataWindow>'
        "<UpperLeftX>0</UpperLeftX><UpperLeftY>1</UpperLeftY><LowerRightX>1</LowerRightX><LowerRightY>0</LowerRightY>"
        "<TileLevel>1</TileLevel></DataWindow></GDAL_WMS>"
    )
    with pytest.raises(TerraburnError, match="serves pictures"):
        zonal_statistics(groupers="tiles.xml")


def truncated():
    os.truncate(raster("broken.tif", CELLS, options=TILED), 3000)
    return "broken.tif", "broken.tif"


def corrupt():
    dataset = gdal.Open(raster("broken.tif", CELLS, options=TILED))
    with open("broken.tif", "r+b") as file:
        file.seek(int(dataset.GetRasterBand(1).GetMetadataItem("BLOCK_OFFSET_2_0", "TIFF")))
        file.write(b"\xff" * 40)
    return "broken.tif", "broken.tif"


def lacking_a_source():
    mosaic()
    os.remove("east.tif")
    return "mosaic.vrt", "east.tif"


def with_a_spoiled_source():
    mosaic()
    Path("east.tif").write_text("no raster")
    return "mosaic.vrt", "east.tif"


def not_a_raster():
    Path("notes.tif").write_text("no raster")
    return "notes.tif", "notes.tif"


@pytest.mark.parametrize(
    "damaged", [truncated, corrupt, lacking_a_source, with_a_spoiled_source, not_a_raster, lambda: ("no.tif", "no.tif")]
)
def test_a_damaged_input_is_named_even_where_nothing_is_burned(damaged):
    mask = raster("mask.tif", np.pad([[1]], (0, 47)), "u1")
    shutil.copy(mask, "out.tif")
    source, culprit = damaged()
    before = snapshot()
    for output in ("out.tif", "out.cog.tif"):
        with pytest.raises(TerraburnError, match=culprit):
            burn(source, mask, output, tile_size=16)
    with pytest.raises(TerraburnError, match=culprit):
        zonal_statistics(source, mask, output="out.csv")
    assert snapshot() == before


def test_an_overlay_on_a_mosaic_that_lacks_a_source_is_refused():
    with pytest.raises(TerraburnError, match=r"east\.tif"):
        burn(lacking_a_source()[0], raster("mask.tif", np.pad([[1]], (0, 47)), "u1"), "out.vrt", tile_size=16)


@pytest.mark.parametrize("runs", [2, sweep(50)])
def test_runs_leave_no_handle_cache_or_setting_behind(runs):
    dem, mask, zones = mosaic(), raster("mask.tif", np.tri(48), "u1"), vector("z.gpkg", [box(0, 0, 9, 9)])

    def run():
        burn(dem, mask, "out.tif", statistic="median", regions="regions.gpkg", tile_size=32)
        burn_features(dem, zones, "out.vrt")
        zonal_statistics(dem, mask, zones=zones, output="out.csv", tile_size=8, threads=4)
        with pytest.raises(TerraburnError):
            burn(dem, mask, "out.tif", method="constant", burn_values=1e99)

    def state():
        exceptions = [module.GetUseExceptions() for module in (gdal, ogr, osr)]
        files = {file.path for file in psutil.Process().open_files() if file.path.startswith(os.getcwd())}
        files.discard(os.path.abspath("shown.tif"))  # GDAL closes and reopens the host's sources as it likes.
        return exceptions, gdal.GetConfigOptions(), gdal.GetCacheMax(), gdal.GetCacheUsed(), files

    # While the host has a VRT open, GDAL does not clear away the sources that others left in its pool.
    gdal.BuildVRT("shown.vrt", [raster("shown.tif", CELLS)])
    with gdal.Open("shown.vrt") as shown:
        shown.ReadAsArray()
        limit = gdal.GetCacheMax()
        gdal.SetCacheMax(0)  # Empties the cache, also of what other tests left.
        gdal.SetCacheMax(limit)
        before = state()
        run()
        handles = psutil.Process().num_fds()
        for _ in range(runs):
            run()
        assert state() == before
        assert psutil.Process().num_fds() <= handles


@pytest.mark.parametrize("kind", ["GeoTIFF", "huge blocks", "netCDF"])
def test_more_rasters_than_may_be_open(kind, monkeypatch):
    count, room = 44, 40
    if kind == "huge blocks":
        monkeypatch.setattr(huge_blocks, "HUGE_CELLS", 3)
    cells = [np.full((1, 2, 2), day) for day in range(count)]
    if kind == "netCDF":
        paths = [cube(f"v{day}.nc", cells[day], time=days(day)) for day in range(count)]
    else:
        paths = [raster(f"v{day}.tif", cells[day], **PLACE) for day in range(count)]
    groupers = raster("g.tif", np.ones((2, 2)), **PLACE)
    zonal_statistics(paths[:2], groupers)
    with room_for(room):
        table = zonal_statistics(paths, groupers, tile_size=1, threads=3)
    assert [table[f"v{day}_sum"][0] for day in range(count)] == [4 * day for day in range(count)]


def test_a_process_that_can_open_no_file_does_not_blame_it():
    path = raster("v.tif", [1])
    zonal_statistics(path, path)
    with room_for(0), pytest.raises(TerraburnError, match="limit on open files"):
        zonal_statistics(path, path)
