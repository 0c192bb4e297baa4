"""How results look when they are loaded into the project."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from qgis.core import (
    QgsGraduatedSymbolRenderer,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRendererRange,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

Styler = Callable[[QgsMapLayer], None]
_CUT_COLOURS = ("#fff0b3", "#fdc46b", "#f98e43", "#e04a2b", "#9c1127")
_waiting: list[QgsProcessingLayerPostProcessorInterface] = []  # QGIS does not keep the Python objects alive.


class _PostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, styler: Styler) -> None:
        super().__init__()
        self._styler = styler
        self.is_done = False

    def postProcessLayer(self, layer: QgsMapLayer, _context: QgsProcessingContext, _: QgsProcessingFeedback) -> None:
        self._styler(layer)
        layer.triggerRepaint()
        self.is_done = True


def style_on_load(context: QgsProcessingContext, output: str, styler: Styler | None) -> None:
    if styler and context.willLoadLayerOnCompletion(output):
        processor = _PostProcessor(styler)
        _waiting[:] = [earlier for earlier in _waiting if not earlier.is_done]
        _waiting.append(processor)
        context.layerToLoadOnCompletionDetails(output).setPostProcessor(processor)


def like(dem: QgsRasterLayer, band: int) -> Styler | None:
    """The style of the input, if it shows the band that is burned."""
    if dem.renderer() is None or dem.renderer().usesBands() != [band]:
        return None
    user_nodata = dem.dataProvider().userNoDataValues(band)
    style = QgsMapLayerStyle()
    style.readFromLayer(dem)

    def apply(layer: QgsRasterLayer) -> None:
        style.writeToLayer(layer)
        layer.renderer().setInputBand(1)
        layer.dataProvider().setUserNoDataValue(1, user_nodata)

    return apply


def graduated_by_cut(max_cuts: np.ndarray) -> Styler:
    """Equal steps, so that the few regions that were cut far too deep stand out."""
    deepest = float(max_cuts.max(initial=0)) or 1
    edges = np.linspace(0, deepest, len(_CUT_COLOURS) + 1).tolist()

    def apply(layer: QgsVectorLayer) -> None:
        ranges = []
        for low, high, colour in zip(edges, edges[1:], _CUT_COLOURS):
            symbol = QgsSymbol.defaultSymbol(layer.geometryType())
            if symbol is None:
                return
            symbol.setColor(QColor(colour))
            ranges.append(QgsRendererRange(low, high, symbol, f"{low:.3g} - {high:.3g}"))
        layer.setRenderer(QgsGraduatedSymbolRenderer("max_cut", ranges))

    return apply
