"""The public functions `burn` and `burn_features`, and their parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..dem import parameters as dem
from ..dem.edit import BurnSummary
from ..engine import job
from ..features.opening import FeatureInput
from ..features.values import FeatureValue
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import (
    Band,
    Choice,
    Features,
    Fields,
    Number,
    NumberPerFeature,
    Options,
    OutputPath,
    Raster,
    Switch,
    Text,
    TextOrDict,
    with_parameters,
)
from ..rasters.opening import RasterInput
from .methods import DEFAULT_PERCENTILE, FEATURE_METHODS, MASK_METHODS, Method, Setting
from .plan import plan_feature_burn, plan_mask_burn
from .run import run


def _method(methods: Mapping[str, Method]) -> Choice:
    help_text = " ".join(f"<b>{name}</b>: {method.help}" for name, method in methods.items())
    return Choice("Method", help_text, "statistic", choices={name: method.label for name, method in methods.items()})


def _for_methods(label: str, setting: Setting, methods: Mapping[str, Method]) -> str:
    """The label of a parameter that only some of the methods use, which says which."""
    using = [name.capitalize() for name, method in methods.items() if setting in method.uses]
    others = [name.capitalize() for name, method in methods.items() if setting not in method.uses]
    if len(using) == 1:
        return f"{label}, for the method {using[0]}"
    if len(using) > 2 and len(others) == 1:
        return f"{label}, for all methods but {others[0]}"
    return f"{label}, for the methods {', '.join(using[:-1])} and {using[-1]}"


def _fill_voids(methods: Mapping[str, Method]) -> Switch:
    label = _for_methods("Fill missing cells", Setting.FILL_VOIDS, methods)
    return Switch(label, "Missing DEM cells in a region take its level, instead of staying missing.")


_STATISTIC = Choice(
    _for_methods("Level of each region", Setting.STATISTIC, FEATURE_METHODS),
    "Always exact, and of the original DEM. A low percentile ignores the one bad return that would set a minimum.",
    "min",
    choices={"min": "Minimum", "max": "Maximum", "mean": "Mean", "median": "Median", "percentile": "Percentile"},
)
_PERCENTILE = Number(
    _for_methods("Percentile if that is the level", Setting.STATISTIC, FEATURE_METHODS),
    "From 0 to 100, interpolated linearly between the two nearest values.",
    DEFAULT_PERCENTILE,
    low=0,
    high=100,
)
_SAMPLE = Choice(
    _for_methods("Cells that give the level", Setting.STATISTIC, FEATURE_METHODS),
    "<b>interior</b>: the DEM under the region. <b>shoreline</b>: the unselected cells that touch it, which suits "
    "lidar lakes with no elevations inside. A region with no value there is left untouched.",
    "interior",
    choices={"interior": "Interior: the cells of the region", "shoreline": "Shoreline: the cells around the region"},
)


@with_parameters(
    input=dem.DEM,
    mask=Raster("Mask", "Marks where to burn: a water mask or a land-cover raster, for example."),
    output=dem.BURNED_DEM,
)
def burn(
    input: RasterInput,
    mask: RasterInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    mask_band: int = Band("Mask band", "The band that holds the classes.", of="mask"),
    mask_values: str | float | Iterable[Any] | None = Text(
        "Mask values to burn, like 1,3,10-12",
        "If empty, the classes that have a burn value, or else every value but 0.",
    ),
    method: str = _method(MASK_METHODS),
    burn_values: str | float | Mapping[Any, float] | None = TextOrDict(
        _for_methods("Burn values", Setting.BURN_VALUE, MASK_METHODS),
        "One number, or one per class like 1:225.5,3:210, in the DEM's units.",
    ),
    statistic: str = _STATISTIC,
    percentile: float = _PERCENTILE,
    sample: str = _SAMPLE,
    offset: float = Number(
        _for_methods("Offset below the level", Setting.OFFSET, MASK_METHODS),
        "Subtracted from the statistic. Negative raises.",
        0,
    ),
    apply: str = dem.APPLY,
    fill_voids: bool = _fill_voids(MASK_METHODS),
    connectivity: int | str = Choice(
        "Neighbours of a cell",
        "With 8, cells that share only a corner belong to one region. With 4, they must share a side.",
        8,
        choices={"8": "8: cells that share a side or a corner", "4": "4: cells that share a side"},
    ),
    align: bool = job.ALIGN,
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
        "point", "A point in each region, with its level, deepest cut and fill, and volumes."
    ),
    change: OutputPath | None = dem.CHANGE,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Rewrite the DEM `input` inside the regions of the raster `mask`, and save it as `output`.

    This is `terraburn:burn`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(burn, locals()), progress, plan_mask_burn, run)


@with_parameters(
    input=dem.DEM,
    features=Features(
        "Features",
        "Polygons, lines or points, or a CSV with columns x and y, or lon and lat. Islands in polygons are kept. If "
        "the layer has a vertical CRS, its Z is converted to the unit of the DEM's heights.",
    ),
    output=dem.BURNED_DEM,
)
def burn_features(
    input: RasterInput,
    features: FeatureInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    method: str = _method(FEATURE_METHODS),
    burn_value: FeatureValue | None = NumberPerFeature(
        _for_methods("Burn value", Setting.BURN_VALUE, FEATURE_METHODS),
        "In the DEM's units. NULL skips the feature.",
        of="features",
    ),
    statistic: str = _STATISTIC,
    percentile: float = _PERCENTILE,
    sample: str = _SAMPLE,
    offset: FeatureValue = NumberPerFeature(
        _for_methods("Offset below the level", Setting.OFFSET, FEATURE_METHODS),
        "Negative raises. NULL skips the feature.",
        0,
        of="features",
    ),
    apply: str = dem.APPLY,
    fill_voids: bool = _fill_voids(FEATURE_METHODS),
    width: FeatureValue = NumberPerFeature(
        "Width of lines and points in metres",
        "The full width, in metres whatever the CRS. The cells that a line passes through are always burned.",
        0,
        of="features",
        low=0,
    ),
    bank_width: FeatureValue = NumberPerFeature(
        "Width of the banks in metres",
        "A band outside each shape, in which its level blends evenly into the terrain. With a side slope, it is the "
        "furthest that the slope reaches. A bank never changes a cell inside any feature.",
        0,
        of="features",
        low=0,
    ),
    side_slope: FeatureValue | None = NumberPerFeature(
        "Side slope of the banks, horizontal per vertical",
        "With 2, a bank rises or falls by 1 m in 2 m until it meets the terrain, as in a trapezoid channel, a levee or "
        "a platform. It needs a width of the banks.",
        of="features",
        low=0,
    ),
    taper: FeatureValue = NumberPerFeature(
        _for_methods("Taper of lake beds in metres", Setting.TAPER, FEATURE_METHODS),
        "For lake beds. The depth, which is the offset or the burn value of <b>relative</b>, grows from 0 at a "
        "polygon's edge to all of it at this distance.",
        0,
        of="features",
        low=0,
    ),
    end_radius: FeatureValue = NumberPerFeature(
        _for_methods("Search radius in metres", Setting.END_RADIUS, FEATURE_METHODS),
        "Each end of a line takes the lowest cell within this distance, so that it finds the stream's bed.",
        0,
        of="features",
        low=0,
    ),
    region_fields: str | Iterable[str] | None = Fields(
        "Fields that join features into one region",
        "Features that share these values are one region with one level, like a lake that is stored in pieces. Without "
        "fields, or with NULL in one, a feature is a region of its own.",
        of="features",
    ),
    cell_rule: str = Choice(
        "Cells that a polygon or a width takes",
        "<b>center</b>: those whose centre is inside. <b>touched</b>: all that it overlaps.",
        "center",
        choices={"center": "Center: those whose centre is inside", "touched": "Touched: all that it overlaps"},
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
        "any", "The features, with their level, deepest cut and fill, and volumes."
    ),
    change: OutputPath | None = dem.CHANGE,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Rewrite the DEM `input` under each polygon, line or point of `features`, and save it as `output`.

    This is `terraburn:burnfeatures`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(burn_features, locals()), progress, plan_feature_burn, run)
