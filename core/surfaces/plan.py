"""What the burn of a surface will do, checked before any work."""

from __future__ import annotations

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from ..dem.plan import EditPlan, input_files_of, open_dem, open_heights, plan_edit
from ..engine.job import planning, refuse_unplaced
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource, find_field
from ..features.values import PerFeature
from ..feedback import Feedback
from ..parameters import Options
from ..parsing import is_empty
from .raster import RasterSurface

WIDEST_BLEND = 1024  # In cells, of a raster. A tile is read with so many around it.


@dataclass(frozen=True)
class SurfacePlan(EditPlan):
    """It has either a raster or a survey."""

    raster: RasterSurface | None
    survey: FeatureSource | None
    z_field: PerFeature | None
    area: FeatureSource | None
    centerline: FeatureSource | None
    has_depths: bool
    fills_are_missing: bool
    blend: float  # In metres.
    halo: int  # How many cells from a tile the edge of the surface matters to it.
    offset: float
    apply: str
    fill_voids: bool


def plan_surface_burn(options: Options, host: Feedback | None = None) -> SurfacePlan:
    feedback = planning(host)
    _refuse_impossible(options)
    layers = [
        None if is_empty(one) else open_features(one) for one in (options.survey, options.area, options.centerline)
    ]
    survey, area, centerline = layers
    z_field = None
    if survey and not is_empty(options.z_field):
        z_field = PerFeature(survey, "Z_FIELD", find_field(survey, "Z_FIELD", str(options.z_field)))
    has_depths = options.values == "depths"
    with ExitStack() as opened:
        dem = opened.enter_context(closing(open_dem(options, feedback)))
        rasters = []
        if not survey:
            given = open_heights(options.surface, 1, None, options.fills_are_missing, feedback)
            rasters.append(opened.enter_context(closing(given)))
        refuse_unplaced([dem, *rasters], layers)
        raster = RasterSurface(rasters[0], dem, options.z_unit, has_depths, feedback) if rasters else None
        input_files = input_files_of(dem, *(one.files for one in (*rasters, *layers) if one))
        edit_plan = plan_edit(options, dem, input_files, feedback, [], rasters)
    plan = SurfacePlan(
        **vars(edit_plan),
        raster=raster,
        survey=survey,
        z_field=z_field,
        area=area,
        centerline=centerline,
        has_depths=has_depths,
        fills_are_missing=options.fills_are_missing,
        blend=float(options.blend),
        halo=1 + _blend_cells(options.blend, edit_plan, bool(raster), feedback),
        offset=float(options.offset),
        apply=options.apply,
        fill_voids=options.fill_voids,
    )
    return replace(plan, warnings=tuple(feedback.warnings))


def _refuse_impossible(options: Options) -> None:
    if is_empty(options.surface) == is_empty(options.survey):
        raise TerraburnError("Give either SURFACE, which is a raster, or SURVEY, which is points or lines.")
    for name in ("Z_FIELD", "CENTERLINE"):
        if is_empty(options.survey) and not is_empty(getattr(options, name.lower())):
            raise TerraburnError(f"{name} is for a SURVEY, and does nothing with a raster. Leave it empty.")
    if options.values == "depths" and is_empty(options.area):
        raise TerraburnError(
            "VALUES 'depths' needs AREA, whose shore gives the level of the water. Give the lake as a polygon."
        )


def _blend_cells(blend: float, plan: EditPlan, is_raster: bool, feedback: Feedback) -> int:
    if not blend:
        return 0
    cells_per_metre = plan.measures.lengths(feedback).most_cells_per_metre()
    if is_raster and blend * cells_per_metre > WIDEST_BLEND:
        raise TerraburnError(
            f"BLEND is {blend:g} m, which spans {blend * cells_per_metre:,.0f} cells of this DEM, and the limit for a "
            f"raster is {WIDEST_BLEND:,}. Give at most {math.floor(WIDEST_BLEND / cells_per_metre * 100) / 100:.10g} m."
        )
    return math.ceil(min(blend * cells_per_metre, 2**30))
