"""Any other raster format: the tiles go into a draft overlay, which GDAL then copies."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..engine.tiling import Tiling
from ..errors import Cancelled, TerraburnError
from ..feedback import Advance, Feedback
from ..gdal_utils import (
    close,
    closed,
    collected_messages,
    gdal_progress,
    guarded,
    warnings_among,
    with_threads,
    without_exceptions,
    writing,
)
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..rasters.gdal_raster import GdalRaster
from ..rasters.source import RasterSource, read_values
from .format import RasterFormat, TileCells, Workers, as_list, write_cells
from .overlay import OverlaySink
from .staging import Stage
from .tiff_blocks import check_files, check_tiff

## Many of GDAL's formats drop a rotation, a scale or precision without a word, so such an output is read back.


GRID_TOLERANCE = 0.01  # In cells. Text headers round their coordinates.
VALUE_TOLERANCE = float(np.finfo(np.float32).eps)  # GDAL reads text formats as float32, however many digits they have.
_CURE = "Write a .tif, or choose another format."


class Findings(NamedTuple):
    keeps_crs: bool = True
    changed_cells: str | None = None  # In words, if there are any.


def check(source: Path, copy: Path, has_options: bool, advance: Advance) -> Findings:
    """Refuse a copy that differs. Other values are let pass if the user's options may have asked for them."""
    with closing(GdalRaster(source, 1)) as expected, closing(GdalRaster(copy, 1)) as found:
        the_format = f"the format {found.driver}"
        if not _same_place(expected.grid, found.grid):
            raise TerraburnError(
                f"'{copy.name}' would lie elsewhere than the DEM: {the_format} cannot hold its grid, "
                f"which may be rotated, south-up or of oblong cells. {_CURE}"
            )
        keeps_crs = bool(found.grid.crs or not expected.grid.crs)
        difference = _first_difference(expected, found, advance)
    if difference is None:
        return Findings(keeps_crs)
    cause = f"{the_format} does not keep the cells: {difference}."
    if not has_options:
        raise TerraburnError(f"Cannot write '{copy.name}', since {cause} {_CURE}")
    return Findings(keeps_crs, cause)


def _same_place(expected: Grid, found: Grid) -> bool:
    if expected.window != found.window:
        return False
    if expected.transform == NO_TRANSFORM:
        return True
    corners = np.array([[0, expected.width, 0, expected.width], [0, 0, expected.height, expected.height]])
    placed = np.array(expected.to_cells(*found.to_map(*corners)))
    return bool(np.abs(placed - corners).max() <= GRID_TOLERANCE)


def _first_difference(expected: RasterSource, found: RasterSource, advance: Advance) -> str | None:
    """In words; None if all cells are alike."""
    tiling = Tiling.choose(found.grid, None, [expected, found])
    for index in range(len(tiling)):
        advance(index / len(tiling))
        wanted = read_values(expected, tiling.window(index))
        held = read_values(found, tiling.window(index))
        differs = ~np.isclose(held, wanted, rtol=VALUE_TOLERANCE, atol=0, equal_nan=True)
        if differs.any():
            return f"{_spelled(wanted[differs][0])} reads back as {_spelled(held[differs][0])}"
    return None


def _spelled(value: float) -> str:
    return "nodata" if np.isnan(value) else f"{value:.9g}"


## Having GDAL copy a raster into the output's format, and making sure of what it wrote.


BLOCK_SHAPE = (512, 512)
TIFF_DRIVERS = ("GTiff", "COG")  # They keep all that an output has, so their cells need not be read back.


@dataclass(frozen=True)
class Copy:
    """Picklable, since on a cluster a worker makes it."""

    source: Path
    target: Path  # Alone in its folder.
    driver: str
    options: Mapping[str, str]
    has_users_options: bool
    stage: Stage

    @staticmethod
    def of(form: RasterFormat, source: Path, target: Path, stage: Stage, threads: int) -> Copy:
        return Copy(source, target, form.driver, _options(form, threads), bool(form.options), stage)

    @property
    def is_tiff(self) -> bool:
        return self.driver in TIFF_DRIVERS

    def write(self, advance: Advance) -> list[str]:
        """Returns GDAL's warnings."""

        def advance_unless_over(fraction: float) -> None:
            if not self.stage.scratch.exists():  # How a cluster's worker learns that the run is over.
                raise Cancelled
            advance(fraction)

        warnings = self._create(advance_unless_over)
        if not self.target.exists():
            raise TerraburnError(
                f"Cannot write '{self.stage.name}': GDAL wrote no file. Check the disk, or choose another format."
            )
        with writing(self.stage.name):
            check_files(self.target.parent)
            if self.is_tiff:
                check_tiff(self.target)
        return warnings

    def read_back(self, advance: Advance) -> Findings:
        if self.is_tiff:
            return Findings()
        return check(self.source, self.target, self.has_users_options, advance)

    def _create(self, advance: Advance) -> list[str]:
        cure = "Check the disk, and that the format can hold this DATA_TYPE, this grid and these CREATION_OPTIONS."
        with (
            guarded(f"write '{self.stage.name}' as {self.driver}", cure),
            gdal_progress(advance) as callback,
            collected_messages() as messages,
            closed(gdal.Open(str(self.source))) as source,
            # As an exception, a failure is lost if the driver goes on to do something that succeeds.
            without_exceptions(gdal),
        ):
            create_copy = gdal.GetDriverByName(self.driver).CreateCopy
            copy = create_copy(str(self.target), source, strict=True, options=as_list(self.options), callback=callback)
            if copy is None:
                return warnings_among(messages)
            close(copy)
            # A driver that went on after such a failure has only left out some description.
            return warnings_among([one for one in messages if not one.is_failure or one.code != gdal.CPLE_NotSupported])


