import pickle
from pathlib import Path

import numpy as np
import pytest

from terraburn.core import TerraburnError
from terraburn.core.engine.intermediate import IntermediateRaster
from terraburn.core.engine.tiling import Tiling
from terraburn.core.geo.grid import Window
from terraburn.core.spill import SpillFolder

from helpers import seeds


def written(cells, tile_shape, folder="."):
    tiling = Tiling(Window(0, 0, *cells.shape), *tile_shape)
    raster = IntermediateRaster(tiling, cells.dtype, SpillFolder(Path(folder)), "out.tif")
    for index in range(len(tiling)):
        raster.tiles[index] = raster.put(cells[tiling.window(index).slices_in(tiling.extent)])
    return raster


@pytest.mark.parametrize("seed", seeds(3, 10))
def test_a_task_reads_any_window_from_its_part(seed):
    random = np.random.default_rng(seed)
    cells = random.integers(0, 3, (13, 17)).astype(["u1", "f4", "i8"][seed % 3])
    raster = written(cells, random.integers(1, 9, 2).tolist())
    for _ in range(20):
        window = Window(*random.integers(-9, 18, 2).tolist(), *random.integers(1, 12, 2).tolist())
        part = pickle.loads(pickle.dumps(raster.part_for(window)))
        expected = np.pad(cells, 30, constant_values=7)[window.slices_in(raster.tiling.extent.grown(30))]
        assert (part.read(window, beyond=7) == expected).all()


def test_a_tile_of_one_value_needs_no_file():
    written(np.array([[5, 5, 5, 6], [5, 5, 5, 5]], "f4"), (2, 2))
    assert len(list(Path().iterdir())) == 1


def test_a_disk_that_fails_is_told_of():
    with pytest.raises(TerraburnError, match=r"out\.tif"):
        written(np.eye(2), (2, 2), "gone")
