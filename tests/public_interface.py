"""Describes the public interface of whichever Terraburn is loaded. A release's record is this description as JSON."""

import dataclasses
import inspect

from qgis.core import Qgis, QgsApplication

from terraburn import core

FUNCTIONS = ("burn", "burn_features", "burn_rivers", "remove_depressions", "route_flow", "zonal_statistics")
FUNCTIONS += ("burn_surface", "storage_curves", "flatten_lakes", "open_culverts", "raise_levees")


def describe():
    provider = QgsApplication.processingRegistry().providerById("terraburn")
    return {
        "algorithms": {algorithm.id(): describe_algorithm(algorithm) for algorithm in provider.algorithms()},
        "functions": {name: describe_function(getattr(core, name)) for name in FUNCTIONS},
        "names": {
            "core": sorted(core.__all__),
            "Table": [name for name in dir(core.Table) if not name.startswith("_")],
            "BurnSummary": [field.name for field in dataclasses.fields(core.BurnSummary)],
            "DepressionSummary": [field.name for field in dataclasses.fields(core.DepressionSummary)],
            "FlowSummary": [field.name for field in dataclasses.fields(core.FlowSummary)],
            "RiverSummary": [field.name for field in dataclasses.fields(core.RiverSummary)],
        },
    }


def describe_algorithm(algorithm):
    return {
        "parameters": {one.name(): describe_parameter(one) for one in algorithm.parameterDefinitions()},
        "outputs": {one.name(): one.type() for one in algorithm.outputDefinitions()},
    }


def describe_parameter(definition):
    description = {
        "type": definition.type(),
        "default": definition.defaultValue(),
        "is_optional": bool(definition.flags() & Qgis.ProcessingParameterFlag.Optional),
        "is_dynamic": definition.isDynamic(),
    }
    if definition.type() == "enum":
        description |= {"choices": definition.options(), "takes_text": definition.usesStaticStrings()}
    return description


def describe_function(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        "positional": [one.name for one in parameters if one.kind == one.POSITIONAL_OR_KEYWORD],
        "defaults": {one.name: "required" if one.default is one.empty else repr(one.default) for one in parameters},
    }
