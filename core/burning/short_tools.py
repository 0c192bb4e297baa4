"""The public functions for lakes, culverts and levees. Each is a burn of features with a rule that suits it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..dem import parameters as dem
from ..dem.edit import BurnSummary
from ..engine import job
from ..errors import TerraburnError
from ..features.opening import FeatureInput, open_features
from ..features.source import FeatureSource
from ..features.values import FeatureValue, PerFeature
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import Features, Fields, NumberPerFeature, Options, OutputPath, with_parameters
from ..parsing import is_empty
from ..rasters.opening import RasterInput
from ..statistics import STATISTICS, percentile
from .methods import BetweenEnds, ByStatistic, Constant, FromZ, Method, Relative, Rule, Sample
from .plan import BurnPlan, FeaturePlan, plan_under_features, region_fields_of
from .regions import RunLevels, TileRegions
from .run import run

# Where a lake has few returns, those may be of trees or of its bank, and the water is the lowest part of them and of
# the shore. A tenth of those is more than one stray cell.
_LOW_SHORE = Sample(percentile(10), is_shoreline=True, adds_interior=True)
_WATER_LEVEL = Sample(STATISTICS["median"], is_shoreline=False, if_mostly_void=_LOW_SHORE)
_FLOATS_FOR_SLOPES = replace(
    dem.DATA_TYPE,
    help="<b>auto</b>: a float type, since whole numbers would round the crest and the slopes. A result that does not "
    "fit the type is an error.",
    choices={**dem.DATA_TYPE.choices, "auto": "Automatic: a float type"},
)


class _Lake(ByStatistic):
    name = "lake"


class _Culvert(BetweenEnds):
    name = "culvert"
    title = "Open culverts"
    alternative = "let Remove depressions find where to cut"
    is_culvert = True


class _CrestAtLevel(Constant):
    name = "level"
    title = "LEVEL"


class _CrestAboveGround(Relative):
    name = "height"
    title = "HEIGHT"

    def levels(self, regions: TileRegions, dem: np.ndarray) -> RunLevels:
        return regions.levels_by_region(regions.amounts)


class _CrestAtZ(FromZ):
    name = "crest"
    title = "A crest without LEVEL or HEIGHT"
    alternative = "give LEVEL or HEIGHT"


@with_parameters(
    input=dem.DEM,
    features=Features("Lakes", "Polygons in any CRS. Their islands are kept.", geometry="polygon"),
    output=dem.BURNED_DEM,
)
def flatten_lakes(
    input: RasterInput,
    features: FeatureInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    region_fields: str | Iterable[str] | None = Fields(
        "Fields that join the pieces of a lake",
        "Polygons that share these values get one level. Without fields, or with NULL in one, each gets its own.",
        of="features",
    ),
    offset: FeatureValue = NumberPerFeature(
        "Offset below the water level", "In the DEM's units. Negative raises. NULL skips the lake.", 0, of="features"
    ),
    nodata: float | None = dem.NODATA,
    keep_fill_values: bool = job.KEEP_FILL_VALUES,
    data_type: str = dem.DATA_TYPE,
    creation_options: CreationOptions = dem.CREATION_OPTIONS,
    measure: str = job.MEASURE,
    z_unit: str = dem.Z_UNIT,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    regions: OutputPath | bool | None = dem.regions_report(
        "polygon", "The lakes, with their level, deepest cut and fill, and volumes."
    ),
    change: OutputPath | None = dem.CHANGE,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Set each lake of `features` to its water level in the DEM `input`, and save that as `output`.

    This is `terraburn:flattenlakes`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(flatten_lakes, locals()), progress, plan_lakes, run)


def plan_lakes(options: Options, host: Feedback | None = None) -> BurnPlan:
    source = open_features(options.features)
    lakes = _features(source, options, amount=PerFeature(source, "OFFSET", options.offset))
    lakes = replace(lakes, region_fields=region_fields_of(source, options), needs_polygons=True)
    rule = Rule(_Lake(), _WATER_LEVEL, reach=1, apply="always", fill_voids=True)
    return plan_under_features(options, rule, lakes, job.planning(host))


@with_parameters(
    input=dem.DEM,
    features=Features(
        "Culverts", "Lines from the stream on one side of a road to the stream on the other.", geometry="line"
    ),
    output=dem.BURNED_DEM,
)
def open_culverts(
    input: RasterInput,
    features: FeatureInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    width: FeatureValue = NumberPerFeature(
        "Width in metres", "The cells that a line passes through are cut even with 0.", 2, of="features", low=0
    ),
    end_radius: FeatureValue = NumberPerFeature(
        "Search radius at the ends in metres",
        "Each end takes the height of the lowest cell within this distance, so that it finds the stream's bed.",
        2,
        of="features",
        low=0,
    ),
    nodata: float | None = dem.NODATA,
    keep_fill_values: bool = job.KEEP_FILL_VALUES,
    data_type: str = dem.DATA_TYPE,
    creation_options: CreationOptions = dem.CREATION_OPTIONS,
    measure: str = job.MEASURE,
    z_unit: str = dem.Z_UNIT,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    regions: OutputPath | bool | None = dem.regions_report(
        "line", "The culverts, with their deepest cut and its volume."
    ),
    change: OutputPath | None = dem.CHANGE,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Cut a way along each line of `features` through the DEM `input`, and save that as `output`.

    This is `terraburn:openculverts`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(open_culverts, locals()), progress, plan_culverts, run)


def plan_culverts(options: Options, host: Feedback | None = None) -> BurnPlan:
    source = open_features(options.features)
    width = PerFeature(source, "WIDTH", options.width, lowest=0)
    end_radius = PerFeature(source, "END_RADIUS", options.end_radius, lowest=0)
    culverts = _features(source, options, width=width, end_radius=end_radius)
    rule = Rule(_Culvert(), None, reach=1, apply="lower", fill_voids=False)
    return plan_under_features(options, rule, culverts, job.planning(host))


@with_parameters(
    input=dem.DEM,
    features=Features("Levees", "Lines along the crests, or the crests as polygons."),
    output=dem.BURNED_DEM,
)
def raise_levees(
    input: RasterInput,
    features: FeatureInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    level: FeatureValue | None = NumberPerFeature(
        "Level of the crest",
        "In the DEM's units. Give this or a height. With neither, the crest follows the Z of the features.",
        of="features",
    ),
    height: FeatureValue | None = NumberPerFeature(
        "Or its height above the ground",
        "In the DEM's units. The levee then rises and falls with the ground, and has a gap where that is missing.",
        of="features",
        low=0,
    ),
    width: FeatureValue = NumberPerFeature(
        "Width of the crest in metres",
        "For lines. The cells that a line passes through are always raised, so a levee does not leak.",
        3,
        of="features",
        low=0,
    ),
    side_slope: FeatureValue = NumberPerFeature(
        "Side slope, horizontal per vertical",
        "With 3, each side falls by 1 m in 3 m until it meets the ground. 0 gives a wall.",
        3,
        of="features",
        low=0,
    ),
    nodata: float | None = dem.NODATA,
    keep_fill_values: bool = job.KEEP_FILL_VALUES,
    data_type: str = _FLOATS_FOR_SLOPES,
    creation_options: CreationOptions = dem.CREATION_OPTIONS,
    measure: str = job.MEASURE,
    z_unit: str = dem.Z_UNIT,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    regions: OutputPath | bool | None = dem.regions_report(
        "any", "The levees, with their highest fill and its volume.", "max_fill"
    ),
    change: OutputPath | None = dem.CHANGE,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Raise a levee along each of the `features` in the DEM `input`, and save that as `output`.

    This is `terraburn:raiselevees`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(raise_levees, locals()), progress, plan_levees, run)


def plan_levees(options: Options, host: Feedback | None = None) -> BurnPlan:
    source = open_features(options.features)
    method, crest = _crest(source, options)
    width = PerFeature(source, "WIDTH", options.width, lowest=0)
    slope = PerFeature(source, "SIDE_SLOPE", options.side_slope, lowest=0)
    # The bank's width follows from the slope, and so is NULL where that is.
    levees = _features(source, options, amount=crest, width=width, side_slope=slope, bank_width=slope)
    rule = Rule(method, None, reach=1, apply="raise", fill_voids=not method.is_relative)
    plan = plan_under_features(options, rule, replace(levees, fits_banks=True), job.planning(host))
    needs_floats = plan.format.may_become_float and plan.format.band.dtype.kind != "f"
    return replace(plan, format=plan.format.with_floats()) if needs_floats else plan


def _crest(source: FeatureSource, options: Options) -> tuple[Method, PerFeature]:
    """The method, and its amount."""
    has_level, has_height = not is_empty(options.level), not is_empty(options.height)
    if has_level and has_height:
        raise TerraburnError("LEVEL and HEIGHT both set the crest. Give only one of them.")
    if has_level:
        return _CrestAtLevel(), PerFeature(source, "LEVEL", options.level)
    if has_height:
        return _CrestAboveGround(), PerFeature(source, "HEIGHT", options.height, lowest=0)
    return _CrestAtZ(), PerFeature(source, "OFFSET", 0)


def _features(source: FeatureSource, options: Options, **given: PerFeature) -> FeaturePlan:
    """The values that are not given have no effect."""
    values = {name: PerFeature(source, name, 0) for name in ("amount", "width", "end_radius", "taper", "bank_width")}
    values["side_slope"] = PerFeature(source, "SIDE_SLOPE", None, if_empty=np.nan)
    return FeaturePlan(source, values | given, takes_touched=False, region_fields=(), measure=options.measure)
