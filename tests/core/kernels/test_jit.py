import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, raster, read, sweep

LOGGING = "import logging, sys; logging.basicConfig(level=logging.INFO, stream=sys.stdout)"
# Each gives 1. A whole job has more to compile, and else shows nothing that one kernel on a runner does not.
ONE_KERNEL = """
import time
import numpy as np
from terraburn.core.engine.runner import local_threads
from terraburn.core.feedback import Feedback
from terraburn.core.kernels import runs
tile, first_cell = np.zeros((2, 2)), np.array([[0, 0, 1, 0]], np.int32)
def task(_):
    runs.blank_out(tile, first_cell)
    time.sleep(0.3)  # A fast computer compiles this kernel before the runner first looks.
with local_threads(1, Feedback()) as runner:
    list(runner.map(task, [0]))
print("cells", np.isnan(tile).sum())
"""
ONE_JOB = """
from terraburn.core import burn
print("cells", burn("dem.tif", "dem.tif", "out.tif", method="constant", burn_values=1).burned_cells)
"""

WHOLE_JOBS = """
from terraburn.core import burn, zonal_statistics
from terraburn.core.kernels import jit
burn("dem.tif", "mask.tif", "{name}.tif", statistic="median", sample="shoreline", offset=0.3, tile_size=16)
statistics = ["sum", "std", "min", "max", "median", "majority"]
zonal_statistics("dem.tif", "mask.tif", statistics=statistics, output="{name}.csv", tile_size=16)
print(jit.IS_COMPILED)
"""

# The tile is the top of a larger array, so that writing past it unchecked harms nothing.
RUNS_BELOW_THE_TILE = """
import numpy as np
from terraburn.core.kernels import runs
from terraburn.core.kernels.statistics import summaries
tile = np.zeros((4, 8))[:2]
below = np.array([[2, 0, 3, 0]], np.int32)
for call in (lambda: runs.blank_out(tile, below), lambda: summaries.sums(below, summaries.UNWEIGHTED, tile, 1)):
    try:
        call()
        print("unnoticed")
    except IndexError:
        print("IndexError")
"""


@pytest.fixture
def environment(child_environment):
    """A child compiles as a user's process does, in whichever mode these tests run."""
    modes = ("NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK")
    return {name: value for name, value in child_environment.items() if name not in modes}


def output_of(script, environment):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", script]
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return child.stdout


def log(script, environment):
    raster("dem.tif", [5.0], nodata=0)
    output = output_of(f"{LOGGING}\n{script}", environment)
    assert "cells 1" in output
    return output


@pytest.mark.parametrize("script", [ONE_KERNEL, sweep(ONE_JOB)], ids=["kernel", "job"])
def test_only_the_first_run_compiles_and_says_so(script, environment):
    environment["NUMBA_CACHE_DIR"] = os.path.abspath("cache")
    assert "Compiling" in log(script, environment)
    assert "Compiling" not in log(script, environment)


def test_runs_where_no_cache_can_be_written(environment):
    prelude = "import numba.core.caching as caching; caching.CacheImpl._locator_classes = []"
    assert "Compiling" in log(prelude + ONE_KERNEL, environment)


def test_whole_jobs_give_the_same_bits_uncompiled(environment):
    random = np.random.default_rng(0)
    dem = random.normal(100, 30, (37, 41))
    dem[random.random(dem.shape) < 0.05] = np.nan
    mask = random.choice([0, 0, 1, 2], dem.shape)
    mask[10:20, 5:35] = 3  # Long runs, in a region that several tiles share.
    raster("dem.tif", dem, "f8", nodata=np.nan)
    raster("mask.tif", mask, "u1")

    assert output_of(WHOLE_JOBS.format(name="compiled"), environment).split() == ["True"]
    assert output_of(WHOLE_JOBS.format(name="plain"), environment | {"NUMBA_DISABLE_JIT": "1"}).split() == ["False"]

    assert not np.array_equal(read("compiled.tif"), dem, equal_nan=True)
    assert read("plain.tif").tobytes() == read("compiled.tif").tobytes()
    assert Path("plain.csv").read_text() == Path("compiled.csv").read_text()


def test_bounds_are_checked_even_if_the_unchecked_kernel_is_cached(environment):
    environment["NUMBA_CACHE_DIR"] = os.path.abspath("cache")
    assert output_of(RUNS_BELOW_THE_TILE, environment).split() == ["unnoticed"] * 2
    assert list(Path("cache").rglob("*blank_out*"))
    assert output_of(RUNS_BELOW_THE_TILE, environment | {"NUMBA_BOUNDSCHECK": "1"}).split() == ["IndexError"] * 2


# As Windows treats a folder whose access list forbids writing: `os.access` allows it, and making a file fails.
DENYING_ONE_FOLDER = """
import os, sys, tempfile, types
tries = []
def deny(event, arguments):
    if event == "open" and "{denied}" in str(arguments[0]) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        tries.append(arguments[0])
        if len(tries) > 1000:
            raise SystemExit("The folder is tried again and again.")
        raise PermissionError(13, "Access is denied")
sys.dont_write_bytecode = True
sys.addaudithook(deny)
tempfile._os = types.SimpleNamespace(**vars(os) | dict(name="nt"))
tempfile._O_TMPFILE_WORKS = False
import numpy as np
from terraburn.core.kernels import runs
runs.blank_out(np.zeros((2, 2)), np.zeros((0, 4), np.int32))
print(runs.blank_out.dispatcher.stats.cache_path)
"""


def test_a_plugin_folder_that_forbids_writing_gives_way_to_the_users_cache(environment):
    environment.pop("NUMBA_CACHE_DIR", None)
    environment["XDG_CACHE_HOME"] = os.path.abspath("users")
    folder = Path(output_of(DENYING_ONE_FOLDER.format(denied="__pycache__"), environment).strip())
    assert folder.is_relative_to(Path("users").absolute())
    assert sorted(path.suffix for path in folder.iterdir()) == [".nbc", ".nbi"]


def test_a_chosen_cache_folder_that_forbids_writing_gives_way_too(environment):
    environment["NUMBA_CACHE_DIR"] = os.path.abspath("read-only")
    assert "read-only" not in output_of(DENYING_ONE_FOLDER.format(denied="read-only"), environment)


NAME_IN_THE_CACHE = """
from terraburn.core.kernels import runs
with open(runs.__file__, "a") as source:
    source.write({edit!r})
print(runs.blank_out.dispatcher.py_func.__qualname__)
"""


def test_an_edit_after_the_import_does_not_put_the_old_code_in_the_new_cache(environment):
    shutil.copytree(ROOT / "core", "copy/terraburn/core", ignore=shutil.ignore_patterns("__pycache__"))
    Path("copy/terraburn/__init__.py").touch()
    environment["PYTHONPATH"] = os.path.abspath("copy")
    before, during, after = (output_of(NAME_IN_THE_CACHE.format(edit=edit), environment) for edit in ("", "#\n", ""))
    assert before == during != after
