import re

import numpy as np
import pytest

from terraburn.core import burn
from terraburn.core.burning import mask as mask_regions
from terraburn.core.engine import seams
from terraburn.core.engine.seams import EdgeNumbers
from terraburn.core.engine.tiling import Tiling
from terraburn.core.geo.grid import Window

from helpers import ROOT, raster, read


def test_the_manuals_worked_example(monkeypatch):
    (picture,) = re.findall(r"```text\n.*?\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    numbers = np.array(picture.replace("|", "").replace(".", "0").split(), int).reshape(3, 18)
    mask, dem, result = np.split(numbers, 3, axis=1)
    joins = []
    monkeypatch.setattr(mask_regions, "join", lambda *given: joins.append(seams.join(*given)) or joins[0])

    summary = burn(raster("dem.tif", dem, "f4", -1), raster("mask.tif", mask, "u1"), "out.tif", tile_size=3)
    assert np.array_equal(read("out.tif"), result)
    ((tiles, shared_count),) = joins
    assert [tile.payload.shared.tolist() for tile in tiles] == [[0, 0], [0, -1]]
    assert (shared_count, summary.region_count) == (1, 2)


@pytest.mark.parametrize("tile_shape", [(1, 1), (2, 3), (4, 2), (9, 2), (3, 9), (9, 9)])
def test_every_two_cells_that_touch_across_a_seam_are_in_contact_once(tile_shape):
    cells = np.arange(7.0 * 8).reshape(7, 8)
    tiling = Tiling(Window(0, 0, *cells.shape), *tile_shape)
    all_seams, found = seams.Seams(tiling), []
    tile_of_cell = np.empty(cells.shape, int)
    for index in range(len(tiling)):
        own = tiling.window(index).slices_in(tiling.extent)
        tile_of_cell[own] = index
        heights = seams.along_edge(cells[own])
        contacts = all_seams.add(seams.EdgeCells((heights % 2).astype("i4"), heights, 1))
        places = contacts.heights.astype(int)
        assert (contacts.nodes == (places % 2) * (tile_of_cell.take(places) + 1)).all()
        found += [tuple(sorted(pair)) for pair in places.tolist()]
    rows, columns = np.divmod(cells.ravel(), 8)
    touch = (abs(rows[:, None] - rows) <= 1) & (abs(columns[:, None] - columns) <= 1)
    expected = np.argwhere(np.triu(touch & (tile_of_cell.reshape(-1, 1) != tile_of_cell.ravel())))
    assert sorted(set(found)) == list(map(tuple, expected.tolist()))
    assert len(found) == len(expected)


@pytest.mark.parametrize("tile_shape", [(1, 1), (2, 1), (3, 4), (5, 2), (9, 9)])
def test_each_edge_cell_has_one_number_which_its_neighbours_know(tile_shape):
    tiling = Tiling(Window(0, 0, 7, 9), *tile_shape)
    numbers, cells = EdgeNumbers(tiling), np.pad(np.arange(63).reshape(7, 9), 1, constant_values=-1)
    by_number = np.array([*map(numbers.cell, range(numbers.count - 1)), -1])
    for index in range(len(tiling)):
        outer = cells[tiling.window(index).grown(1).slices_in(tiling.extent.grown(1))]
        for block, found in ((outer[1:-1, 1:-1], numbers.own(index)), (outer, numbers.around(index))):
            is_edge = np.ones(block.shape, bool)
            is_edge[1:-1, 1:-1] = False
            assert by_number[found].tolist() == block[is_edge].tolist()
