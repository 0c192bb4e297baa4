from pathlib import Path

import netCDF4
import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError
from terraburn.core.geo.grid import Window
from terraburn.core.rasters.cf.deflated_chunks import DeflatedChunk
from terraburn.core.rasters.opening import open_raster

pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape", "ignore:endian-ness")
CUBE = np.random.default_rng(0).integers(0, 100, (3, 300, 420))
TELLS_OF_CHUNKS = hasattr(gdal.MDArray, "GetRawBlockInfo")


def written(dtype="f4", dims=("time", "lat", "lon"), depth=1, days=3, **storage):
    """With its rows from south to north."""
    axes = {"time": np.arange(3.0), "lat": np.arange(300) / 10, "lon": np.arange(420) / 10}
    with netCDF4.Dataset("v.nc", "w") as file:
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", [name])[:] = values
        chunks = [{"time": depth, "lat": 256, "lon": 280}[dim] for dim in dims]
        variable = file.createVariable("v", dtype, dims, chunksizes=chunks, fill_value=101, **{"zlib": True, **storage})
        for day in range(days):
            one_map = CUBE[day, ::-1] if dims.index("lat") < dims.index("lon") else CUBE[day, ::-1].T
            variable[tuple(day if dim == "time" else slice(None) for dim in dims)] = one_map
    return "v.nc"


@pytest.fixture
def decoded(monkeypatch):
    chunks, own = [], DeflatedChunk.decoded
    monkeypatch.setattr(DeflatedChunk, "decoded", lambda self: chunks.append(self) or own(self))
    return chunks


@pytest.mark.parametrize(
    ("storage", "is_ours"),
    [
        ({}, True),
        ({"dtype": "i2", "shuffle": False}, True),
        ({"dtype": "u1"}, True),
        ({"dtype": "f8", "endian": "big"}, True),
        ({"dtype": "i4", "dims": ("lon", "time", "lat")}, True),
        ({"fletcher32": True}, False),
        ({"zlib": False}, False),
        ({"depth": 2}, False),
    ],
)
def test_the_cells_are_those_that_were_written(decoded, storage, is_ours):
    found = open_raster(written(**storage)).read(Window(10, 30, 290, 380), [0, 2])
    assert np.array_equal([cells.stored for cells in found], CUBE[::2, 10:, 30:410])
    assert bool(decoded) == (is_ours and TELLS_OF_CHUNKS)


def test_a_day_that_was_never_written_is_missing():
    first, _, last = open_raster(written(days=2)).read(Window(0, 0, 300, 420), [0, 1, 2])
    assert (first.missing, last.missing.all()) == (None, True)


def test_a_damaged_chunk_is_an_error():
    content = bytearray(Path(written()).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 50] = bytes(50)
    Path("v.nc").write_bytes(content)
    with pytest.raises(TerraburnError, match="Cannot read"):
        open_raster("v.nc").read(Window(0, 0, 300, 420), [0, 1, 2])
