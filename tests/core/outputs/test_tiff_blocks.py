"""A DEM with a damaged structure is refused, or burned just as GDAL reads it."""

import io
import os
import random
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn
from terraburn.core.outputs.tiff_blocks import TiffDirectory, UnsoundTiff, check_tiff

from helpers import TILED, raster, read, seeds

SEEDS = int(os.environ.get("TERRABURN_SEEDS", 2))
CELLS = np.random.default_rng(0).integers(1, 99, (32, 48))
KINDS = [["PREDICTOR=2"], ["COMPRESS=NONE"], ["BIGTIFF=YES", "COMPRESS=LZW"]]


def mutated(valid, chance):
    """With one or two changes to the header, the directory or the arrays that follow it."""
    content = bytearray(valid)
    is_big = content[2] == 43
    first_entry, entry_size = (24, 20) if is_big else (10, 12)
    # The blocks stay as they are: GDAL may decode a damaged one differently each time.
    structure_size = int(TiffDirectory(io.BytesIO(valid)).offsets.min())
    for _ in range(chance.choice([1, 1, 2])):
        entry = first_entry + entry_size * chance.randrange(13)
        kind = chance.randrange(4)
        if kind == 0:
            content[chance.randrange(structure_size)] = chance.randrange(256)
        elif kind == 1:
            content[chance.randrange(structure_size)] ^= 1 << chance.randrange(8)
        elif kind == 2:  # Another tag.
            struct.pack_into("<H", content, entry, chance.choice([258, 259, 266, 273, 277, 279, 317, 324, 325, 339]))
        else:  # Another type or count.
            struct.pack_into("<H", content, entry + chance.choice([2, 4]), chance.randrange(19))
    return bytes(content[: chance.choice([None] * 9 + [chance.randrange(len(content))])])


@pytest.mark.parametrize("seed", seeds(1, 5))
@pytest.mark.parametrize("options", KINDS)
def test_the_parser_raises_only_its_own_error(options, seed):
    valid, chance = Path(raster("dem.tif", CELLS, "i2", options=options + TILED)).read_bytes(), random.Random(seed)
    sound = 0
    for _ in range(200):
        Path("dem.tif").write_bytes(mutated(valid, chance))
        with suppress(UnsoundTiff):
            check_tiff(Path("dem.tif"))
            sound += 1
    assert 20 < sound < 180


@pytest.mark.parametrize("seed", seeds(1, 4 * SEEDS))
@pytest.mark.parametrize("options", KINDS)
def test_blocks_are_copied_rightly_or_not_at_all(options, seed):
    valid = Path(raster("dem.tif", CELLS, "i2", crs=None, options=options + TILED)).read_bytes()
    mask, chance, burned = raster("mask.tif", [0], "u1", crs=None), random.Random(seed), 0
    for attempt in range(40):
        Path("dem.tif").write_bytes(mutated(valid, chance))
        with gdal.quiet_errors(), suppress(TerraburnError):
            if not is_too_large("dem.tif"):
                burn("dem.tif", mask, "out.tif", method="relative", burn_values=1, threads=1)
                assert np.array_equal(read("out.tif"), first_band("dem.tif"), equal_nan=True), attempt
                burned += 1
        if burned and attempt >= 10:
            break
    assert burned


def is_too_large(path):
    """A changed size may make a valid raster of billions of cells."""
    with gdal.ExceptionMgr(useExceptions=False):
        dataset = gdal.Open(path)
    return dataset is not None and dataset.RasterXSize * dataset.RasterYSize > 100_000


def first_band(path):
    return np.array(read(path), ndmin=3)[0]


@pytest.mark.parametrize("options", ["", "-co BIGTIFF=YES -co ENDIANNESS=BIG", "-co TILED=YES -mask 1"])
def test_a_tiff_is_not_whole_without_its_last_byte(options):
    with gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "YES"):
        gdal.Translate("copy.tif", raster("dem.tif", CELLS, "u1", 0, options=TILED), options=options)
    check_tiff(Path("copy.tif"))
    for size in range(os.path.getsize("copy.tif") - 1, 0, -97):
        os.truncate("copy.tif", size)
        with pytest.raises(OSError, match="beyond its end"):
            check_tiff(Path("copy.tif"))
