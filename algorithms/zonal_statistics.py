"""terraburn:zonalstatistics"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterRasterLayer,
    QgsProcessingUtils,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from .. import core
from ..core.address import Address
from ..core.feedback import Feedback
from ..core.parameters import AREA_WEIGHTS, BAND_LAYOUTS, RESAMPLINGS, ZONAL_CELL_RULES, Options, by_name, is_empty
from ..core.statistics import STATISTICS
from ..core.tables.columns import distinct_names
from ..core.tables.table import contents_of
from ..core.zonal.grid import finest
from ..core.zonal.inputs import WEIGHTS_MARK, marks_of
from ..core.zonal.plan import ZonalPlan, plan_zonal_statistics
from . import parameters as define
from .features import QgisFeatures
from .job import Job
from .outputs import TableSink, style_on_load
from .parameters import Keywords, Parameters, advanced, data_defined, described, given_value, is_null, per_feature, tr
from .rasters import ListedRaster, RasterList
from .styles import graduated, with_aliases

## The parameters of terraburn:zonalstatistics, in the order of its dialog.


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
            ZONAL_CELL_RULES,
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
            AREA_WEIGHTS,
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
            BAND_LAYOUTS,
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
            RESAMPLINGS,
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


## The parameters that call rasters by name, rewritten for a copied command, which has files and not layers.


Layers = Sequence[ListedRaster]


def naming_rasters(parameters: Parameters) -> dict[str, str]:
    """Those of the parameters that are typed and may name a raster."""
    given = {name: parameters.get(name) for name in ("GROUP_VALUES", "BINS", "NODATA", "BANDS", "PIVOT")}
    return {name: text for name, text in given.items() if isinstance(text, str) and not is_empty(text)}


def without_layer_names(typed: dict[str, str], values: Layers, groupers: Layers, weights: Layers) -> dict[str, str]:
    """Groupers and weights are called by their marks, and value rasters by their files."""
    if all(layer.name == _stem(layer) for layer in (*values, *groupers, *weights)):
        return typed
    marks = _by_title(groupers, marks_of(groupers))
    all_marks = [*marks.items(), *_by_title(weights, [WEIGHTS_MARK]).items()]
    rewritten = {}
    for name, text in typed.items():
        if name == "PIVOT":
            rewritten[name] = marks.get(text.strip().lower(), text)
        elif name == "BANDS":
            rewritten[name] = _bands(text, values, all_marks)
        elif name == "NODATA":
            rewritten[name] = _nodata(text, values, all_marks)
        else:
            entries = by_name(name, text)
            rewritten[name] = ";".join(f"{marks.get(key.lower(), key)}={entry}" for key, entry in entries.items())
    return rewritten


def _bands(text: str, values: Layers, marks: list[tuple[str, str]]) -> str:
    """Every grouper gets an entry, so that none takes that of a value raster from the same file."""
    entries = {key.lower(): str(entry).strip() for key, entry in by_name("BANDS", text).items()}
    stems = _by_title(values, distinct_names(map(_stem, values)))
    titles = {title for title, _ in marks} - set(stems)
    rewritten = {stems.get(key, key): entry for key, entry in entries.items() if key not in titles}
    for title, mark in marks:
        entry = entries.get(title, "1")
        is_only_for_values = title in stems and not entry.isdigit()
        rewritten.setdefault(mark, "1" if is_only_for_values else entry)
    return ";".join(f"{key}={entry}" for key, entry in rewritten.items())


def _nodata(text: str, values: Layers, marks: list[tuple[str, str]]) -> str:
    """As for the bands, every grouper gets an entry. NaN adds no missing value."""
    entries = {key.lower(): str(entry).strip() for key, entry in by_name("NODATA", text).items()}
    new_names = [*_by_title(values, distinct_names(map(_stem, values))).items(), *marks]
    titles = {title for title, _ in new_names}
    rewritten = {mark: "nan" for _, mark in marks}
    rewritten |= {name: entries[title] for title, name in new_names if title in entries}
    rewritten |= {key: entry for key, entry in entries.items() if key not in titles}
    return ";".join(f"{key}={entry}" for key, entry in rewritten.items())


def _by_title(layers: Layers, names: Sequence[str]) -> dict[str, str]:
    titles = distinct_names(layer.name for layer in layers)
    return {title.lower(): name for title, name in zip(titles, names)}


def _stem(layer: ListedRaster) -> str:
    return Address.parse(layer.source).stem


class ZonalStatistics(Job):
    function = core.zonal_statistics

    def plan(self, keywords: Keywords) -> ZonalPlan:
        return plan_zonal_statistics(Options(keywords))

    def name(self) -> str:
        return "zonalstatistics"

    def displayName(self) -> str:
        return tr("Zonal statistics by rasters and polygons")

    def tags(self) -> list[str]:
        return tr(
            "crosstab,cross tabulate,tabulate area,combine,group by,histogram,median,majority,land cover,sum"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Summarises rasters for each combination of polygon zones and raster classes.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Makes a table with a row for each combination of zone and raster labels that occurs: its cells, its "
            "true area, and exact statistics of the value rasters. The rasters may be far larger than memory.</p>"
            "<p><b>Mean elevation by catchment:</b> pick the DEM as a value raster and the catchments as zones.</p>"
            "<p><b>Land-cover area by county:</b> group by the land cover, pick the counties as zones, and leave the "
            "value rasters empty.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(configuration)
        self.addOutput(QgsProcessingOutputNumber("GROUP_COUNT", tr("Rows")))

    def definitions(self) -> list[Definition]:
        return zonal_definitions()

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        values = self._rasters(parameters, "VALUES", context)
        groupers = self._rasters(parameters, "GROUPERS", context)
        weights = self._rasters(parameters, "WEIGHTS", context)
        reference = self._rasters(parameters, "REFERENCE", context)
        self._zones = None
        fields, expressions = data_defined(self, parameters, "ZONES")
        crs = reference[0].crs if reference else _crs_of_finest([groupers, values, weights])
        if self._is_given(parameters, "ZONES"):
            # Every polygon has a well-defined inside, valid or not.
            self._zones = QgisFeatures(self, parameters, "ZONES", context, crs, expressions, checks_validity=False)
        self._raster_name = next((raster.shown_name for raster in values + groupers + reference), "")
        return fields | {
            "values": [raster.input_for(crs, context) for raster in values],
            "groupers": [raster.input_for(crs, context) for raster in groupers],
            "weights": weights[0].input_for(crs, context) if weights else None,
            "reference": reference[0].input_for(crs, context) if reference else None,
            "zones": self._zones,
            "zone_fields": self.parameterAsStrings(parameters, "ZONE_FIELDS", context),
        }

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        self._sink = TableSink(self, parameters, "OUTPUT", context, self._zones)
        return {"output": self._sink.path}

    def results(self, result: core.Table, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        output = self._sink.deliver(result, context, feedback)
        contents = contents_of(result)
        styler = graduated(contents.columns, contents.headline) if contents.geometries and contents.headline else None
        if contents.aliases:
            styler = with_aliases(list(contents.columns), contents.aliases, styler)
        style_on_load(context, output, styler)
        return {"OUTPUT": output, "GROUP_COUNT": len(result)}

    def layer_names(self, result: core.Table) -> dict[str, str]:
        """A map is named after the column that it shows, since its legend has no title."""
        contents = contents_of(result)
        subject = self._zones.name if self._zones else self._raster_name
        return {"OUTPUT": f"{subject}_{(contents.geometries and contents.headline) or 'statistics'}"}

    def asQgisProcessCommand(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[str, bool]:
        command, is_possible = super().asQgisProcessCommand(self._portable(parameters, context), context)
        return command, is_possible

    def asPythonCommand(self, parameters: Parameters, context: QgsProcessingContext) -> str:
        return str(super().asPythonCommand(self._portable(parameters, context), context))

    def asMap(self, parameters: Parameters, context: QgsProcessingContext) -> dict[str, Any]:
        return dict(super().asMap(self._portable(parameters, context), context))

    def _portable(self, parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """A copied command has the rasters' files and not their layers' names, so it must call them otherwise."""
        typed = naming_rasters(parameters)
        if not typed:
            return parameters
        try:
            rasters = [self._rasters(parameters, name, context) for name in ("VALUES", "GROUPERS", "WEIGHTS")]
            return {**parameters, **without_layer_names(typed, *rasters)}
        except (core.TerraburnError, QgsProcessingException):
            return parameters  # The run will say what is wrong with them.

    @staticmethod
    def _is_given(parameters: Parameters, name: str) -> bool:
        given = parameters.get(name)
        is_blank = isinstance(given, (str, list)) and is_empty(given)
        return not is_null(given) and not is_blank

    def _rasters(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> list[ListedRaster]:
        """One by one, since QGIS drops from a list what it cannot load."""
        if not self._is_given(parameters, name):
            return []
        given = given_value(self.parameterDefinition(name), parameters, context)
        return [self._raster(item, name, context) for item in (given if isinstance(given, (list, tuple)) else [given])]

    def _raster(self, item: object, name: str, context: QgsProcessingContext) -> ListedRaster:
        """A file that is not loaded yet is loaded in a context of its own, and is closed with that."""
        owner = context
        if isinstance(item, str) and QgsProcessingUtils.mapLayerFromString(item, context, False) is None:
            owner = QgsProcessingContext()
            owner.copyThreadSafeSettings(context)
        # QGIS loads a layer only for a parameter of that type, and REFERENCE is one.
        layer = self.parameterAsRasterLayer({"REFERENCE": item}, "REFERENCE", owner)
        if layer is None:
            raise QgsProcessingException(self.invalidRasterError({name: item}, name))
        return ListedRaster(layer, context)


def _crs_of_finest(roles: list[list[ListedRaster]]) -> QgsCoordinateReferenceSystem:
    """That of the grid which `core` will choose, since the project's datum transformations must lead to it."""
    systems = [raster.crs for role in roles for raster in role]
    if all(system == systems[0] for system in systems):
        return systems[0] if systems else QgsCoordinateReferenceSystem()
    return systems[finest([[raster.grid() for raster in role] for role in roles])]
