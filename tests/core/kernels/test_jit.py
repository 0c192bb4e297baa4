import os
import subprocess
import sys

from helpers import raster

SCRIPT = """
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
{}
from terraburn.core import burn
print("cells", burn("dem.tif", "dem.tif", "out.tif", method="constant", burn_values=1).burned_cells)
"""


def log(environment, prelude=""):
    raster("dem.tif", [5.0], nodata=0)
    command = [sys.executable, "-c", SCRIPT.format(prelude)]
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert "cells 1" in output
    return output


def test_only_the_first_run_compiles_and_says_so(child_environment):
    environment = child_environment | {"NUMBA_CACHE_DIR": os.path.abspath("cache")}
    assert "Compiling" in log(environment)
    assert "Compiling" not in log(environment)


def test_runs_where_no_cache_can_be_written(child_environment):
    prelude = "import numba.core.caching as caching; caching.CacheImpl._locator_classes = []"
    assert "Compiling" in log(child_environment, prelude)
