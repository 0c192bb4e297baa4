"""A damaged VRT is refused, or burned just as GDAL reads it."""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn
from terraburn.core.outputs import overlay
from terraburn.core.rasters import huge_blocks

from helpers import raster, read, sweep

SEEDS = int(os.environ.get("TERRABURN_SEEDS", 2))
CELLS = np.random.default_rng(0).integers(10, 99, (8, 12))
WORDS = [b"", b"0", b"1", b"-1", b"2", b"1.5", b"3x", b"nan", b"1e99", b"\xff", b"&amp;", b"top.vrt", b"mask,1", b"."]
WORDS += [b"Byte", b"Float64", b"ComplexSource", b"SourceFilename", b"DstRect", b"dem.tif", b"a:b:c", b"\xc2\xb2"]


def mutated(valid, chance):
    kind = chance.randrange(5)
    if kind == 0:
        lines = valid.splitlines()
        line = chance.randrange(len(lines))
        lines[line : line + 1] = [lines[line]] * chance.choice([0, 2])
        return b"\n".join(lines)
    if kind == 1:
        place = chance.randrange(len(valid))
        return valid[:place] + bytes([chance.randrange(256)]) + valid[place + 1 :]
    value = chance.choice(list(re.finditer(rb'(?<==")[^"]*|(?<=>)[^<\n]+', valid)))
    return valid[: value.start()] + chance.choice(WORDS) + valid[value.end() :]


@pytest.mark.parametrize(("seed", "mutations"), [(0, 15), *(sweep(seed, 40) for seed in range(SEEDS))])
@pytest.mark.parametrize("victim", ["top.vrt", "lower.vrt"])
def test_a_mutated_stack_of_overlays(victim, seed, mutations, monkeypatch):
    monkeypatch.setattr(huge_blocks, "HUGE_CELLS", 20)  # So that the parts are searched for huge blocks.
    dem, keywords = raster("dem.tif", CELLS, "i2", -1, crs=None), {"method": "relative", "burn_values": 1, "threads": 1}
    with monkeypatch.context() as released:  # Those overlays lay on each other, and noted nothing of their DEM.
        released.setattr(overlay, "dem_and_tiles_of", lambda base: (base, []))
        released.setattr(overlay, "note_dem", lambda *_: None)
        burn(dem, raster("mask.tif", [[1]], "u1", crs=None), "lower.vrt", **keywords)
        burn("lower.vrt", raster("mask.tif", [[0] * 7 + [1]], "u1", crs=None), "top.vrt", **keywords)
    mask = raster("mask.tif", [0], "u1", crs=None)
    valid, chance, burned = Path(victim).read_bytes(), random.Random(seed), 0
    for _ in range(mutations):
        content = mutated(valid, chance)
        Path(victim).write_bytes(content)
        change = set(content.splitlines()) ^ set(valid.splitlines())
        with gdal.quiet_errors(), suppress(TerraburnError):
            burn("top.vrt", mask, "out.tif", **keywords)
            assert np.array_equal(read("out.tif"), read("top.vrt")), change
            burn("top.vrt", mask, "out.vrt", **keywords)
            assert np.array_equal(read("out.vrt"), read("top.vrt")), change
            burned += 1
    assert burned


def test_a_link_to_a_vrt_finds_the_files_beside_the_vrt():
    os.mkdir("data")
    gdal.BuildVRT("data/dem.vrt", [raster("data/dem.tif", CELLS)])
    os.symlink("data/dem.vrt", "link.vrt")
    burn("link.vrt", raster("mask.tif", [0]), "out.tif")
    assert (read("out.tif") == CELLS).all()
