"""Any raster that cannot be written tile by tile: the tiles go into a draft overlay, which is then copied.

Many of GDAL's formats drop a rotation, a scale or precision without a word. So a dry run on a corner of the grid
refuses what a format cannot hold before the work, and the finished file is read back.
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import Cancelled, TerraburnError
from ..feedback import Advance, Feedback
from ..gdal_utils import (
    close,
    closed,
    collected_messages,
    collected_warnings,
    gdal_progress,
    translating_errors,
    warnings_among,
    with_threads,
    without_exceptions,
    writing,
)
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..rasters.gdal_file import GdalRaster
from ..rasters.source import RasterSource, read_values
from .format import RasterFormat, as_list
from .geotiff import ONLY_GIVEN_BLOCKS
from .overlay import OverlaySink
from .staging import Stage, check_files
from .tiff_blocks import check_tiff
from .tiles import TaskRunner, TileCells

_TIFF_DRIVERS = ("GTiff", "COG")  # They keep all that an output has, so their cells need not be read back.
_DRIVERS_OF_FIXED_SIZES = ("SRTMHGT", "DTED", "USGSDEM")  # They take no corner, but their grids are small.
_CORNER_SIDE = 256
_DRY_RUN_BLOCK_SHAPE = (512, 512)
_WINDOW_SHAPE = (512, 2048)  # What is copied or read back at once, unless the copy's blocks are larger.
_MOST_WINDOW_CELLS = 2**22
_GRID_TOLERANCE = 0.01  # In cells. Text headers round their coordinates.
_VALUE_TOLERANCE = float(np.finfo(np.float32).eps)  # GDAL reads text formats as float32, whatever their digits.
_CURE = "Write a .tif, or choose another format."


class ConvertingSink(OverlaySink):
    """A `RasterSink` for any format of GDAL's, and for a GeoTIFF with a mask, in strips or with unusual options."""

    finishing_share = 0.55

    def __init__(
        self, form: RasterFormat, stage: Stage, tile_shape: tuple[int, int], runner: TaskRunner, feedback: Feedback
    ) -> None:
        super().__init__(form, stage, runner.checkpoint_spill, feedback, is_draft=True)
        self._runner = runner
        options = _options(form, form.block_shape(tile_shape), runner.threads)
        self._copy = _Copy(self.path, stage.path, form, options, stage)
        is_sure_to_work = form.driver in _TIFF_DRIVERS and not form.options
        self._can_keep_crs = is_sure_to_work or dry_run(form, stage, feedback)

    def finish(self, share: float) -> None:
        super().finish(share)
        driver = self._form.driver
        self._feedback.phase(f"Writing the {driver} file", share if driver in _TIFF_DRIVERS else 0.6 * share)
        warnings = self._runner.call(self._copy.write)
        if driver not in _TIFF_DRIVERS:
            self._feedback.phase(f"Checking the {driver} file", share)
            warnings += self._read_back()
        subject = "CREATION_OPTIONS" if driver == "GTiff" and self._form.options else self._stage.path.name
        for warning in warnings:
            self._feedback.warn(f"{subject}: {warning}")

    def _read_back(self) -> list[str]:
        """Returns warnings."""
        keeps_crs, change = self._runner.call(self._copy.read_back)
        if self._can_keep_crs and not keeps_crs:
            raise TerraburnError(f"Cannot write '{self._stage.name}': its CRS does not read back. Check the disk.")
        warnings = []
        if not keeps_crs:
            warnings.append(f"the format {self._form.driver} does not keep the CRS. Assign it when you load the file.")
        if change:
            warnings.append(f"with these CREATION_OPTIONS, {change}")
        return warnings


def dry_run(form: RasterFormat, stage: Stage, feedback: Feedback) -> bool:
    """Write a corner of the grid, to raise what writing the output would. Returns whether the CRS was kept."""
    feedback.phase(f"Trying the {form.driver} format", 0.01)
    sample = stage.scratch / "sample"
    folder = stage.scratch / "dry-run"
    with writing(stage.name):
        folder.mkdir()
        _write_sample(form, sample)
    target = folder / stage.path.name  # Some formats take their place from the name of the file.
    options = _options(form, _DRY_RUN_BLOCK_SHAPE, threads=1)
    copy = _Copy(sample, target, form, options, stage)
    copy.write(feedback.advance)
    with writing(stage.name):
        stage.destination.refuse_replacing({file.name: file.read_bytes for file in folder.iterdir()})
    keeps_crs = True
    if form.driver not in _TIFF_DRIVERS:
        keeps_crs, _ = copy.read_back(feedback.advance)
    shutil.rmtree(folder, ignore_errors=True)  # What a killed run leaves must not look like a result.
    return keeps_crs


