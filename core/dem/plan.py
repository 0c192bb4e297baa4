"""What every job on a DEM plans alike: the DEM, the rasters that are made of it, and that no output harms a file.

A job calls `open_dem`, opens its other inputs, names all their files with `input_files_of`, makes the destinations of
its own outputs, and hands those to `plan_dem`, or to `plan_edit` if it writes a changed DEM.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ..engine.checkpoint import checkpoint_folder
from ..engine.runner import thread_count
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..features.source import Features
from ..feedback import Feedback
from ..geo.grid import Grid
from ..geo.measures import Measures
from ..kernels.geometry.shapes import OPEN, of_lengths
from ..outputs.format import TIFF_BLOCK_STEP, RasterFormat, picked_driver
from ..outputs.staging import Destination, is_same_file
from ..parameters import Options
from ..parsing import LAYER_MARK, is_empty
from ..rasters.band import Band
from ..rasters.opening import open_raster
from ..rasters.source import RasterSource
from ..tables.columns import Contents, Geometries, side_by_side
from ..tables.destination import TableDestination, refuse_losing_rasters
from ..tables.write import table_destination

Columns = Mapping[str, np.ndarray]

_DRIVERS_OF_ONE_FILE = ("GTiff", "COG", "VRT")  # Others may write a .prj or a .hdr in place of their own ending.


class RasterOutput(NamedTuple):
    destination: Destination
    format: RasterFormat


class WantedTable(NamedTuple):
    destination: TableDestination | None  # None if it is wanted only in the summary.


@dataclass(frozen=True)
class DemPlan:
    """A job's own plan extends this one, and is made like `ItsPlan(**vars(dem_plan), ...)`."""

    dem: RasterSource
    sources: tuple[RasterSource, ...]  # The rasters whose cells are read, of which the DEM is the first.
    measures: Measures
    tiling: Tiling
    other_outputs: tuple[Destination, ...]  # The job's tables and other files.
    input_files: tuple[str, ...]
    threads: int
    checkpoint: Path | None
    warnings: tuple[str, ...]  # The job fills these in when it has checked everything.


@dataclass(frozen=True)
class EditPlan(DemPlan):
    """That of a job that writes a changed copy of the DEM."""

    z_unit: str
    output: Destination
    format: RasterFormat
    change: RasterOutput | None

    @property
    def rasters(self) -> list[RasterOutput]:
        """The burned DEM, and after it the change if that is wanted."""
        burned = RasterOutput(self.output, self.format)
        return [burned, self.change] if self.change else [burned]


def open_dem(options: Options, feedback: Feedback) -> RasterSource:
    return open_heights(options.input, options.band, options.nodata, options.fills_are_missing, feedback)


def open_heights(
    given: object, band: int, nodata: float | None, fills_are_missing: bool, feedback: Feedback
) -> RasterSource:
    dem = open_raster(given, band, nodata, fills_are_missing, feedback.advance)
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


def wanted_table(given: object, destination: TableDestination | None) -> WantedTable | None:
    """`destination` is what `optional_table` has made of the same argument."""
    return WantedTable(destination) if destination or given is True else None


def plan_dem(
    options: Options,
    sources: tuple[RasterSource, ...],
    input_files: tuple[str, ...],
    feedback: Feedback,
    rasters: Sequence[RasterOutput],
    other_outputs: Iterable[Destination | None],
) -> DemPlan:
    """The DEM is the first of the `sources`. None among `other_outputs` stands for one that is not wanted."""
    dem = sources[0]
    plan = DemPlan(
        dem=dem,
        sources=sources,
        measures=Measures(dem.grid, options.measure, feedback),
        tiling=Tiling.choose(dem.grid, options.tile_size, sources, side_step=TIFF_BLOCK_STEP),
        other_outputs=tuple(filter(None, other_outputs)),
        input_files=input_files,
        threads=thread_count(options.threads),
        checkpoint=checkpoint_folder(options.checkpoint, input_files),
        warnings=(),
    )
    refuse_collisions(rasters, plan.other_outputs)
    for destination, form in rasters:
        refuse_losing_rasters(destination, form.driver, form.options.get("RASTER_TABLE"))
    return plan


