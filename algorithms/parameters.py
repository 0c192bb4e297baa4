"""The parameters that `core` declares as those of Processing, and reading their values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
    QgsProperty,
    QgsPropertyDefinition,
    QgsVariantUtils,
)
from qgis.core import QgsProcessingParameterDefinition as Definition
from qgis.PyQt.QtCore import QCoreApplication

from ..core import parameters as declare
from ..core.parsing import is_empty

Parameters = dict[str, Any]  # As QGIS gives them, by their names in upper case.
Keywords = dict[str, object]  # As a function of `core` takes them.
# How a choice asks for its widget. The desktop fills it while it offers a list that shows choices in words.
CHOICE_WIDGET: dict[str, str] = {}
_GEOMETRIES = {
    "": Qgis.ProcessingSourceType.Vector,
    "any": Qgis.ProcessingSourceType.VectorAnyGeometry,
    "point": Qgis.ProcessingSourceType.VectorPoint,
    "line": Qgis.ProcessingSourceType.VectorLine,
    "polygon": Qgis.ProcessingSourceType.VectorPolygon,
}


def tr(text: str) -> str:
    return str(QCoreApplication.translate("Terraburn", text))


def definitions_of(declared: Mapping[str, declare.Parameter]) -> list[Definition]:
    """In the order of the dialog, which has the outputs last."""
    keywords = sorted(declared, key=lambda keyword: isinstance(declared[keyword], declare.Output))
    for keyword, parameter in declared.items():
        if parameter.after:
            keywords.remove(keyword)
            keywords.insert(keywords.index(parameter.after) + 1, keyword)
    return [_described(keyword.upper(), declared[keyword]) for keyword in keywords]


def given_value(definition: Definition, parameters: Parameters, context: QgsProcessingContext) -> Any:
    """The value as it was given, for `core` to check: QGIS's own readers take the default for what they cannot read."""
    value = parameters.get(definition.name())
    if isinstance(value, QgsProperty):
        value, _ = value.value(context.expressionContext())
    return definition.defaultValue() if is_null(value) or value == "" else value


def is_given(value: object) -> bool:
    is_blank = isinstance(value, (str, list)) and is_empty(value)
    return not is_null(value) and not is_blank


def is_null(value: object) -> bool:
    return value is None or (type(value).__name__ == "QVariant" and QgsVariantUtils.isNull(value))


def data_defined(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, layer: str
) -> tuple[Keywords, dict[str, str]]:
    """For the numbers that `layer` defines in this run: keywords that name a field, and each field's expression.

    To `core`, an expression is one more field of the layer.
    """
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


class _Raster(QgsProcessingParameterRasterLayer):
    """QGIS would check an address by loading it. The algorithm checks its raster itself."""

    def checkValueIsAcceptable(self, value: object, context: QgsProcessingContext | None = None) -> bool:
        return bool(super().checkValueIsAcceptable(value, None))


class _RasterList(QgsProcessingParameterMultipleLayers):
    """QGIS would check its files by loading them all, and keep them open. The algorithm checks them one by one."""

    def __init__(self, name: str, label: str) -> None:
        super().__init__(name, label, Qgis.ProcessingSourceType.Raster, optional=True)

    def checkValueIsAcceptable(self, value: object, context: QgsProcessingContext | None = None) -> bool:
        return bool(super().checkValueIsAcceptable(value, None))


def _described(name: str, parameter: declare.Parameter) -> Definition:
    make = _output if isinstance(parameter, declare.Output) else _input
    definition = make(name, tr(parameter.label), parameter)
    definition.setHelp(tr(parameter.help))
    if isinstance(parameter, declare.NumberPerFeature):
        definition.setHelp(f"{tr('A number, a field or an expression.')} {definition.help()}")
    if parameter.is_advanced:
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return definition


