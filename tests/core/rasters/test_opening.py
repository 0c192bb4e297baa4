"""A second kind of raster, made as the manual says, goes through every job without any of them knowing of it."""

import numpy as np
import pytest

from terraburn.core import burn, burn_features, zonal_statistics
from terraburn.core.geo.crs import as_reference, as_text
from terraburn.core.geo.grid import Grid
from terraburn.core.rasters import opening
from terraburn.core.rasters.band import Band
from terraburn.core.rasters.source import Block, Diagnostics

from helpers import UNIT, UTM, box, info, raster, read, vector


class ArraySource:
    operation = file = None
    files = ()
    diagnostics = Diagnostics()

    @staticmethod
    def accepts(given):
        return isinstance(given, np.ndarray)

    def __init__(self, given, band, nodata, fills_are_missing):
        self._cube = np.array(given, ndmin=3)
        self.name = "array"
        self.grid = Grid(*self._cube.shape[1:], UNIT, as_text(as_reference(UTM)))
        self.block = Block(1, 1)
        numbers = range(1, len(self._cube) + 1) if band is None else [band]
        missing = () if nodata is None else ((nodata, nodata),)
        self.bands = [
            Band(number, self._cube.dtype, also_missing=missing, fills_are_missing=fills_are_missing)
            for number in numbers
        ]

    def read(self, window, places):
        rows, columns = window.slices_in(self.grid.window)
        bands = [self.bands[place] for place in places]
        return [band.cells(self._cube[band.number - 1, rows, columns].copy()) for band in bands]

    def is_empty(self, window):
        return False

    def categories(self, place=0):
        return []

    def close(self):
        pass

    check_unchanged = stop_reading = close


@pytest.fixture(autouse=True)
def arrays_are_rasters(monkeypatch):
    monkeypatch.setattr(opening, "KINDS", [*opening.KINDS, (ArraySource.accepts, ArraySource)])


DEM = np.array([[5, 4, 3, 9], [2, -1, 7, 8]], "f4")
MASK = np.array([[1, 1, 0, 2], [0, 1, 0, 2]], "u1")


@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif", "out.asc"])
def test_a_burn(output):
    summary = burn(DEM, MASK, output, nodata=-1, tile_size=1, regions=True)
    assert read(output).tolist() == [[4, 4, 3, 8], [2, -1, 7, 8]]
    assert info(output)["bands"][0]["noDataValue"] == -1
    assert summary.regions["max_cut"].tolist() == [1, 1]
    assert DEM[0, 0] == 5


def test_a_burn_under_features():
    burn_features(DEM, vector("f.gpkg", [box(2, 0, 4, 2)]), "out.tif", statistic="median")
    assert read("out.tif").tolist() == [[5, 4, 7.5, 7.5], [2, -1, 7.5, 7.5]]


def test_zonal_statistics_beside_files():
    table = zonal_statistics(np.stack([DEM, 2 * DEM]), raster("g.tif", MASK), statistics="median", tile_size=3)
    assert [table[f"array_b{band}_median"].tolist() for band in (1, 2)] == [[3, 4, 8.5], [6, 8, 17]]
    assert zonal_statistics(raster("v.tif", DEM), MASK)["v_sum"].tolist() == [12, 8, 17]