def plan_edit(
    options: Options,
    dem: RasterSource,
    input_files: tuple[str, ...],
    feedback: Feedback,
    other_outputs: Iterable[Destination | None],
    other_rasters: Sequence[RasterSource] = (),
) -> EditPlan:
    """As `plan_dem`. `other_rasters` are read along with the DEM."""
    output = Destination("OUTPUT", options.output, input_files)
    driver = picked_driver(options.output)
    form = RasterFormat.like(dem, output.path, options.data_type, options.nodata, options.creation_options, driver)
    change = optional_raster("CHANGE", options.change, band_of_heights(dem), dem, input_files)
    rasters = [RasterOutput(output, form), *filter(None, [change])]
    plan = plan_dem(options, (dem, *other_rasters), input_files, feedback, rasters, other_outputs)
    return EditPlan(**vars(plan), z_unit=options.z_unit, output=output, format=form, change=change)


def optional_raster(
    parameter: str, given: object, band: Band, dem: RasterSource, input_files: Iterable[str]
) -> RasterOutput | None:
    """Other values on the DEM's grid. None if they are not wanted."""
    if is_empty(given):
        return None
    destination = Destination(parameter, given, input_files)
    described = replace(band, description=parameter.lower())
    form = RasterFormat.derived(dem, described, parameter, destination.path, picked_driver(given))
    return RasterOutput(destination, form)


def band_of_heights(dem: RasterSource) -> Band:
    """For differences of the DEM's heights."""
    return Band(1, np.dtype(np.float32), unit=dem.bands[0].unit, nodata_tag=np.nan)


def refuse_collisions(rasters: Sequence[RasterOutput], others: Sequence[Destination]) -> None:
    """Raise if two outputs of one run would overwrite each other."""
    for first, second in combinations([*(raster.destination for raster in rasters), *others], 2):
        if is_same_file(first.path, second.path) and not first.can_share_file_with(second):
            raise TerraburnError(f"{first.parameter} and {second.parameter} name the same file. {_cure(first, second)}")

    with_side_files = [destination for destination, form in rasters if form.driver not in _DRIVERS_OF_ONE_FILE]
    with_side_files += [destination for destination in others if destination.path.suffix.lower() in (".shp", ".dbf")]
    for first, second in combinations(with_side_files, 2):
        if is_same_file(first.path.with_suffix(""), second.path.with_suffix("")):
            raise TerraburnError(
                f"{first.parameter} and {second.parameter} could share one .prj file. "
                "Let their names differ before the dot."
            )


def _cure(*colliding: Destination) -> str:
    if all(isinstance(one, TableDestination) and one.is_geopackage for one in colliding):
        last = colliding[-1]
        return f"Give each its own layer, as in '{last.path.name}{LAYER_MARK}{last.parameter.lower()}'."
    return "Give each its own."


def sample_report_of_features(features: Features, attributes: Sequence[str], ours: Columns) -> Contents:
    """What is known of a report before the work, so that `check_table` can refuse in time a file that cannot hold it.

    It has the features' own geometries and fields. A damaged geometry must have been refused already.
    """
    copied = {name: features.columns[name] for name in attributes}
    return Contents(side_by_side(copied, ours), geometries=Geometries(features.geometries, features.crs))


def sample_report_on_grid(fields: Sequence[str], grid: Grid, ours: Columns) -> Contents:
    """As `sample_report_of_features`, with these fields as text, and a point in the middle of the grid."""
    x, y = grid.to_map(np.array([grid.width / 2]), np.array([grid.height / 2]))
    copied = dict.fromkeys(fields, np.empty(0, object))
    return Contents(side_by_side(copied, ours), geometries=Geometries.points(x, y, grid.crs))


def sample_table_of_shapes(columns: Columns, grid: Grid, ogr_type: int) -> Contents:
    """As `sample_report_of_features`, with a line or a polygon in the middle of the grid."""
    ring = np.array([(0, 0), (0, 1), (1, 1), (0, 0)]) + np.array([grid.width, grid.height]) / 2
    shapes = of_lengths(ring, np.array([len(ring)]), np.array([0]), OPEN if ogr_type == ogr.wkbLineString else 0)
    return Contents(columns, geometries=Geometries.on_map(shapes, grid, ogr_type))