def _options(form: RasterFormat, threads: int) -> Mapping[str, str]:
    """The user's creation options, over defaults that are fast and lose nothing."""
    users = form.options
    if form.driver == "GTiff":
        return with_threads(form.geotiff_options(BLOCK_SHAPE, users), threads)
    if form.driver == "COG":
        codec = form.codec["COMPRESS"].replace("PACKBITS", "DEFLATE")  # A COG cannot have PACKBITS.
        defaults = {"BIGTIFF": "IF_SAFER", "COMPRESS": codec}
        if "PREDICTOR" in form.codec and "COMPRESS" not in users:
            defaults["PREDICTOR"] = "YES"
        return with_threads({**defaults, **users}, threads)
    if form.driver == "JP2OpenJPEG" and "QUALITY" not in users:
        return {"REVERSIBLE": "YES", "QUALITY": "100", **users}
    return users


## Trying out a format on a corner of the grid, so that what it cannot hold is refused before the work.


SIDE = 256
_DRIVERS_OF_FIXED_SIZES = ("SRTMHGT", "DTED", "USGSDEM")  # They take no corner, but their grids are small.


def try_format(form: RasterFormat, stage: Stage, feedback: Feedback) -> bool:
    """Raise what writing the output would. Returns whether the format has kept the CRS."""
    feedback.phase(f"Trying the {form.driver} format", 0.01)
    sample = stage.scratch / "sample"
    folder = stage.scratch / "trial"
    with writing(stage.name):
        folder.mkdir()
        _write_sample(form, sample)
    # Some formats take their place from the name of the file.
    copy = Copy.of(form, sample, folder / stage.path.name, stage, threads=1)
    copy.write(feedback.advance)
    with writing(stage.name):
        stage.destination.refuse_replacing({file.name: file.read_bytes for file in folder.iterdir()})
    keeps_crs = copy.read_back(feedback.advance).keeps_crs
    shutil.rmtree(folder, ignore_errors=True)  # What a killed run leaves must not look like a result.
    return keeps_crs


def _write_sample(form: RasterFormat, path: Path) -> None:
    """A VRT that is described like a draft of the output. Its values are ones that any DEM could have."""
    window = form.grid.window
    if form.driver not in _DRIVERS_OF_FIXED_SIZES:
        window = Window(0, 0, min(window.height, SIDE), min(window.width, SIDE))
    values = np.array([value for value in range(1, 101) if value != form.band.nodata_tag], form.band.dtype)
    stored = np.resize(values, window.shape)
    cells = f"{path}-cells"
    with closed(form.create("GTiff", cells, window, {"COMPRESS": "DEFLATE"})) as dataset:
        write_cells(dataset, 0, 0, TileCells(stored))
    # A GeoTIFF calls its band grey, which a draft does not, and some formats refuse.
    close(gdal.Translate(str(path), cells, options="-of VRT -colorinterp undefined"))


class ConvertingSink(OverlaySink):
    """A `RasterSink` for what cannot be written tile by tile."""

    finishing_share = 0.55

    def __init__(self, form: RasterFormat, stage: Stage, workers: Workers, feedback: Feedback) -> None:
        super().__init__(form, stage, workers.checkpoint_spill, feedback, is_draft=True)
        self._workers = workers
        self._copy = Copy.of(form, self.path, stage.path, stage, workers.threads)
        is_sure_to_work = self._copy.is_tiff and not form.options
        self._can_keep_crs = is_sure_to_work or try_format(form, stage, feedback)

    def finish(self, share: float) -> None:
        super().finish(share)
        driver = self._form.driver
        self._feedback.phase(f"Writing the {driver} file", share if self._copy.is_tiff else 0.6 * share)
        warnings = self._workers.call(self._copy.write)
        if not self._copy.is_tiff:
            self._feedback.phase(f"Checking the {driver} file", share)
            warnings += self._read_back()
        for warning in warnings:
            self._feedback.warn(f"{self._stage.path.name}: {warning}")

    def _read_back(self) -> list[str]:
        """Returns warnings."""
        findings = self._workers.call(self._copy.read_back)
        if self._can_keep_crs and not findings.keeps_crs:
            raise TerraburnError(f"Cannot write '{self._stage.name}': its CRS does not read back. Check the disk.")
        warnings = []
        if not findings.keeps_crs:
            warnings.append(f"the format {self._form.driver} does not keep the CRS. Assign it when you load the file.")
        if findings.changed_cells:
            warnings.append(f"with these CREATION_OPTIONS, {findings.changed_cells}")
        return warnings
