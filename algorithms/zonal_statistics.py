"""terraburn:zonalstatistics"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingUtils,
)

from .. import core
from ..core.feedback import Feedback
from ..core.parsing import by_name, is_empty
from ..core.paths_and_urls import Address
from ..core.tables.columns import distinct_names
from ..core.tables.table import contents_of
from ..core.zonal.grid import finest
from ..core.zonal.inputs import WEIGHTS_MARK, marks_of
from ..core.zonal.plan import plan_zonal_statistics
from .job import Job
from .outputs import TableSink, style_on_load
from .parameters import (
    Keywords,
    Parameters,
    given_value,
    is_given,
    tr,
)
from .rasters import ListedRaster
from .styles import graduated, with_aliases

Layers = Sequence[ListedRaster]


class ZonalStatistics(Job):
    function = core.zonal_statistics
    plan = plan_zonal_statistics
    number_outputs: ClassVar[Mapping[str, str]] = {"GROUP_COUNT": "Rows"}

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

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        values = self._rasters(parameters, "VALUES", context)
        groupers = self._rasters(parameters, "GROUPERS", context)
        weights = self._rasters(parameters, "WEIGHTS", context)
        reference = self._rasters(parameters, "REFERENCE", context)
        crs = reference[0].crs if reference else _crs_of_finest([groupers, values, weights])
        self._raster_name = next((raster.shown_name for raster in values + groupers + reference), "")
        return self.feature_keywords(parameters, context, crs) | {
            "values": [raster.input_for(crs, context) for raster in values],
            "groupers": [raster.input_for(crs, context) for raster in groupers],
            "weights": weights[0].input_for(crs, context) if weights else None,
            "reference": reference[0].input_for(crs, context) if reference else None,
        }

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        self._sink = TableSink(self, parameters, "OUTPUT", context, self.features)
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
        subject = self.features[0].name if self.features else self._raster_name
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
        typed = _naming_rasters(parameters)
        if not typed:
            return parameters
        try:
            rasters = [self._rasters(parameters, name, context) for name in ("VALUES", "GROUPERS", "WEIGHTS")]
            return {**parameters, **_without_layer_names(typed, *rasters)}
        except (core.TerraburnError, QgsProcessingException):
            return parameters  # The run will say what is wrong with them.

    def _rasters(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> list[ListedRaster]:
        """One by one, since QGIS drops from a list what it cannot load."""
        if not is_given(parameters.get(name)):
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


def _naming_rasters(parameters: Parameters) -> dict[str, str]:
    """Those of the parameters that are typed and may name a raster."""
    given = {name: parameters.get(name) for name in ("GROUP_VALUES", "BINS", "NODATA", "BANDS", "PIVOT")}
    return {name: text for name, text in given.items() if isinstance(text, str) and not is_empty(text)}


def _without_layer_names(typed: dict[str, str], values: Layers, groupers: Layers, weights: Layers) -> dict[str, str]:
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
