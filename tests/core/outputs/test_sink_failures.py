"""A write that fails, wherever it does, is an error and keeps the earlier output."""

import multiprocessing
import os
import resource
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsRasterFileWriter

from terraburn.core import TerraburnError, burn
from terraburn.core.outputs import convert, staging

from helpers import TILED, raster, snapshot, sweep

GRID = {"transform": (500_000, 10, 0, 4_000_000, 0, -10)}
ENDINGS = [*QgsRasterFileWriter.supportedFormatExtensions(), "cog.tif", "asc", "xyz", "png", "jp2"]
# One for each sink and each check of a copy, one in HDF5, and one that is refused.
ONE_OF_EACH_KIND = ("tif", "vrt", "cog.tif", "asc", "nc", "pgm")
# These need another grid or creation options, or hold no rasters.
UNSUITABLE = {"byn", "gdb", "gen", "gsb", "mbtiles", "pgm", "ter", "xml"}
IN_HDF5 = {"bag", "kea", "nc"}  # netCDF only once the package netCDF4 has changed the default of its library.


def inputs(dtype="f4", side=24):
    cells = np.random.default_rng(0).integers(1, 200, (side, side))
    mask = np.pad([[1, 1]], ((0, side - 1), (0, side - 2)))
    return raster("dem.tif", cells, dtype, 0, options=TILED, **GRID), raster("mask.tif", mask, "u1", **GRID)


def burn_within(limit, output, **keywords):
    """No file may grow past the limit, from the moment that the output itself is written."""
    is_converted = Path(output).name not in ("out.tif", "out.vrt") or "creation_options" in keywords
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def progress(_, phase):
        if phase.startswith("Writing the" if is_converted else "Burning"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))

    try:
        burn("dem.tif", "mask.tif", output, progress=progress, **keywords)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def check_failing_writes(output, **keywords):
    before = snapshot()
    sizes = {len(content) for content in snapshot("folder").values() if content}
    assert sizes
    for limit in {0} | {limit for size in sizes for limit in (size // 2, size * 9 // 10, size - 3, size - 1)}:
        with pytest.raises(TerraburnError, match=f"Cannot write.*{output}"):
            burn_within(limit, output, **keywords)
        assert snapshot() == before, limit


def burn_some_type(output):
    """Returns the phases of the last try."""
    for dtype in ("f4", "i2", "u1"):
        phases = []
        with suppress(TerraburnError):
            burn(*inputs(dtype), output, progress=lambda _, phase, phases=phases: phases.append(phase))
            break
    return phases


@pytest.mark.parametrize("ending", [one if one in ONE_OF_EACH_KIND else sweep(one) for one in ENDINGS])
def test_a_format_is_written_whole_or_refused_before_the_work(ending):
    os.mkdir("folder")
    output = f"folder/out.{ending}"
    phases = burn_some_type(output)
    if ending in UNSUITABLE:
        assert phases[-1].startswith("Trying the")
        assert not os.listdir("folder")
    elif ending in IN_HDF5:
        # HDF5 frees a file that it fails to close, and closes it again when the process exits. A fork skips that.
        child = multiprocessing.get_context("fork").Process(target=check_failing_writes, args=[output])
        child.start()
        child.join()
        assert child.exitcode == 0
    else:
        check_failing_writes(output)


@pytest.mark.parametrize(
    ("name", "options"), [("out.tif", "TFW=YES|PROFILE=BASELINE"), ("out.asc", "SIGNIFICANT_DIGITS=2")]
)
def test_side_files_that_are_larger_than_the_cells(name, options):
    os.mkdir("folder")
    burn(*inputs(side=2), f"folder/{name}", creation_options=options)
    check_failing_writes(f"folder/{name}", creation_options=options)


@pytest.mark.parametrize(
    ("output", "cut"),
    [
        ("out.asc", "out.asc"),
        ("out.asc", "out.prj"),
        ("out.asc", "out.asc.aux.xml"),
        ("out.bil", "out.hdr"),
        ("out.cog.tif", "out.cog.tif"),
    ],
)
def test_a_file_that_was_cut_short_is_noticed_when_the_disk_has_room_again(output, cut, monkeypatch):
    burn(*inputs(), output)
    before = snapshot()

    def cut_and_check(folder):
        if folder.name != "dry-run":
            os.truncate(folder / cut, os.path.getsize(folder / cut) // 4)
        staging.check_files(folder)

    monkeypatch.setattr(convert, "check_files", cut_and_check)
    with pytest.raises(TerraburnError, match=output):
        burn("dem.tif", "mask.tif", output, offset=1)
    assert snapshot() == before
