"""The parameters of terraburn:zonalstatistics, in the order of its dialog."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterRasterLayer,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from ..core import choices
from ..core.statistics import STATISTICS
from . import parameters as define
from .data_defined import per_feature
from .parameters import advanced, described, tr
from .rasters import RasterList

_KINDS = Qgis.ProcessingSourceType


def zonal_definitions() -> list[Definition]:
    return [
        *_essentials(),
        *_labels(),
        *_cells_and_weights(),
        *_layout(),
        define.align(),
        *map(advanced, _rare_options()),
        *define.engine(),
        described(
            QgsProcessingParameterFeatureSink("OUTPUT", tr("Zonal statistics"), _KINDS.Vector),
            tr(
                "A large table is written much faster to a GeoPackage, CSV or Parquet file than to a temporary "
                "layer. A GeoPackage keeps its other layers."
            ),
        ),
    ]


def _essentials() -> list[Definition]:
    return [
        described(
            RasterList("VALUES", tr("Value rasters")),
            tr("Their bands are summarised. Without any, the table has only cells and area."),
        ),
        described(
            QgsProcessingParameterFeatureSource("ZONES", tr("Zones"), [_KINDS.VectorAnyGeometry], optional=True),
            tr(
                "Polygons, lines or points in any CRS. Overlapping zones each get the cell, and a zone without cells "
                "keeps a row."
            ),
        ),
        described(
            QgsProcessingParameterField(
                "ZONE_FIELDS", tr("Zone fields"), None, "ZONES", allowMultiple=True, optional=True
            ),
            tr("Features that share these values form one zone. Without fields, each feature is a zone."),
        ),
        define.switch(
            "KEEP_GEOMETRY",
            tr("Keep the geometry of the zones, to make a map"),
            tr("The result is then a map, which loads in colour if each zone has one row."),
        ),
        described(
            RasterList("GROUPERS", tr("Rasters to group by")),
            tr("Rasters of labels, such as land cover or year. Their first band is used, unless Bands names another."),
        ),
        define.enum(
            "STATISTICS",
            tr("Statistics"),
            STATISTICS,
            " ".join(tr(statistic.help) for statistic in STATISTICS.values() if statistic.help),
            several=("sum", "mean"),
        ),
        define.text("PERCENTILES", tr("Percentiles, like 5,95"), tr("Each gives a column. They are exact.")),
    ]


def _labels() -> list[Definition]:
    return [
        define.text(
            "BINS",
            tr("Bin edges of rasters to group by, like cover=0,30,100"),
            tr(
                "Groups a continuous raster. A bin includes its lower edge, which is its label; the last includes "
                "both. The outer edges may be -inf and inf."
            ),
        ),
        define.text(
            "GROUP_VALUES",
            tr("Keep only these labels, like year=1-22;driver=1,2"),
            tr("Name each raster to group by, or give its place, like #1. Cells with other labels are left out."),
        ),
    ]


def _cells_and_weights() -> list[Definition]:
    return [
        define.enum(
            "CELL_RULE",
            tr("Cells that a zone takes"),
            choices.ZONAL_CELL_RULES,
            tr(
                "<b>center</b>: those whose centre is inside. <b>touched</b>: all that it overlaps. "
                "<b>fraction</b>: the same, with cells, area, count, sum, mean and std weighted by the exact "
                "share covered. <b>auto</b>: center, unless a polygon zone is smaller than 4 cells or too thin to hold "
                "a centre. Then it is fraction, also for medians, majorities and percentiles. The log says which."
            ),
        ),
        per_feature(
            "ZONES",
            "WIDTH",
            tr("Width of lines and points in metres"),
            tr(
                "The full width, so 1000 takes what lies within 500 m. Without one, they take the cells that they "
                "pass through. Polygons are not widened."
            ),
            default=0,
            minValue=0,
        ),
        described(
            QgsProcessingParameterRasterLayer("WEIGHTS", tr("Weights"), optional=True),
            tr(
                "Each cell counts by its weight in count, sum, mean, std and the weighted statistics. People per cell "
                "give the mean that a person is exposed to. A cell without a weight has no values."
            ),
        ),
        define.enum(
            "AREA_WEIGHT",
            tr("Weigh each cell by its area in"),
            choices.AREA_WEIGHTS,
            tr(
                "<b>auto</b>: where cells differ in area, as on latitude and longitude, a larger one counts for more "
                "in mean, std and the weighted statistics, unless Weights are given. With a unit, that holds for sum "
                "and count too, so the sum of a density is a total: choose <b>ha</b> for tonnes per hectare."
            ),
        ),
    ]


def _layout() -> list[Definition]:
    return [
        define.text(
            "BANDS",
            tr("Bands, like rain=1-31;cover=3"),
            tr("If not set, all bands of a value raster, and the first of a raster to group by or of the weights."),
        ),
        define.enum(
            "BAND_LAYOUT",
            tr("Lay out the bands as"),
            choices.BAND_LAYOUTS,
            tr(
                "<b>columns</b>: each band has its own. <b>rows</b>: each band has a row in every group, with its date "
                "and time if the raster has them."
            ),
        ),
        define.switch(
            "SHARES",
            tr("Add each row's share of its zone"),
            tr(
                "The column share is the row's part of the area of its zone, or of the rasters without zones. Labels "
                "and values that you leave out still count in that area, and missing cells of a raster to group by "
                "do not."
            ),
        ),
        define.text(
            "PIVOT",
            tr("Raster whose labels become columns"),
            tr("The name of a raster to group by, or its place, like #1. A zone then has one row for all its labels."),
        ),
    ]


def _rare_options() -> list[Definition]:
    return [
        define.enum(
            "RESAMPLING",
            tr("Resample value rasters by"),
            choices.RESAMPLINGS,
            tr(
                "For value rasters on another grid. <b>auto</b> keeps their own values for the mean, the extremes and "
                "the medians, and their totals for sum and count. The others give each cell one value for all "
                "statistics: <b>nearest</b> suits classes, <b>bilinear</b> and <b>average</b> suit heights or "
                "densities, and <b>sum</b> suits people per cell. Rasters to group by always take the nearest cell."
            ),
        ),
        define.text(
            "NODATA",
            tr("Further nodata values, like rain=-99;cover=255"),
            tr("For each raster that you name, a value that is missing although its file does not say so."),
        ),
        define.keep_fill_values(),
        define.switch(
            "KEEP_MISSING",
            tr("Keep cells without a label"),
            tr("Cells where a raster to group by is missing get a NULL label, instead of being left out."),
        ),
        described(
            QgsProcessingParameterRasterLayer("REFERENCE", tr("Grid to work on"), optional=True),
            tr("If not set, that of the raster with the finest cells, extended over the others."),
        ),
        define.measure(),
    ]
