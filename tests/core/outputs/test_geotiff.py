from itertools import product
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import burn
from terraburn.core.outputs import geotiff
from terraburn.core.outputs.tiff_blocks import BlockAppender, TiffDirectory

from helpers import TILED, info, raster, read, sweep


@pytest.mark.parametrize(
    ("options", "tile_size", "copied"),
    [
        ([], None, 10),
        (["BIGTIFF=YES", "PREDICTOR=3"], 32, 10),
        (["COMPRESS=NONE"], 16, 10),
        (["SPARSE_OK=YES"], None, 9),
        (["ENDIANNESS=BIG"], None, 0),
        ([], 24, 10),
    ],
)
def test_untouched_blocks_are_copied_where_they_can_be(options, tile_size, copied, monkeypatch):
    blocks, copy = [], BlockAppender.copy
    monkeypatch.setattr(BlockAppender, "copy", lambda self, block: blocks.append(block) or copy(self, block))
    dem, mask = np.random.default_rng(0).random((40, 60), "f4"), np.zeros((40, 60), "u1")
    dem[:16, :16], mask[20, 30:34] = -1, 1
    burn(
        raster("dem.tif", dem, nodata=-1, options=options + TILED),
        raster("mask.tif", mask),
        "out.tif",
        tile_size=tile_size,
    )
    assert (read("out.tif") == np.where(mask, dem[20, 30:34].min(), dem)).all()
    assert len(blocks) == copied
    # Readers other than GDAL need every block to be there.
    dataset = gdal.Open("out.tif")
    assert dataset.GetRasterBand(1).GetDataCoverageStatus(0, 0, 60, 40) == [gdal.GDAL_DATA_COVERAGE_STATUS_DATA, 100]


def test_a_single_block_keeps_its_offsets_inline():
    burn(raster("dem.tif", [3.0, 4], options=TILED), raster("mask.tif", [0, 0]), "out.tif")
    assert read("out.tif").tolist() == [[3, 4]]


@pytest.mark.parametrize(("tile_size", "fits_in_memory"), [(5, True), (24, True), (24, False)])
def test_tiles_that_split_the_blocks_give_the_same_file(tile_size, fits_in_memory, monkeypatch):
    if not fits_in_memory:
        monkeypatch.setattr(geotiff, "_MOST_WAITING_CELLS", 0)
    dem = raster("dem.tif", np.random.default_rng(0).random((37, 50)), "f4", options=[*TILED, "ZLEVEL=1"])
    mask, phases = raster("mask.tif", np.eye(37, 50, 13), "u1"), set()
    burn(dem, mask, "whole.tif", tile_size=32)
    burn(dem, mask, "split.tif", tile_size=tile_size, threads=3, progress=lambda _, phase: phases.add(phase))
    assert stored_blocks("split.tif") == stored_blocks("whole.tif")
    assert ("Writing the GTiff file" in phases) != fits_in_memory


def stored_blocks(path):
    with open(path, "rb") as file:
        directory = TiffDirectory(file)
    data = Path(path).read_bytes()
    return [data[offset : offset + size] for offset, size in zip(directory.offsets, directory.byte_counts)]


CODECS = ["NONE", "LZW", "PACKBITS", "DEFLATE", "ZSTD", "LZMA", "LERC"]
PREDICTORS = [("f4", 3), ("f8", 3), ("f4", 2), ("f4", 1), ("i2", 2), ("u1", 1)]
WHOLE, CUT = (32, 48), (37, 50)
ENCODINGS = [
    ("NONE", ("u1", 1), CUT),
    ("LZW", ("i2", 2), CUT),
    ("LZW", ("f4", 2), WHOLE),
    ("PACKBITS", ("f4", 1), WHOLE),
    ("DEFLATE", ("f4", 3), CUT),
    ("ZSTD", ("f8", 3), CUT),
    ("LZMA", ("f4", 1), CUT),
    ("LERC", ("f4", 1), WHOLE),
    ("LERC", ("f4", 1), CUT),
]


@pytest.mark.parametrize(
    ("codec", "storage", "shape"),
    [case if case in ENCODINGS else sweep(*case) for case in product(CODECS, PREDICTORS, [WHOLE, CUT])],
)
def test_blocks_are_compressed_just_as_gdal_would(codec, storage, shape):
    dtype, predictor = storage
    random = np.random.default_rng(0)
    dem = (random.random(shape) * 100).astype(dtype)
    if dem.dtype.kind == "f":
        dem[0, :5] = np.nan, -0.0, -1e-40, np.inf, -7
    options = [*TILED[:3], f"COMPRESS={codec}"]
    options += [f"PREDICTOR={predictor}"] if codec in ("LZW", "DEFLATE", "ZSTD") else []
    inputs = raster("dem.tif", dem), raster("mask.tif", np.zeros(shape), "u1")
    burn(*inputs, "out.tif", creation_options=options, tile_size=32)
    raster("gdal.tif", dem, options=options)
    assert read("out.tif").tobytes() == read("gdal.tif").tobytes()
    assert info("out.tif")["metadata"]["IMAGE_STRUCTURE"] == info("gdal.tif")["metadata"]["IMAGE_STRUCTURE"]
    if codec != "LERC" or shape == WHOLE:  # For LERC, GDAL fills a block beyond the edge with other values than 0.
        assert stored_blocks("out.tif") == stored_blocks("gdal.tif")
