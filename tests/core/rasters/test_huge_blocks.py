"""Huge blocks, made small: the limit is lowered, and the bytes that are read from files are counted."""

import os
import pickle
import resource
import threading
from collections import Counter

import numpy as np
import psutil
import pytest
from osgeo import gdal

from terraburn.core import Cancelled, TerraburnError, burn, zonal_statistics
from terraburn.core.geo.grid import Window
from terraburn.core.rasters import huge_blocks
from terraburn.core.rasters.gdal_file import GdalRaster

from helpers import each_value_once, raster, read

HEIGHT, WIDTH = 2048, 96  # GDAL splits an 8-bit strip only if it has more than 2000 rows.
CELLS = np.random.default_rng(0).integers(1, 250, (HEIGHT, WIDTH))
ONE_STRIP = [f"BLOCKYSIZE={HEIGHT}", "COMPRESS=LZW"]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(huge_blocks, "HUGE_CELLS", 10_000)
    monkeypatch.setattr(huge_blocks, "STEP_CELLS", 5_000)


@pytest.fixture
def decoded(monkeypatch):
    """How many cells the unpackers ask GDAL for, by file."""
    counts, decode = Counter(), GdalRaster._decode_bands

    def counting(source, place, dataset, window):
        counts[os.path.basename(dataset.GetDescription())] += window.height * window.width
        return decode(source, place, dataset, window)

    monkeypatch.setattr(GdalRaster, "_decode_bands", counting)
    return counts


def mosaic(name, dtype):
    north = raster("north.tif", CELLS[:1000], dtype, 0, options=ONE_STRIP)
    middle = raster("middle.tif", CELLS[1000:1010], dtype, 0, (0, 1, 0, -1000, 0, -1))
    south = raster("south.tif", CELLS[1010:], dtype, 0, (0, 1, 0, -1010, 0, -1), options=ONE_STRIP)
    gdal.BuildVRT(name, [north, middle, south])
    return name


def behind_two_vrts(dtype):
    gdal.BuildVRT("inner.vrt", [raster("dem.tif", CELLS, dtype, 0, options=ONE_STRIP)])
    gdal.BuildVRT("dem.vrt", ["inner.vrt"])
    return "dem.vrt"


def png():
    gdal.Translate("dem.png", raster("plain.tif", CELLS, "u1", 0))
    return "dem.png"


LAYOUTS = {
    "one strip": lambda: raster("dem.tif", CELLS, "f4", 0, options=ONE_STRIP),
    "split strip": lambda: raster("dem.tif", CELLS, "u1", 0, options=ONE_STRIP),
    "three strips": lambda: raster("dem.tif", CELLS, "i2", 0, options=["BLOCKYSIZE=700", "COMPRESS=ZSTD"]),
    "tiles": lambda: raster(
        "dem.tif", CELLS, "f4", 0, options=["TILED=YES", "BLOCKXSIZE=64", "BLOCKYSIZE=1200", "COMPRESS=DEFLATE"]
    ),
    "big-endian": lambda: raster("dem.tif", CELLS, "i2", 0, options=[*ONE_STRIP, "ENDIANNESS=BIG", "PREDICTOR=2"]),
    "mosaic": lambda: mosaic("dem.vrt", "f4"),
    "split strip behind VRTs": lambda: behind_two_vrts("u1"),
    "png": png,
}


def bytes_read(job):
    job()  # What is imported and compiled on the way must not count.
    before = psutil.Process().io_counters().read_chars
    job()
    return psutil.Process().io_counters().read_chars - before


