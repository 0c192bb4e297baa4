import subprocess
import sys

import numpy as np
from osgeo import gdal

from helpers import raster, read, vector

SCRIPT = """
import multiprocessing
from terraburn.core import burn_features, zonal_statistics

def jobs(name):
    for ending, options in (("tif", None), ("cog.tif", None), ("2.tif", "NUM_THREADS=2")):
        burn_features("dem.vrt", "point.json", f"{name}.{ending}", offset=1, threads=2, creation_options=options)
    return zonal_statistics(groupers="dem.vrt", threads=2, tile_size=2048)["cells"].tolist()

print(jobs("parent"))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(jobs, ["child"]).get(timeout=120))
"""


def test_jobs_run_in_a_process_that_was_forked_after_a_job(child_environment):
    # GDAL reads a mosaic on its own threads if more than a million cells are asked for.
    cells = np.full((1200, 600), 5, "u1")
    gdal.BuildVRT("dem.vrt", [raster(f"{x}.tif", cells, transform=(x, 1, 0, 0, 0, -1)) for x in (0, 600)])
    vector("point.json", ["POINT (0.5 -0.5)"])
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=child_environment, capture_output=True, text=True)
    assert result.stdout.split() == ["[1440000]"] * 2, result.stderr
    for ending in ("tif", "cog.tif", "2.tif"):
        assert read(f"child.{ending}").sum() == 5 * 1_440_000 - 1
