import pickle
from contextlib import ExitStack

import numpy as np

from terraburn.core.engine.runner import local_threads
from terraburn.core.engine.tiling import Tiling
from terraburn.core.feedback import Feedback
from terraburn.core.geo.crs import as_reference, as_text
from terraburn.core.geo.grid import Grid
from terraburn.core.outputs.format import RasterFormat
from terraburn.core.outputs.sink import open_sink
from terraburn.core.outputs.staging import Destination, staged
from terraburn.core.outputs.tiles import TileCells
from terraburn.core.rasters.band import Band

from helpers import UNIT, UTM, info, read

DRIVERS = {"a.tif": "GTiff", "b.vrt": "VRT", "c.tif": "COG", "d.img": "HFA"}


def test_one_pass_fills_several_sinks_of_any_format_alike():
    cells = np.random.default_rng(0).random((40, 50), "f4")
    grid = Grid(*cells.shape, UNIT, as_text(as_reference(UTM)))
    tiling, feedback = Tiling(grid.window, 16, 32), Feedback()
    with staged([Destination("OUTPUT", name, []) for name in DRIVERS]) as stages, ExitStack() as cleanup:
        runner = cleanup.enter_context(local_threads(2, feedback))
        formats = [RasterFormat(driver, grid, Band(1, cells.dtype, nodata_tag=-5)) for driver in DRIVERS.values()]
        sinks = [
            cleanup.enter_context(open_sink(form, stage, tiling.shape, runner, feedback))
            for form, stage in zip(formats, stages)
        ]
        assert all(sink.needs_all_tiles for sink in sinks)
        encoders = pickle.loads(pickle.dumps([sink.encode for sink in sinks]))

        def task(index):
            window = tiling.window(index)
            return [encode(window, TileCells(cells[window.slices_in(grid.window)])) for encode in encoders]

        for tiles in runner.map(task, range(len(tiling))):
            for sink, tile in zip(sinks, tiles):
                sink.add(tile)
        for sink in sinks:
            sink.finish(0.2)

    for name in DRIVERS:
        assert np.array_equal(read(name), cells)
        assert info(name)["bands"][0]["noDataValue"] == -5