def _write_sample(form: RasterFormat, path: Path) -> None:
    """A VRT that is described like a draft of the output. Its values are ones that any DEM could have."""
    window = form.grid.window
    if form.driver not in _DRIVERS_OF_FIXED_SIZES:
        window = Window(0, 0, min(window.height, _CORNER_SIDE), min(window.width, _CORNER_SIDE))
    values = np.array([value for value in range(1, 101) if value != form.band.nodata_tag], form.band.dtype)
    stored = np.resize(values, window.shape)
    cells = f"{path}-cells"
    with closed(form.create("GTiff", cells, window, {"COMPRESS": "DEFLATE"})) as dataset:
        TileCells(stored).write_to(dataset)
    # A GeoTIFF calls its band grey, which a draft does not, and some formats refuse.
    close(gdal.Translate(str(path), cells, options="-of VRT -colorinterp undefined"))


def _options(form: RasterFormat, block_shape: tuple[int, int], threads: int) -> Mapping[str, str]:
    """The user's creation options, over defaults that are fast and lose nothing."""
    users = form.options
    if form.driver == "GTiff":
        return with_threads(form.geotiff_options(block_shape), threads)
    if form.driver == "COG":
        codec = form.codec["COMPRESS"].replace("PACKBITS", "DEFLATE")  # A COG cannot have PACKBITS.
        defaults = {"BIGTIFF": "IF_SAFER", "COMPRESS": codec}
        if "PREDICTOR" in form.codec and "COMPRESS" not in users:
            defaults["PREDICTOR"] = "YES"
        return with_threads({**defaults, **users}, threads)
    if form.driver == "JP2OpenJPEG" and "QUALITY" not in users:
        return {"REVERSIBLE": "YES", "QUALITY": "100", **users}
    return users


