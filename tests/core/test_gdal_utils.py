import os
import signal
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn
from terraburn.core.gdal_utils import VirtualFile, translating_errors, without_exceptions
from terraburn.core.outputs import convert

from helpers import raster, read, snapshot, vector


@pytest.fixture
def managers_of_gdal_3_8(monkeypatch):
    """Theirs raise the thread's last error, if there is one, as they begin or end."""

    def raising_stale_errors(method):
        def wrapper(*arguments):
            method(*arguments)
            if gdal.GetLastErrorType() >= gdal.CE_Failure:
                raise RuntimeError("stale")

        return wrapper

    for name in ("__enter__", "__exit__"):
        monkeypatch.setattr(gdal.ExceptionMgr, name, raising_stale_errors(getattr(gdal.ExceptionMgr, name)))


def test_an_error_that_was_dealt_with_does_not_come_back(managers_of_gdal_3_8):
    with translating_errors("look"), without_exceptions(gdal), gdal.quiet_errors():
        found = gdal.Open("nowhere.tif")
    assert found is None


def test_an_earlier_error_of_the_host_is_not_ours(managers_of_gdal_3_8):
    with gdal.quiet_errors(), suppress(RuntimeError):
        gdal.Open("the_hosts.tif")
    with pytest.raises(TerraburnError, match=r"Cannot look: ours\.tif"), translating_errors("look"):
        gdal.Open("ours.tif")


def test_a_virtual_file_is_read_like_any_other():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("digits", "0123456789")
    path = f"/vsizip/{os.path.abspath('all.zip')}"
    with VirtualFile(f"{path}/digits") as file:
        assert (file.read(2), file.seek(7), file.read(), file.read(1)) == (b"01", 7, b"789", b"")
    with pytest.raises(TerraburnError, match="cannot be opened"), translating_errors("look"):
        VirtualFile(f"{path}/letters")


@pytest.fixture
def with_pythons_own_handler():
    """A shell starts a job in the background with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize("output", ["out.cog.tif", "out.asc", "out.img"])
def test_ctrl_c_while_gdal_writes(output, monkeypatch, with_pythons_own_handler):
    burn(raster("dem.tif", np.eye(64), "f4", -1), "dem.tif", output)
    before, threads = snapshot(), threading.active_count()
    gdal_progress, phases, sent = convert.gdal_progress, [], []

    @contextmanager
    def interrupting(advance):
        def interrupt(*arguments):
            if phases[-1].startswith("Writing the") and not sent:
                sent.append(signal.SIGINT)
                os.kill(os.getpid(), signal.SIGINT)
            return callback(*arguments)

        with gdal_progress(advance) as callback:
            yield interrupt

    monkeypatch.setattr(convert, "gdal_progress", interrupting)
    with pytest.raises(KeyboardInterrupt):
        burn("dem.tif", "dem.tif", output, offset=3, progress=lambda _, phase: phases.append(phase))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert (snapshot(), threading.active_count()) == (before, threads)


FORKING_SCRIPT = """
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
    result = subprocess.run(
        [sys.executable, "-c", FORKING_SCRIPT], env=child_environment, capture_output=True, text=True
    )
    assert result.stdout.split() == ["[1440000]"] * 2, result.stderr
    for ending in ("tif", "cog.tif", "2.tif"):
        assert read(f"child.{ending}").sum() == 5 * 1_440_000 - 1
