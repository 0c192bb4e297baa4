"""The parameters of `core` as those of QGIS, and reading their values."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameters,
    QgsProcessingParameterString,
    QgsProperty,
    QgsPropertyDefinition,
    QgsVariantUtils,
)
from qgis.core import QgsProcessingParameterDefinition as Definition
from qgis.PyQt.QtCore import QCoreApplication

from ..core.engine.runner import MAX_THREADS
from ..core.engine.tiling import MAX_TILE_SIZE
from ..core.parameters import MEASURES

## Defining parameters, each with its help, and reading their values.


Parameters = dict[str, Any]  # As QGIS gives them, by their names in upper case.
Keywords = dict[str, object]  # As a function of `core` takes them.
# How a choice asks for its widget. The desktop fills it while it offers a list that shows choices in words.
CHOICE_WIDGET: dict[str, str] = {}


def tr(text: str) -> str:
    return str(QCoreApplication.translate("Terraburn", text))


def described(definition: Definition, help_text: str) -> Definition:
    definition.setHelp(help_text)
    return definition


def advanced(definition: Definition) -> Definition:
    definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return definition


def enum(name: str, label: str, options: Collection[str], help_text: str, several: Sequence[str] = ()) -> Definition:
    """The default is 'auto' if that is an option, or else the first one, or `several` of them."""
    first, *_ = options
    definition = QgsProcessingParameterEnum(
        name,
        label,
        list(options),
        allowMultiple=bool(several),
        defaultValue=list(several) or ("auto" if "auto" in options else first),
        optional=bool(several),
        usesStaticStrings=True,
    )
    if CHOICE_WIDGET and not several:
        definition.setMetadata({"widget_wrapper": CHOICE_WIDGET})
    return described(definition, help_text)


def text(name: str, label: str, help_text: str) -> Definition:
    return described(QgsProcessingParameterString(name, label, optional=True), help_text)


def switch(name: str, label: str, help_text: str) -> Definition:
    return described(QgsProcessingParameterBoolean(name, label, defaultValue=False), help_text)


def band(name: str, label: str, layer: str, help_text: str) -> Definition:
    return described(QgsProcessingParameterBand(name, label, 1, layer), help_text)


def number(name: str, label: str, help_text: str, default: float | None = None, **limits: float) -> Definition:
    """Optional if it has no default. The limits are `minValue` and `maxValue`."""
    kind = Qgis.ProcessingNumberParameterType.Double
    definition = QgsProcessingParameterNumber(name, label, kind, default, optional=default is None, **limits)
    return described(definition, help_text)


def align() -> Definition:
    return switch(
        "ALIGN",
        tr("Resample rasters that are on another grid"),
        tr(
            "Rasters whose cells line up are always accepted, whatever their extents. With this, any other grid or "
            "CRS is resampled as it is read; without it, that is an error. A mask or a raster to group by takes the "
            "nearest cell. Zonal statistics work on the finest grid, and keep the totals of their value rasters."
        ),
    )


def keep_fill_values() -> Definition:
    return switch(
        "KEEP_FILL_VALUES",
        tr("Take values like -9999 as numbers"),
        tr(
            "By default, -9999, -32767, -32768, -99999, -999999 and all beyond ±1e20 count as missing among heights, "
            "values, weights and groupers with bins, even if the file does not declare them as its nodata."
        ),
    )


def measure() -> Definition:
    return enum(
        "MEASURE",
        tr("Measure areas and widths on"),
        MEASURES,
        tr(
            "<b>ground</b>: the ellipsoid. <b>map</b>: the plane of the raster's CRS. <b>auto</b>: the plane, unless "
            "it is off by more than 1% somewhere on the raster, as Web Mercator is. Latitude and longitude are always "
            "measured on the ground."
        ),
    )


def engine() -> list[Definition]:
    def count(name: str, label: str, help_text: str, limit: int) -> Definition:
        kind = Qgis.ProcessingNumberParameterType.Integer
        definition = QgsProcessingParameterNumber(name, label, kind, optional=True, minValue=1, maxValue=limit)
        return described(definition, help_text)

    definitions = [
        count(
            "TILE_SIZE",
            tr("Tile size in cells"),
            tr(
                "Cells per side. If not set, tiles fit the inputs' blocks. It changes speed and memory, not the result."
            ),
            MAX_TILE_SIZE,
        ),
        count("THREADS", tr("Threads"), tr("If not set, the Processing setting. It changes no result."), MAX_THREADS),
        text(
            "SCHEDULER",
            tr("Dask scheduler"),
            tr(
                "The address (tcp://host:8786) or scheduler file of a Dask cluster. If empty, this computer does the "
                "work."
            ),
        ),
        described(
            QgsProcessingParameterFile(
                "CHECKPOINT", tr("Checkpoint folder"), Qgis.ProcessingFileParameterBehavior.Folder, optional=True
            ),
            tr(
                "A folder that keeps the finished work of a long run. If the run is cancelled or crashes, start it "
                "again with the same parameters, and it goes on from there. Success removes what it put there."
            ),
        ),
    ]
    return [advanced(definition) for definition in definitions]


def given_value(definition: Definition, parameters: Parameters, context: QgsProcessingContext) -> Any:
    """The value as it was given, for `core` to check: QGIS's own readers take the default for what they cannot read."""
    value = parameters.get(definition.name())
    if isinstance(value, QgsProperty):
        value, _ = value.value(context.expressionContext())
    return definition.defaultValue() if is_null(value) or value == "" else value


