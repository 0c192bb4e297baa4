"""How results look when they are loaded into the project."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampLegendNodeSettings,
    QgsColorRampShader,
    QgsExpression,
    QgsFeatureRenderer,
    QgsFeatureRequest,
    QgsFillSymbol,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsGraduatedSymbolRenderer,
    QgsLineSymbol,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsMarkerLineSymbolLayer,
    QgsMarkerSymbol,
    QgsPalettedRasterRenderer,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsRendererRange,
    QgsSingleBandPseudoColorRenderer,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ..core import Table
from ..core.tables.columns import Contents, Geometries, Theme
from .parameters import tr

Styler = Callable[[QgsMapLayer], None]
_CUT_COLOURS = ("#fff0b3", "#fdc46b", "#f98e43", "#e04a2b", "#9c1127")
_MAP_COLOURS = ("#ecdf7a", "#9bd18f", "#4fb5b0", "#2b7fb3", "#2a3f8f")
_FLOW_COLOURS = ("#ffffff", "#e3f0e6", "#a8d8c8", "#55b0c4", "#2373b4", "#1b3a8c", "#0a1340")
_STREAM_COLOUR = "#0b3fa0"
_NULL_COLOUR = "#c8c8c8"
_GOLDEN_ANGLE = 137  # Hues that are so far apart repeat late.
_ROUNDING = 1e-6  # As a share of a number. No format changes one by more.
# By the share of the largest change. Most changes are far smaller than that one, so the colours deepen early.
_CHANGE_COLOURS = {
    -1: "#67001f",
    -0.3: "#ca0020",
    -0.05: "#f4a582",
    0: "#f7f7f7",
    0.05: "#92c5de",
    0.3: "#0571b0",
    1: "#053061",
}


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


def in_equal_steps(table: Table, title: str, with_arrows: bool = False) -> Styler:
    """By a column, so that the few regions that were cut far too deep stand out. Arrows show the way of lines."""
    largest = float(np.nanmax(table[title], initial=0)) or 1
    edges = np.linspace(0, largest, len(_CUT_COLOURS) + 1).tolist()

    def apply(layer: QgsVectorLayer) -> None:
        ranges = []
        for low, high, colour in zip(edges, edges[1:], _CUT_COLOURS):
            symbol = QgsSymbol.defaultSymbol(layer.geometryType())
            if symbol is None:
                return
            if with_arrows and isinstance(symbol, QgsLineSymbol):
                _add_arrow(symbol)
            symbol.setColor(QColor(colour))
            ranges.append(QgsRendererRange(low, high, symbol, f"{title}: {low:.3g} - {high:.3g}"))
        layer.setRenderer(QgsGraduatedSymbolRenderer(title, ranges))

    return apply


def themed(table: Contents, theme: Theme) -> Styler:
    if theme.names is None:
        return graduated(table.columns, theme.title, table.geometries, theme.caption)
    return _by_largest_label(list(table.columns), theme, theme.names)


def _by_largest_label(titles: list[str], theme: Theme, names: Mapping[object, str]) -> Styler:
    """The rows of a zone are drawn from the smallest to the largest, which so hides the others."""

    def apply(layer: QgsVectorLayer) -> None:
        if not _can_show(layer, titles):
            return
        categories = []
        for place, (label, name) in enumerate(names.items()):
            colour = _NULL_COLOUR if label is None else QColor.fromHsv(place * _GOLDEN_ANGLE % 360, 120, 225).name()
            text = tr("No value") if label is None else f"{name} ({theme.caption})"
            categories.append(QgsRendererCategory(label, _symbol(layer, colour), text))
        renderer = QgsCategorizedSymbolRenderer(_field_of(layer, titles, theme.title), categories)
        _draw_in_order(renderer, _field_of(layer, titles, theme.size_title), is_rising=True)
        layer.setRenderer(renderer)

    return apply


def _can_show(layer: QgsVectorLayer, titles: Sequence[str]) -> bool:
    return QgsSymbol.defaultSymbol(layer.geometryType()) is not None and layer.fields().count() >= len(titles)


def _field_of(layer: QgsVectorLayer, titles: Sequence[str], title: str) -> str:
    """A shapefile shortens names, and a format may put a field of its own first."""
    names = layer.fields().names()
    return title if title in names else names[titles.index(title) - len(titles)]


def _draw_in_order(renderer: QgsFeatureRenderer, field: str, is_rising: bool) -> None:
    clause = QgsFeatureRequest.OrderByClause(QgsExpression.quotedColumnRef(field), is_rising)
    renderer.setOrderBy(QgsFeatureRequest.OrderBy([clause]))
    renderer.setOrderByEnabled(True)


def graduated(
    columns: Mapping[str, np.ndarray], title: str, geometries: Geometries | None = None, caption: str = ""
) -> Styler:
    """By one of a table's columns, in classes with equally many rows, and in grey where it is NULL.

    With `geometries`, only the rows count that have one, which a subtotal has not. The legend calls the column by its
    `caption`, if it has one.
    """
    values = np.ma.filled(columns[title].astype(np.float64), np.nan)
    values = values[geometries.byte_counts > 0] if geometries else values
    hides_rows = len(values) < len(columns[title])
    finite = values[np.isfinite(values)]
    shares = np.linspace(0, 1, len(_MAP_COLOURS) + 1)[1:-1]
    breaks = np.unique(np.quantile(finite, shares, method="midpoint")).tolist() if len(finite) else []
    has_nulls, has_values = bool(np.isnan(values).any()), not np.isnan(values).all()
    titles = list(columns)

    def apply(layer: QgsVectorLayer) -> None:
        if not _can_show(layer, titles):
            return
        name = _field_of(layer, titles, title)
        ranges = []
        if has_values:
            # A format may round, and what lies beyond the outer edges would not be drawn.
            lowest, highest = map(float, layer.minimumAndMaximumValue(layer.fields().indexOf(name)))
            if hides_rows and len(finite):
                highest = min(highest, finite.max() + _ROUNDING * abs(finite.max()))
            edges = [lowest, *(edge for edge in breaks if lowest <= edge < highest), highest]
            ranges = _classes(layer, edges, caption or title)
        if has_nulls:
            # QGIS draws no NULL, so a number below all others stands in for it.
            stand_in = float(np.floor(-2 * np.abs(finite).max(initial=0) - 1))
            ranges.append(QgsRendererRange(stand_in, stand_in, _symbol(layer, _NULL_COLOUR), tr("No value")))
            name = f"coalesce({QgsExpression.quotedColumnRef(name)}, {stand_in!r})"
        layer.setRenderer(QgsGraduatedSymbolRenderer(name, ranges))

    return apply


def with_aliases(titles: Sequence[str], aliases: Mapping[str, str], styler: Styler | None) -> Styler:
    """Gives some of the columns `titles` their aliases, and then applies the `styler`."""

    def apply(layer: QgsVectorLayer) -> None:
        # By place, since a shapefile shortens names. A format may put a field of its own first.
        for index, title in zip(reversed(range(layer.fields().count())), reversed(titles)):
            if title in aliases:
                layer.setFieldAlias(index, aliases[title])
        if styler:
            styler(layer)

    return apply


def _classes(layer: QgsVectorLayer, edges: list[float], caption: str) -> list[QgsRendererRange]:
    """One between each two edges. Labels have the fewest digits that tell the edges apart."""
    digits = next(count for count in range(3, 18) if len({f"{edge:.{count}g}" for edge in edges}) == len(set(edges)))
    texts = [f"{float(f'{edge:.{digits}g}'):,.15g}" for edge in edges]
    colours = np.linspace(len(_MAP_COLOURS) - 1, 0, len(edges) - 1).round().astype(int)[::-1]
    ranges = []
    for place, colour in enumerate(colours):
        label = f"{caption}: " + " - ".join(dict.fromkeys(texts[place : place + 2]))
        ranges.append(QgsRendererRange(edges[place], edges[place + 1], _symbol(layer, _MAP_COLOURS[colour]), label))
    return ranges


def _symbol(layer: QgsVectorLayer, colour: str) -> QgsSymbol:
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor(colour))
    if isinstance(symbol, QgsLineSymbol):
        symbol.setWidth(0.8)  # A hairline shows no colour.
    return symbol


def _add_arrow(line: QgsLineSymbol) -> None:
    """In its middle. Its outline shows even where the line's colour is pale."""
    shape = {"name": "filled_arrowhead", "size": "3", "outline_color": "#333333", "outline_width": "0.15"}
    arrow = QgsMarkerLineSymbolLayer()
    arrow.setPlacements(Qgis.MarkerLinePlacement.CentralPoint)
    arrow.setSubSymbol(QgsMarkerSymbol.createSimple(shape))
    line.setWidth(0.5)
    line.appendSymbolLayer(arrow)


