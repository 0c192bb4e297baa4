from types import SimpleNamespace

import numpy as np
import pytest

from terraburn.core import TerraburnError
from terraburn.core.earth.grid import Grid
from terraburn.core.rasters.tiling import Tiling


def choose(width, *blocks, tile_size=None):
    bands = [SimpleNamespace(dtype=np.dtype(dtype), block_shape=shape) for dtype, shape in blocks]
    return Tiling.choose(Grid(width, width, (0, 1, 0, 0, 0, -1), ""), bands, tile_size)


@pytest.mark.parametrize("side", [128, 256, 400, 512, 2048])
def test_tiles_hold_whole_blocks(side):
    tiling = choose(50_000, ("f4", (side, side)))
    assert tiling.height % side == tiling.width % side == 0


def test_strips_are_read_in_whole_rows():
    assert choose(8192, ("f4", (1, 8192)), ("u1", (512, 512))).width == 8192


def test_many_bands_get_smaller_tiles():
    tiling = choose(8192, *[("f4", (128, 128))] * 365)
    assert tiling.height * tiling.width * 365 * 4 < 2**27


@pytest.mark.parametrize(
    ("tile_size", "message"), [(0, "from 1 to 8192"), (10**6, "from 1 to 8192"), (2, "16,777,216")]
)
def test_limits(tile_size, message):
    with pytest.raises(TerraburnError, match=message):
        choose(100_000, ("f4", (512, 512)), tile_size=tile_size)
