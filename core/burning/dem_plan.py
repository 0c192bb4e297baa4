"""What every burn plans alike: the DEM, the rasters that are made of it, and that no output harms another file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import choices
from ..checkpoints.folder import checkpoint_folder
from ..earth.measures import Earth
from ..engine.runner import thread_count
from ..errors import TerraburnError
from ..feedback import Feedback
from ..jobs import Options
from ..parsing import choice, is_empty, number
from ..rasters.opening import open_raster
from ..rasters.source import RasterSource
from ..rasters.tiling import Tiling
from ..writing.collisions import refuse_collisions
from ..writing.containers import refuse_losing_rasters
from ..writing.creation_options import CreationOptions
from ..writing.raster_format import TIFF_BLOCK_STEP, RasterFormat, RasterOutput, picked_driver
from ..writing.staging import Destination
from ..writing.table_destination import TableDestination
from ..writing.table_file import table_destination

_INFINITIES = ("inf", "+inf", "-inf")


@dataclass(frozen=True)
class DemOptions(Options):
    input: object
    band: int
    output: object
    fill_voids: object
    nodata: object
    data_type: object
    creation_options: CreationOptions
    change: object
    z_unit: object


@dataclass(frozen=True)
class DemPlan:
    """A job's own plan extends this one, and is made like `ItsPlan(**vars(dem_plan), ...)`."""

    dem: RasterSource
    sources: tuple[RasterSource, ...]  # The rasters whose cells are read, of which the DEM is the first.
    earth: Earth
    z_unit: str
    tiling: Tiling
    output: Destination
    format: RasterFormat
    change: RasterOutput | None
    other_outputs: tuple[Destination, ...]  # The job's tables and other files.
    input_files: tuple[str, ...]
    threads: int
    checkpoint: Path | None
    warnings: tuple[str, ...]  # The job fills these in when it has checked everything.

    @property
    def rasters(self) -> list[RasterOutput]:
        """The burned DEM, and after it the change if that is wanted."""
        burned = RasterOutput(self.output, self.format)
        return [burned, self.change] if self.change else [burned]


def open_dem(options: DemOptions, feedback: Feedback) -> RasterSource:
    dem = open_raster(options.input, options.band, _nodata(options), options.fills_are_missing, feedback.advance)
    if dem.bands[0].is_colour:
        dem.close()
        raise TerraburnError(
            f"'{dem.name}' is a picture in red, green and blue, and holds no heights. Give the DEM that it shows. If "
            "it was exported from QGIS, export the raw data and not the rendered image. If one of its bands does hold "
            "heights, save that band alone."
        )
    return dem


def input_files_of(dem: RasterSource, *other_files: Iterable[str]) -> tuple[str, ...]:
    """The files that no output may overwrite."""
    return tuple(sorted(set(dem.files).union(*other_files)))


def optional_table(parameter: str, given: object, input_files: Iterable[str]) -> TableDestination | None:
    """The place of a table with geometries. None if it is not wanted, or is given as True to be kept in memory."""
    if isinstance(given, bool) or is_empty(given):
        return None
    return table_destination(parameter, given, input_files, spatial=True)


def plan_dem(
    options: DemOptions,
    dem: RasterSource,
    input_files: tuple[str, ...],
    feedback: Feedback,
    other_outputs: Iterable[Destination | None],
    other_rasters: Sequence[RasterSource] = (),
) -> DemPlan:
    """None among `other_outputs` stands for one that is not wanted. `other_rasters` are read along with the DEM."""
    output = Destination("OUTPUT", options.output, input_files)
    data_type = choice("DATA_TYPE", options.data_type, choices.DATA_TYPES)
    sources = (dem, *other_rasters)
    plan = DemPlan(
        dem=dem,
        sources=sources,
        earth=Earth(dem.grid, options.measure, feedback),
        z_unit=choice("Z_UNIT", options.z_unit, choices.Z_UNITS),
        tiling=Tiling.choose(dem.grid, options.tile_size, sources, side_step=TIFF_BLOCK_STEP),
        output=output,
        format=RasterFormat.like(
            dem, output.path, data_type, _nodata(options), options.creation_options, picked_driver(options.output)
        ),
        change=_change(options.change, dem, input_files),
        other_outputs=tuple(filter(None, other_outputs)),
        input_files=input_files,
        threads=thread_count(options.threads),
        checkpoint=checkpoint_folder(options.checkpoint, input_files),
        warnings=(),
    )
    refuse_collisions(plan.rasters, plan.other_outputs)
    for destination, form in plan.rasters:
        refuse_losing_rasters(destination, form.driver, form.options.get("RASTER_TABLE"))
    return plan


def _change(given: object, dem: RasterSource, input_files: Iterable[str]) -> RasterOutput | None:
    if is_empty(given):
        return None
    destination = Destination("CHANGE", given, input_files)
    return RasterOutput(destination, RasterFormat.of_changes(dem, destination.path, picked_driver(given)))


def _nodata(options: DemOptions) -> float | None:
    given = options.nodata
    text = str(given).strip().lower()
    if is_empty(given) or text == "nan":  # NaN is missing anyway.
        return None
    return float(text) if text in _INFINITIES else number("NODATA", given)