def diverging(largest_change: float) -> Styler:
    """Red for cuts and blue for fills, alike on both sides of 0."""
    reach = largest_change if 0 < largest_change < math.inf else 1.0
    return _ramp({share * reach: colour for share, colour in _CHANGE_COLOURS.items()}, is_continuous=True)


def logarithmic(largest: float) -> Styler:
    """A colour for each power of ten, so that both gullies and rivers show."""
    highest = math.ceil(math.log10(largest))
    powers = range(highest + 1 - len(_FLOW_COLOURS), highest + 1)
    return _ramp({10.0**power: colour for power, colour in zip(powers, _FLOW_COLOURS)}, is_continuous=False)


def _ramp(colours: Mapping[float, str], is_continuous: bool) -> Styler:
    """By rising values. Unless the legend `is_continuous`, it lists them."""
    lowest, *between, highest = colours

    def apply(layer: QgsRasterLayer) -> None:
        stops = [QgsGradientStop((value - lowest) / (highest - lowest), QColor(colours[value])) for value in between]
        gradient = QgsGradientColorRamp(QColor(colours[lowest]), QColor(colours[highest]), stops=stops)
        ramp = QgsColorRampShader(lowest, highest, gradient)
        ramp.setColorRampItemList(
            [
                QgsColorRampShader.ColorRampItem(value, QColor(colour), f"{float(f'{value:.3g}'):,.15g}")
                for value, colour in colours.items()
            ]
        )
        legend = QgsColorRampLegendNodeSettings()
        legend.setUseContinuousLegend(is_continuous)
        ramp.setLegendSettings(legend)
        shader = QgsRasterShader(lowest, highest)
        shader.setRasterShaderFunction(ramp)
        renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
        renderer.setClassificationMin(lowest)
        renderer.setClassificationMax(highest)
        layer.setRenderer(renderer)

    return apply


