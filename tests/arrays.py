"""DataArrays on the grid of `helpers.raster`, and Dask arrays that record where their chunks are computed."""

import os
import uuid
from collections import Counter
from pathlib import Path

import numpy as np
import xarray as xr

from helpers import UTM, reference


def placed(cells, name="v", crs=UTM, **attributes):
    cells = np.asarray(cells)
    height, width = cells.shape[-2:]
    coordinates = {"y": -0.5 - np.arange(height), "x": 0.5 + np.arange(width)}
    if crs:
        coordinates["spatial_ref"] = ((), 0, {"crs_wkt": reference(crs).ExportToWkt()})
    return xr.DataArray(cells, coordinates, ("time", "y", "x")[-cells.ndim :], name, attributes)


def columns_of(table):
    return {name: table[name].tolist() for name in table.columns}


class Counted:
    """`array` is a DataArray on Dask that leaves a line in a file whenever one of its chunks is computed."""

    def __init__(self, array, chunks):
        self._log = log = Path(f"{uuid.uuid4().hex}.log").absolute()
        log.touch()

        def logged(chunk, block_id=None):
            with log.open("a") as file:
                file.write(f"{os.getpid()};{block_id}\n")
            return chunk.copy()

        data = array.chunk(chunks).data
        self.array = array.copy(data=data.map_blocks(logged, meta=np.empty((0,) * data.ndim, data.dtype)))
        self.chunk_count = data.npartitions

    @property
    def times(self):
        """For each chunk that was computed, how often."""
        return list(Counter(line.split(";")[1] for line in self._log.read_text().splitlines()).values())

    @property
    def processes(self):
        return {int(line.split(";")[0]) for line in self._log.read_text().splitlines()}
