"""Numbers that may differ from feature to feature. To `core`, an expression is one more field of the layer."""

from __future__ import annotations

from qgis.core import QgsProcessingAlgorithm, QgsProcessingParameters, QgsPropertyDefinition
from qgis.core import QgsProcessingParameterDefinition as Definition

from .parameters import Keywords, Parameters, number, tr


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
