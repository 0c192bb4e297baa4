"""What a burn will do, checked before any work."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace

from .. import choices
from ..earth.measures import Earth
from ..engine.runner import thread_count
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource
from ..feedback import Feedback, QuietFeedback
from ..parsing import choice, is_empty, number
from ..rasters.aligned import AlignedRaster
from ..rasters.opening import open_raster
from ..rasters.source import RasterSource
from ..rasters.tiling import Tiling
from ..writing.containers import refuse_losing_rasters
from ..writing.raster_format import TIFF_BLOCK_STEP, RasterFormat
from ..writing.staging import Destination, is_same_file
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table, table_destination
from .feature_values import FeatureValues
from .methods import FEATURE_METHODS, MASK_METHODS
from .options import BurnOptions, FeatureBurnOptions, MaskBurnOptions
from .report_outline import outline_on_grid
from .rule import Rule
from .selection import Selection

_INFINITIES = ("inf", "+inf", "-inf")
_DRIVERS_WITHOUT_PRJ = ("GTiff", "COG", "VRT")


@dataclass(frozen=True)
class MaskPlan:
    """Regions that are the connected cells of one value in a mask."""

    mask: AlignedRaster
    selection: Selection

    @property
    def rasters(self) -> list[RasterSource]:
        return [self.mask.source]

    @property
    def files(self) -> Collection[str]:
        return self.mask.source.files


@dataclass(frozen=True)
class FeaturePlan:
    """Regions that are features."""

    source: FeatureSource
    values: FeatureValues
    takes_touched: bool  # Whether a feature takes all cells that it overlaps, and not just those whose centre it holds.

    @property
    def rasters(self) -> list[RasterSource]:
        return []

    @property
    def files(self) -> Collection[str]:
        return self.source.files


@dataclass(frozen=True)
class BurnPlan:
    dem: RasterSource
    regions: MaskPlan | FeaturePlan
    rule: Rule
    earth: Earth
    z_unit: str
    tiling: Tiling
    output: Destination
    format: RasterFormat
    reports: bool
    report_destination: TableDestination | None  # A report may also be wanted only in the summary.
    input_files: tuple[str, ...]
    threads: int
    warnings: tuple[str, ...] = ()

    @property
    def sources(self) -> list[RasterSource]:
        """The rasters whose cells are read."""
        return [self.dem, *self.regions.rasters]


def plan_mask_burn(options: MaskBurnOptions) -> BurnPlan:
    feedback = QuietFeedback()
    rule = Rule.parse(options, MASK_METHODS, options.connectivity)
    with closing(_open_dem(options)) as dem, closing(open_raster(options.mask, options.mask_band)) as source:
        mask = AlignedRaster(source, dem, options.align, feedback)
    selection = Selection(mask.band, rule.method, options)
    plan = _plan(options, rule, dem, MaskPlan(mask, selection), feedback)
    if plan.report_destination:
        check_table(plan.report_destination, outline_on_grid(["mask_value"], dem.grid))
    rule.warn_of_unused(options, "BURN_VALUES", options.burn_values, feedback)
    rule.warn_of_rounding(selection.possible_amounts, plan.format.band, feedback)
    return replace(plan, warnings=tuple(feedback.warnings))


def plan_feature_burn(options: FeatureBurnOptions) -> BurnPlan:
    feedback = QuietFeedback()
    rule = Rule.parse(options, FEATURE_METHODS, connectivity=8)
    takes_touched = choice("CELL_RULE", options.cell_rule, choices.BURN_CELL_RULES) == "touched"
    source = open_features(options.features)
    features = FeaturePlan(source, FeatureValues(source, rule.method, options), takes_touched)
    with closing(_open_dem(options)) as dem:
        plan = _plan(options, rule, dem, features, feedback)
    if plan.report_destination:
        check_table(plan.report_destination, outline_on_grid(source.attributes, dem.grid))
    rule.warn_of_unused(options, "BURN_VALUE", options.burn_value, feedback)
    return replace(plan, warnings=tuple(feedback.warnings))


def _plan(
    options: BurnOptions, rule: Rule, dem: RasterSource, regions: MaskPlan | FeaturePlan, feedback: Feedback
) -> BurnPlan:
    """What both kinds of burn share."""
    input_files = tuple(sorted({*dem.files, *regions.files}))
    output = Destination("OUTPUT", options.output, input_files)
    report_destination = _report_destination(options, input_files)
    data_type = choice("DATA_TYPE", options.data_type, choices.DATA_TYPES)
    plan = BurnPlan(
        dem=dem,
        regions=regions,
        rule=rule,
        earth=Earth(dem.grid, options.measure, feedback),
        z_unit=choice("Z_UNIT", options.z_unit, choices.Z_UNITS),
        tiling=Tiling.choose(dem.grid, options.tile_size, [dem, *regions.rasters], side_step=TIFF_BLOCK_STEP),
        output=output,
        format=RasterFormat.like(dem, output.path, data_type, _nodata(options), options.creation_options),
        reports=options.regions is True or report_destination is not None,
        report_destination=report_destination,
        input_files=input_files,
        threads=thread_count(options.threads),
    )
    if report_destination:
        _refuse_shared_files(output, plan.format, report_destination)
    refuse_losing_rasters(output, plan.format.driver, plan.format.options.get("RASTER_TABLE"))
    _warn_of_undeclared_voids(dem, feedback)
    return plan


def _open_dem(options: BurnOptions) -> RasterSource:
    return open_raster(options.input, options.band, _nodata(options))


def _nodata(options: BurnOptions) -> float | None:
    given = options.nodata
    text = str(given).strip().lower()
    if is_empty(given) or text == "nan":  # NaN is missing anyway.
        return None
    return float(text) if text in _INFINITIES else number("NODATA", given)


def _report_destination(options: BurnOptions, input_files: Iterable[str]) -> TableDestination | None:
    if isinstance(options.regions, bool) or is_empty(options.regions):
        return None
    return table_destination("REGIONS", options.regions, input_files, spatial=True)


def _refuse_shared_files(output: Destination, form: RasterFormat, report: Destination) -> None:
    if is_same_file(output.path, report.path):
        raise TerraburnError("OUTPUT and REGIONS name the same file. Give each its own.")
    have_one_stem = output.path.with_suffix("") == report.path.with_suffix("")
    both_may_have_prj = report.path.suffix.lower() == ".shp" and form.driver not in _DRIVERS_WITHOUT_PRJ
    if have_one_stem and both_may_have_prj:
        raise TerraburnError("OUTPUT and REGIONS could share one .prj file. Let their names differ before the dot.")


def _warn_of_undeclared_voids(dem: RasterSource, feedback: Feedback) -> None:
    band = dem.bands[0]
    if band.nodata is None and not len(band.missing_values) and not band.is_masked:
        feedback.warn(
            f"'{dem.name}' declares no nodata value, so every number in it counts as an elevation. "
            "If it has voids, give their value as NODATA."
        )