def by_compass(layer: QgsRasterLayer) -> None:
    """D8 directions, round the colour wheel."""
    names = tr("East,South-east,South,South-west,West,North-west,North,North-east").split(",")
    classes = [QgsPalettedRasterRenderer.Class(0, QColor("black"), tr("0 Outlet"))]
    for turn, name in enumerate(names):
        colour = QColor.fromHsv(360 * turn // len(names), 130, 235)
        classes.append(QgsPalettedRasterRenderer.Class(2**turn, colour, f"{2**turn} {name}"))
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))


def by_order(highest: int) -> Styler:
    """Streams, which are the wider the higher their Strahler order is."""

    def apply(layer: QgsVectorLayer) -> None:
        if layer.geometryType() == Qgis.GeometryType.Line:
            line = {"color": _STREAM_COLOUR, "capstyle": "round", "joinstyle": "round"}
            categories = [
                QgsRendererCategory(
                    order, QgsLineSymbol.createSimple(line | {"width": f"{order / 4:g}"}), f"strahler: {order}"
                )
                for order in range(1, highest + 1)
            ]
            layer.setRenderer(QgsCategorizedSymbolRenderer("strahler", categories))

    return apply


def patchwork(layer: QgsVectorLayer) -> None:
    """Catchments, each in a pale colour of its own. The map shows through them, and small ones lie on large ones."""
    if layer.geometryType() != Qgis.GeometryType.Polygon:
        return
    symbol = QgsFillSymbol.createSimple({"color": "155,209,143,90", "outline_color": "#555555", "outline_width": "0.1"})
    hue = QgsProperty.fromExpression(f'color_hsva("id" * {_GOLDEN_ANGLE} % 360, 45, 95, 90)')
    symbol.symbolLayer(0).setDataDefinedProperty(QgsSymbolLayer.Property.FillColor, hue)
    renderer = QgsSingleSymbolRenderer(symbol)
    if "moved_m" in layer.fields().names():  # Only those of outlets are nested, and sorting slows the drawing.
        _draw_in_order(renderer, "area_km2", is_rising=False)
    layer.setRenderer(renderer)