def is_null(value: object) -> bool:
    return value is None or (type(value).__name__ == "QVariant" and QgsVariantUtils.isNull(value))


## How the dialogs show each choice. Scripts and saved models hold the strings on the left.
##
## Messages and the manual name a choice by its string, so the words begin with it, or spell it out.


WORDS = {
    "METHOD": {
        "statistic": "Statistic: flatten each region to a level of the DEM",
        "constant": "Constant: write the burn value",
        "relative": "Relative: lower the DEM by the burn value",
        "z": "Z: write the heights of the geometry",
        "ends": "Ends: run each line straight between its ends",
        "cut": "Cut: only lower what is in the way",
        "fit": "Fit: cut and fill as little as possible",
    },
    "STATISTIC": {
        "min": "Minimum",
        "max": "Maximum",
        "mean": "Mean",
        "median": "Median",
        "percentile": "Percentile",
    },
    "SAMPLE": {
        "interior": "Interior: the cells of the region",
        "shoreline": "Shoreline: the cells around the region",
    },
    "CONNECTIVITY": {
        "8": "8: cells that share a side or a corner",
        "4": "4: cells that share a side",
    },
    "APPLY": {
        "always": "Always, up or down",
        "lower": "Lower them only",
        "raise": "Raise them only",
    },
    "DATA_TYPE": {
        "same": "Same as the DEM",
        "float32": "Float32",
        "float64": "Float64",
        "auto": "Automatic: the DEM's, unless it would round a depth",
    },
    "MEASURE": {
        "auto": "Automatic: the map, unless it distorts",
        "ground": "Ground: the ellipsoid",
        "map": "Map: the plane of the CRS",
    },
    "Z_UNIT": {
        "auto": "Automatic: as the DEM declares",
        "m": "Metres",
        "ft": "Feet",
        "us-ft": "US survey feet",
        "cm": "Centimetres",
    },
    "CELL_RULE": {
        "center": "Center: those whose centre is inside",
        "touched": "Touched: all that it overlaps",
        "fraction": "Fraction: each by the share that is covered",
        "auto": "Automatic: fraction if a zone is small, else center",
    },
    "AREA_WEIGHT": {
        "none": "None: do not weigh by area",
        "m2": "Square metres",
        "ha": "Hectares",
        "km2": "Square kilometres",
        "auto": "Automatic: in means, but not in sums",
    },
    "RESAMPLING": {
        "nearest": "Nearest cell",
        "bilinear": "Bilinear",
        "average": "Average",
        "sum": "Sum, which keeps totals",
        "auto": "Automatic: keep both values and totals",
    },
    "BAND_LAYOUT": {
        "columns": "Columns: one for each band",
        "rows": "Rows: one for each band",
    },
    "DIRECTION": {
        "auto": "Automatic: turn the lines that were drawn upstream",
        "drawn": "Drawn: from each line's first vertex to its last",
    },
}


## Numbers that may differ from feature to feature. To `core`, an expression is one more field of the layer.


def per_feature(layer: str, name: str, label: str, help_text: str, **keywords: float) -> Definition:
    """A number that can be data-defined by the features of the parameter `layer`."""
    definition = number(name, label, tr("A number, a field or an expression.") + " " + help_text, **keywords)
    definition.setIsDynamic(True)
    definition.setDynamicLayerParameterName(layer)
    template = QgsPropertyDefinition.StandardPropertyTemplate.Double
    definition.setDynamicPropertyDefinition(QgsPropertyDefinition(name, label, template))
    return definition


def data_defined(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, layer: str
) -> tuple[Keywords, dict[str, str]]:
    """For the numbers that `layer` defines in this run: keywords that name a field, and each field's expression."""
    keywords: Keywords = {}
    expressions = {}
    names = [one.name() for one in algorithm.parameterDefinitions() if one.dynamicLayerParameterName() == layer]
    for name in names:
        if QgsProcessingParameters.isDynamic(parameters, name) and parameters[name].isActive():
            expression = parameters[name].asExpression()
            title = f"{name} = {expression}"  # Messages show it.
            keywords[name.lower()] = title
            expressions[title] = expression
    return keywords, expressions