def sizes_of(path):
    return sum(map(os.path.getsize, GdalRaster(path).files))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_block_is_read_once_whatever_the_windows_and_threads(layout):
    path = LAYOUTS[layout]()
    source = pickle.loads(pickle.dumps(GdalRaster(path)))
    windows = [Window(top, left, 64, 48) for top in range(0, HEIGHT, 64) for left in (0, 48)][::-1]
    found = np.zeros(CELLS.shape)

    def read_some(some):
        for window in some:
            assert not source.is_empty(window)
            found[window.slices_in(source.grid.window)] = source.read(window, [0])[0].stored

    def read_all():
        threads = [threading.Thread(target=read_some, args=[windows[start::2]]) for start in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        source.close()

    assert bytes_read(read_all) < 1.9 * sizes_of(path)
    assert (found == CELLS).all()


@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif"])
def test_a_burn_decodes_its_inputs_once(output, decoded):
    mask = np.pad(np.ones((300, 3)), ((100, HEIGHT - 400), (60, WIDTH - 63)))
    inputs = LAYOUTS["one strip"](), raster("mask.tif", mask, "u1", options=ONE_STRIP)
    burn(*inputs, output, statistic="median", tile_size=128, threads=4)
    assert decoded == {"dem.tif": CELLS.size, "mask.tif": CELLS.size}
    assert (read(output) == np.where(mask, np.median(CELLS[mask > 0]), CELLS)).all()


def test_zonal_statistics_decode_their_inputs_once(decoded):
    labels = np.broadcast_to(np.arange(HEIGHT)[:, None] // 1024, CELLS.shape)
    south_up = raster("g.tif", labels[::-1], "u1", transform=(0, 1, 0, -HEIGHT, 0, 1), options=ONE_STRIP)
    table = zonal_statistics(LAYOUTS["three strips"](), south_up, statistics="sum", tile_size=128, threads=4)
    assert decoded == {"dem.tif": CELLS.size, "g.tif": CELLS.size}
    assert table["dem_sum"].tolist() == [CELLS[:1024].sum(), CELLS[1024:].sum()]


@pytest.mark.parametrize("has_mask", [False, True])
@each_value_once
@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
def test_several_bands_and_a_mask(has_mask, interleave, dtype):
    cube = np.stack([CELLS, CELLS // 2, CELLS // 3])
    strips = ["BLOCKYSIZE=1024"] if has_mask else []  # GDAL cannot write a mask of one strip.
    options = [*strips, *ONE_STRIP, f"INTERLEAVE={interleave}"]
    path = raster("cube.tif", cube, dtype, options=options, valid=CELLS > 50 if has_mask else None)
    source = GdalRaster(path)

    def read_all():
        for top in range(0, HEIGHT, 128):
            window = Window(top, 5, 128, 70)
            part = window.slices_in(source.grid.window)
            for place, cells in zip((0, 2), source.read(window, [0, 2])):
                assert (cells.stored == cube[place][part]).all()
                assert np.array_equal(cells.missing, (CELLS <= 50)[part] if has_mask else None)
        source.close()

    assert bytes_read(read_all) < 1.9 * sizes_of(path)


def test_a_full_file_is_written_over(monkeypatch, decoded):
    monkeypatch.setattr(huge_blocks, "MAX_FILE_BYTES", 1)
    source = GdalRaster(LAYOUTS["three strips"]())
    for top in (0, 700, 0):
        assert (source.read(Window(top, 0, 9, WIDTH), [0])[0].stored == CELLS[top : top + 9]).all()
    source.close()
    assert decoded["dem.tif"] == 3 * 700 * WIDTH


def test_no_room_in_the_temporary_folder():
    path, usual = LAYOUTS["one strip"](), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * CELLS.size - 1, usual[1]))
    try:
        with pytest.raises(TerraburnError, match=r"Cannot unpack.*dem\.tif.*temporary folder"):
            zonal_statistics(groupers=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_cancelling_does_not_wait_for_the_end_of_a_split_strip(monkeypatch):
    steps, is_stopped, stop = [], threading.Event(), huge_blocks.Unpacker.stop

    def one_step(_source, _place, _dataset, window):
        steps.append(window)
        assert is_stopped.wait(60)
        return [np.zeros(window.shape, "u1")]

    monkeypatch.setattr(GdalRaster, "_decode_bands", one_step)
    monkeypatch.setattr(huge_blocks.Unpacker, "stop", lambda unpacker: stop(unpacker) or is_stopped.set())
    inputs = LAYOUTS["split strip"](), raster("mask.tif", [1], "u1")
    threads = threading.active_count()
    with pytest.raises(Cancelled):
        burn(*inputs, "out.tif", tile_size=128, threads=4, progress=lambda *_: not steps)
    assert (len(steps), threading.active_count()) == (1, threads)


def test_cancelling_does_not_wait_for_a_block_that_gdal_is_decoding(monkeypatch):
    decoders, may_finish, decode = [], threading.Event(), GdalRaster._decode_bands

    def slowly(*arguments):
        decoders.append(threading.current_thread())
        may_finish.wait(60)
        return decode(*arguments)

    monkeypatch.setattr(GdalRaster, "_decode_bands", slowly)
    inputs = LAYOUTS["one strip"](), raster("mask.tif", [1], "u1")
    with pytest.raises(Cancelled):
        burn(*inputs, "out.tif", tile_size=128, threads=4, progress=lambda *_: not decoders)
    assert decoders[0].is_alive() and not os.path.exists("out.tif")
    may_finish.set()
    decoders[0].join()
    assert len(decoders) == 1
