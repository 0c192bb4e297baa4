"""The layer that a parameter stands for, opened so that a file gives the same features as it does in Python."""

from __future__ import annotations

from typing import NamedTuple

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from ..core.address import Address
from ..core.features.closed_lines import closed_lines_in
from ..core.features.csv_layout import CsvLayout, csv_layout
from ..core.features.source import ClosedLines
from ..core.features.text import check_encoding
from ..core.features.vector_file import layer_name, refuse_further_layers
from ..core.redaction import without_secrets
from .parameters import Parameters, is_null
from .systems import qgis_crs


class VectorInput(NamedTuple):
    given: object  # The parameter's value, or one like it for a copy of its layer.
    layer: QgsVectorLayer | None
    csv: CsvLayout | None = None
    closed_lines: ClosedLines = ClosedLines.LINES
    geojson: Address | None = None


def vector_input(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, name: str, context: QgsProcessingContext
) -> VectorInput:
    given = parameters.get(name)
    is_definition = isinstance(given, QgsProcessingFeatureSourceDefinition)
    source = parameters[name].source if is_definition else given
    layer = algorithm.parameterAsVectorLayer({name: source}, name, context)
    if layer is None or layer.providerType() != "ogr" or not layer.isValid():
        return VectorInput(given, layer)
    registry = QgsProviderRegistry.instance()
    parts = {key: part for key, part in registry.decodeUri("ogr", layer.source()).items() if not is_null(part)}
    located = {
        key: parts[key]
        for key in ("path", "vsiPrefix", "vsiSuffix", "openOptions", "credentialOptions")
        if key in parts
    }
    address = Address.parse(registry.encodeUri("ogr", located))
    encoding = address.option("ENCODING")
    driver = layer.storageType()
    shown = without_secrets(layer.name())

    names_no_layer = not {"layerName", "layerId", "subset"} & set(parts)
    if names_no_layer and _is_path(source, layer, context) and layer.dataProvider().subLayerCount() > 1:
        refuse_further_layers(address.with_options(ENCODING=None))
    csv = None
    if driver == "CSV" and not layer.isModified():  # Unsaved edits are not in the file.
        table = parts.get("layerName") or layer_name(address.path, int(parts.get("layerId", 0)))
        csv = csv_layout(address, shown, table)
    decodes = bool(encoding) and driver != "DXF"
    if decodes:
        check_encoding(shown, encoding)
    if csv or decodes:
        opened = csv.address if csv else address.with_options(ENCODING=None)
        uri = registry.encodeUri("ogr", parts | {"openOptions": list(opened.open_options)})
        layer = _copy(layer, uri, encoding, csv.assumed_crs if csv else "", context)
        if is_definition:
            given = QgsProcessingFeatureSourceDefinition(given)
            given.source = QgsProperty.fromValue(layer.id())
        else:
            given = layer
    return VectorInput(given, layer, csv, closed_lines_in(driver, address), address if driver == "GeoJSON" else None)


def _is_path(source: object, layer: QgsVectorLayer, context: QgsProcessingContext) -> bool:
    """And not a layer that the user has loaded, and so has seen."""
    text = source.staticValue() if isinstance(source, QgsProperty) else source
    is_in_project = context.project() is not None and context.project().mapLayer(layer.id()) is not None
    return isinstance(text, str) and text != layer.id() and not is_in_project


def _copy(layer: QgsVectorLayer, uri: str, encoding: str, crs: str, context: QgsProcessingContext) -> QgsVectorLayer:
    """With another source, and all else of the layer. What the user has set on the layer wins over `crs`."""
    copy = layer.clone()
    copy.setDataSource(uri, layer.name(), "ogr")
    copy.setProviderEncoding(encoding or layer.dataProvider().encoding())
    if layer.crs().isValid() or crs:
        copy.setCrs(layer.crs() if layer.crs().isValid() else qgis_crs(crs))
    copy.selectByIds(layer.selectedFeatureIds())
    context.temporaryLayerStore().addMapLayer(copy)
    return copy
