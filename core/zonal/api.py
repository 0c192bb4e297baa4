"""The public function `zonal_statistics`, and its parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from ..engine import job
from ..features.opening import FeatureInput
from ..feedback import Feedback, Progress
from ..parameters import (
    Choice,
    Choices,
    Features,
    Field,
    Fields,
    Formulas,
    NumberPerFeature,
    Options,
    OutputPath,
    Raster,
    Rasters,
    Switch,
    TableOutput,
    Text,
    TextOrDict,
    with_parameters,
)
from ..rasters.opening import RasterInput
from ..statistics import STATISTICS
from ..tables.table import Table
from .plan import plan_zonal_statistics
from .run import run


@with_parameters()
def zonal_statistics(
    values: RasterInput | Iterable[RasterInput] | None = Rasters(
        "Value rasters", "Their bands are summarised. Without any, the table has only cells and area."
    ),
    groupers: RasterInput | Iterable[RasterInput] | None = Rasters(
        "Rasters to group by",
        "Rasters of labels, such as land cover or year. Their first band is used, unless Bands names another.",
        after="keep_geometry",
    ),
    *,
    zones: FeatureInput | None = Features(
        "Zones",
        "Polygons, lines or points in any CRS. Overlapping zones each get the cell, and a zone without cells keeps a "
        "row.",
        must_be_valid=False,  # Every polygon has a well-defined inside, valid or not.
    ),
    zone_fields: str | Iterable[str] | None = Fields(
        "Zone fields",
        "Features that share these values form one zone. Without fields, each feature is a zone.",
        of="zones",
    ),
    subtotals: bool = Switch(
        "Add subtotals and a total",
        "Adds rows for each leading part of the zone fields, such as the state of state and county, and for all zones. "
        "The column level tells how many fields count. All statistics are exact at each level.",
    ),
    keep_geometry: bool = Switch(
        "Keep the geometry of the zones, to make a map",
        "The result is then a map in colour. With rasters to group by, it shows the label that covers most of each "
        "zone.",
    ),
    bins: str | Mapping[str, Any] | None = TextOrDict(
        "Bins of rasters to group by, like cover=0,30,100 or cover>=10,30",
        "Groups a continuous raster. A bin includes its lower edge, which is its label; the last includes both. The "
        "outer edges may be -inf and inf. After >=, each number is a class of all cells from that value up.",
    ),
    group_values: str | Mapping[str, Any] | None = TextOrDict(
        "Keep only these labels, like year=1-22;driver=1,2",
        "Name each raster to group by, or give its place, like #1. Cells with other labels are left out.",
    ),
    shares: bool = Switch(
        "Add each row's share of its zone",
        "The column share is the row's part of the area of its zone, or of the rasters without zones. Labels and "
        "values that you leave out still count in that area, and missing cells of a raster to group by do not.",
    ),
    statistics: str | Iterable[str] | None = Choices(
        "Statistics",
        " ".join(statistic.help for statistic in STATISTICS.values() if statistic.help),
        ("sum", "mean"),
        choices={name: name for name in STATISTICS},
    ),
    area_unit: str = Choice(
        "Unit of the column of areas",
        "The column is called area_m2, area_ha or area_km2.",
        "m2",
        choices={"m2": "Square metres", "ha": "Hectares", "km2": "Square kilometres"},
    ),
    value_formulas: str | Mapping[str, str] | None = Formulas(
        'Value formulas and series, like ndvi=(nir-red)/(nir+red) or rain="chirps/*.tif"',
        "Further value rasters, computed as they are read, one to a line. A raster is named as its layer, and a band "
        "like s2.B08 or s2@2. There are + - * / ^, comparisons, and, or, not, in (1, 2), if(a, b, c), null, and "
        "functions such as min, abs and sqrt. A path in quotes is a raster. With * it is a mosaic of tiles, or a "
        "series of files with dates.",
        is_advanced=True,
    ),
    grouper_formulas: str | Mapping[str, str] | None = Formulas(
        "Formulas to group by, like forest=cover>=30",
        "Further rasters to group by, written as the value formulas are. A condition gives the labels 1 and 0.",
        is_advanced=True,
    ),
    formula_inputs: RasterInput | Iterable[RasterInput] | None = Rasters(
        "Rasters that only formulas use",
        "They get no columns. A formula calls them by their names, or by their places as A, B, C and so on.",
        is_advanced=True,
    ),
    dates: str | date | Iterable[str | date] | None = Text(
        "Dates, like 2010-01..2015-12",
        "Of value rasters with dates, only these are read. Both ends count, and either may be left open. Commas "
        "separate several ranges.",
        is_advanced=True,
    ),
    period: str | None = Choice(
        "Join dates by",
        "Each cell's values in a period are first reduced to one. The column time is then the period's start, and "
        "dates counts what it holds.",
        "none",
        is_advanced=True,
        choices={
            "none": "None: keep each date",
            "day": "Day",
            "month": "Month",
            "year": "Year",
            "all": "All: one period",
        },
    ),
    period_statistic: str = Choice(
        "Reduce a period to its",
        "<b>sum</b> suits rainfall, and <b>mean</b> suits temperature. A date on which a cell is missing is left out.",
        "mean",
        is_advanced=True,
        choices={"mean": "Mean", "sum": "Sum", "min": "Minimum", "max": "Maximum"},
    ),
    bands: str | Mapping[str, Any] | None = TextOrDict(
        "Bands, like rain=1-31;s2=B04,B08",
        "By number or by description. If not set, all bands of a value raster, and the first of a raster to group by "
        "or of the weights.",
        is_advanced=True,
    ),
    band_layout: str = Choice(
        "Lay out the bands as",
        "<b>columns</b>: each band has its own. <b>rows</b>: each band has a row in every group, with its date and "
        "time if the raster has them. <b>auto</b>: rows for a series of files or for periods, unless a value raster "
        "has no dates.",
        "auto",
        is_advanced=True,
        choices={
            "columns": "Columns: one for each band",
            "rows": "Rows: one for each band",
            "auto": "Automatic: rows for a series or periods",
        },
    ),
    group_layer: FeatureInput | None = Features(
        "Polygons to group by",
        "A second layer, such as protected areas within districts. A cell belongs to the polygon that holds its "
        "centre. Without a field, the layer's column is 1 inside and 0 outside.",
        is_advanced=True,
        geometry="polygon",
        must_be_valid=False,
    ),
    group_field: str | None = Field(
        "Field of the polygons to group by",
        "Its values are the labels, and cells outside all polygons have NULL. Where polygons overlap, the lowest wins.",
        is_advanced=True,
        of="group_layer",
    ),
    keep_missing: bool = Switch(
        "Keep cells without a label",
        "Cells where a raster to group by is missing get a NULL label, instead of being left out.",
        is_advanced=True,
    ),
    pivot: str | None = Text(
        "Raster whose labels become columns",
        "The name of a raster to group by, or its place, like #1. A zone then has one row for all its labels.",
        is_advanced=True,
    ),
    percentiles: str | float | Iterable[float] | None = Text(
        "Percentiles, like 5,95",
        "Each gives a column. They are exact.",
        is_advanced=True,
    ),
    cell_rule: str = Choice(
        "Cells that a zone takes",
        "<b>center</b>: those whose centre is inside. <b>touched</b>: all that it overlaps. <b>fraction</b>: the same, "
        "with cells, area, count, sum, mean and std weighted by the exact share covered. <b>auto</b>: center, unless a "
        "polygon zone is smaller than 4 cells or too thin to hold a centre. Then it is fraction, also for medians, "
        "majorities and percentiles. The log says which.",
        "auto",
        is_advanced=True,
        choices={
            "center": "Center: those whose centre is inside",
            "touched": "Touched: all that it overlaps",
            "fraction": "Fraction: each by the share that is covered",
            "auto": "Automatic: fraction if a zone is small, else center",
        },
    ),
    width: float | str | Sequence[object] = NumberPerFeature(
        "Width of lines and points in metres",
        "The full width, so 1000 takes what lies within 500 m. Without one, they take the cells that they pass "
        "through. Polygons are not widened.",
        0,
        of="zones",
        low=0,
        is_advanced=True,
    ),
    weights: RasterInput | None = Raster(
        "Weights",
        "Each cell counts by its weight in count, sum, mean, std and the weighted statistics. People per cell give the "
        "mean that a person is exposed to. A cell without a weight has no values.",
        is_advanced=True,
    ),
    area_weight: str = Choice(
        "Weigh each cell by its area in",
        "<b>auto</b>: where cells differ in area, as on latitude and longitude, a larger one counts for more in mean, "
        "std and the weighted statistics, unless Weights are given. With a unit, that holds for sum and count too, so "
        "the sum of a density is a total: choose <b>ha</b> for tonnes per hectare.",
        "auto",
        is_advanced=True,
        choices={
            "none": "None: do not weigh by area",
            "m2": "Square metres",
            "ha": "Hectares",
            "km2": "Square kilometres",
            "auto": "Automatic: in means, but not in sums",
        },
    ),
    align: bool = replace(job.ALIGN, is_advanced=True),
    resampling: str = Choice(
        "Resample value rasters by",
        "For value rasters on another grid. <b>auto</b> keeps their own values for the mean, the extremes and the "
        "medians, and their totals for sum and count. The others give each cell one value for all statistics: "
        "<b>nearest</b> suits classes, <b>bilinear</b> and <b>average</b> suit heights or densities, and <b>sum</b> "
        "suits people per cell. Rasters to group by always take the nearest cell.",
        "auto",
        is_advanced=True,
        choices={
            "nearest": "Nearest cell",
            "bilinear": "Bilinear",
            "average": "Average",
            "sum": "Sum, which keeps totals",
            "auto": "Automatic: keep both values and totals",
        },
    ),
    reference: RasterInput | None = Raster(
        "Grid to work on",
        "If not set, that of the raster with the finest cells, extended over the others.",
        is_advanced=True,
    ),
    nodata: str | Mapping[str, float] | None = TextOrDict(
        "Further nodata values, like rain=-99;cover=255",
        "For each raster that you name, a value that is missing although its file does not say so.",
        after="group_values",
    ),
    keep_fill_values: bool = job.KEEP_FILL_VALUES,
    measure: str = job.MEASURE,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    output: OutputPath | None = TableOutput(
        "Zonal statistics",
        "A large table is written much faster to a GeoPackage, CSV or Parquet file than to a temporary layer. A "
        "GeoPackage keeps its other layers.",
    ),
    progress: Progress | Feedback | None = None,
) -> Table:
    """Summarise the rasters `values` for each combination of zone and labels that occurs.

    This is `terraburn:zonalstatistics`. It returns the table, and with `output` also saves it. Bad input raises
    `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(zonal_statistics, locals()), progress, plan_zonal_statistics, run)