@dataclass(frozen=True)
class _Copy:
    """The copy of a raster into the output's format. Picklable, since on a cluster a worker makes it."""

    source: Path
    target: Path  # Alone in its folder.
    form: RasterFormat
    options: Mapping[str, str]  # Ours and the user's.
    stage: Stage

    def write(self, advance: Advance) -> list[str]:
        """Returns GDAL's warnings."""

        def advance_unless_over(fraction: float) -> None:
            if not self.stage.scratch.exists():  # How a cluster's worker learns that the run is over.
                raise Cancelled
            advance(fraction)

        driver = self.form.driver
        cure = "Check the disk, and that the format can hold this DATA_TYPE, this grid and these CREATION_OPTIONS."
        with (
            translating_errors(f"write '{self.stage.name}' as {driver}", cure),
            closed(gdal.Open(str(self.source))) as source,
        ):
            make = self._fill_geotiff if driver == "GTiff" else self._create_copy
            warnings = make(source, advance_unless_over)
        if not self.target.exists():
            raise TerraburnError(
                f"Cannot write '{self.stage.name}': GDAL wrote no file. Check the disk, or choose another format."
            )
        with writing(self.stage.name):
            check_files(self.target.parent)
            if driver in _TIFF_DRIVERS:
                check_tiff(self.target)
        return warnings

    def read_back(self, advance: Advance) -> tuple[bool, str | None]:
        """Refuse a copy that differs. Returns whether it has kept the CRS, and in words how its cells have changed.

        Changed cells are let pass only if the user's options may have asked for them.
        """
        name = self.target.name
        with closing(GdalRaster(self.source, 1)) as expected, closing(GdalRaster(self.target, 1)) as found:
            the_format = f"the format {found.driver}"
            if not _same_place(expected.grid, found.grid):
                raise TerraburnError(
                    f"'{name}' would lie elsewhere than the DEM: {the_format} cannot hold its grid, "
                    f"which may be rotated, south-up or of oblong cells. {_CURE}"
                )
            keeps_crs = bool(found.grid.crs or not expected.grid.crs)
            difference = _first_difference(expected, found, advance)
        if difference is None:
            return keeps_crs, None
        change = f"{the_format} does not keep the cells: {difference}."
        if not self.form.options:
            raise TerraburnError(f"Cannot write '{name}', since {change} {_CURE}")
        return keeps_crs, change

    def _fill_geotiff(self, source: gdal.Dataset, advance: Advance) -> list[str]:
        """GDAL's `CreateCopy` would silently drop the scale, the offset and the unit if there is a PROFILE."""
        extent = Window(0, 0, source.RasterYSize, source.RasterXSize)
        options = self.options if "SPARSE_OK" in self.options else {**self.options, **ONLY_GIVEN_BLOCKS}
        with collected_warnings() as warnings:
            copy = self.form.create("GTiff", str(self.target), extent, options)
        with closed(copy):
            bands = [(source.GetRasterBand(1), copy.GetRasterBand(1))]
            if self.form.band.is_masked:
                bands.append((source.GetRasterBand(1).GetMaskBand(), copy.GetRasterBand(1).GetMaskBand()))
            block_width, block_height = copy.GetRasterBand(1).GetBlockSize()
            for window in _windows(extent, (block_height, block_width), advance):
                # A block that is flushed half full would be compressed and written twice.
                ends_row_of_blocks = window.right == extent.right and window.bottom % block_height == 0
                for theirs, ours in bands:
                    ours.WriteRaster(*window.gdal, theirs.ReadRaster(*window.gdal), buf_type=theirs.DataType)
                    if ends_row_of_blocks:
                        ours.FlushCache()
                        theirs.FlushCache()
        return warnings

    def _create_copy(self, source: gdal.Dataset, advance: Advance) -> list[str]:
        with (
            gdal_progress(advance) as callback,
            collected_messages() as messages,
            # As an exception, a failure is lost if the driver goes on to do something that succeeds.
            without_exceptions(gdal),
        ):
            create_copy = gdal.GetDriverByName(self.form.driver).CreateCopy
            copy = create_copy(str(self.target), source, strict=True, options=as_list(self.options), callback=callback)
            if copy is None:
                return warnings_among(messages)
            close(copy)
            # A driver that went on after such a failure has only left out some description.
            return warnings_among([one for one in messages if not one.is_failure or one.code != gdal.CPLE_NotSupported])


def _same_place(expected: Grid, found: Grid) -> bool:
    if expected.window != found.window:
        return False
    if expected.transform == NO_TRANSFORM:
        return True
    corners = np.array([[0, expected.width, 0, expected.width], [0, 0, expected.height, expected.height]])
    placed = np.array(expected.to_cells(*found.to_map(*corners)))
    return bool(np.abs(placed - corners).max() <= _GRID_TOLERANCE)


def _first_difference(expected: RasterSource, found: RasterSource, advance: Advance) -> str | None:
    """In words; None if all cells are alike."""
    for window in _windows(found.grid.window, found.block.shape, advance):
        wanted = read_values(expected, window)
        held = read_values(found, window)
        differs = ~np.isclose(held, wanted, rtol=_VALUE_TOLERANCE, atol=0, equal_nan=True)
        if differs.any():
            return f"{_spelled(wanted[differs][0])} reads back as {_spelled(held[differs][0])}"
    return None


def _windows(extent: Window, block_shape: tuple[int, int], advance: Advance) -> Iterator[Window]:
    """Row by row, with the progress reported before each. They hold whole blocks as far as memory allows."""
    height, width = (math.ceil(side / block) * block for side, block in zip(_WINDOW_SHAPE, block_shape))
    width = min(width, extent.width, _MOST_WINDOW_CELLS)
    height = min(height, _MOST_WINDOW_CELLS // width)
    if height > block_shape[0]:
        height -= height % block_shape[0]
    windows = list(extent.blocks((height, width)))
    for index, window in enumerate(windows):
        advance(index / len(windows))
        yield window.overlap(extent) or window


def _spelled(value: float) -> str:
    return "nodata" if np.isnan(value) else f"{value:.9g}"