def _input(name: str, label: str, parameter: declare.Parameter) -> Definition:
    is_optional = not parameter.is_required
    if isinstance(parameter, declare.Choice):
        return _choice(name, label, parameter)
    if isinstance(parameter, declare.Number):
        return _number(name, label, parameter)
    if isinstance(parameter, declare.NumberPerFeature):
        return _number_per_feature(name, label, parameter)
    if isinstance(parameter, declare.Switch):
        return QgsProcessingParameterBoolean(name, label, parameter.default)
    if isinstance(parameter, declare.Raster):
        return _Raster(name, label, optional=is_optional)
    if isinstance(parameter, declare.Rasters):
        return _RasterList(name, label)
    if isinstance(parameter, declare.Band):
        return QgsProcessingParameterBand(name, label, parameter.default, parameter.of.upper())
    if isinstance(parameter, declare.Features):
        return QgsProcessingParameterFeatureSource(name, label, [_GEOMETRIES[parameter.geometry]], optional=is_optional)
    if isinstance(parameter, declare.Fields):
        is_list = not isinstance(parameter, declare.Field)
        return QgsProcessingParameterField(
            name, label, None, parameter.of.upper(), allowMultiple=is_list, optional=True
        )
    if isinstance(parameter, declare.Folder):
        return QgsProcessingParameterFile(name, label, Qgis.ProcessingFileParameterBehavior.Folder, optional=True)
    definition = QgsProcessingParameterString(
        name, label, parameter.default, isinstance(parameter, declare.Formulas), optional=True
    )
    if isinstance(parameter, declare.GdalOptions):
        definition.setMetadata({"widget_wrapper": {"widget_type": "rasteroptions"}})
    return definition


def _choice(name: str, label: str, parameter: declare.Choice) -> Definition:
    several = isinstance(parameter, declare.Choices)
    definition = QgsProcessingParameterEnum(
        name,
        label,
        list(parameter.choices),
        allowMultiple=several,
        defaultValue=list(parameter.default) if several else str(parameter.default),
        optional=several,
        usesStaticStrings=True,
    )
    if CHOICE_WIDGET and not several:
        definition.setMetadata({"widget_wrapper": CHOICE_WIDGET, "words": dict(parameter.choices)})
    return definition


def _number(name: str, label: str, parameter: declare.Number) -> Definition:
    kinds = Qgis.ProcessingNumberParameterType
    kind = kinds.Integer if isinstance(parameter, declare.WholeNumber) else kinds.Double
    definition = QgsProcessingParameterNumber(name, label, kind, parameter.default, parameter.default is None)
    if math.isfinite(parameter.low):
        definition.setMinimum(parameter.low)
    if math.isfinite(parameter.high):
        definition.setMaximum(parameter.high)
    if parameter.decimals:
        definition.setMetadata({"widget_wrapper": {"decimals": parameter.decimals}})
    return definition


def _number_per_feature(name: str, label: str, parameter: declare.NumberPerFeature) -> Definition:
    definition = _number(name, label, declare.Number(label, "", parameter.default, low=parameter.low))
    definition.setIsDynamic(True)
    definition.setDynamicLayerParameterName(parameter.of.upper())
    template = QgsPropertyDefinition.StandardPropertyTemplate.Double
    definition.setDynamicPropertyDefinition(QgsPropertyDefinition(name, label, template))
    return definition


def _output(name: str, label: str, parameter: declare.Parameter) -> Definition:
    # The table that a function returns anyway needs a place in QGIS.
    is_made = parameter.is_required or type(parameter) is declare.TableOutput
    wanted = {"optional": not is_made, "createByDefault": is_made or getattr(parameter, "is_made_in_dialog", False)}
    if isinstance(parameter, declare.TableOutput):
        return QgsProcessingParameterFeatureSink(name, label, _GEOMETRIES[parameter.geometry], **wanted)
    if isinstance(parameter, declare.HtmlOutput):
        return QgsProcessingParameterFileDestination(name, label, tr("HTML files (*.html)"), **wanted)
    return QgsProcessingParameterRasterDestination(name, label, **wanted)
