"""terraburn:zonalstatistics"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, ClassVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingUtils,
)

from .. import core
from ..core.feedback import Feedback
from ..core.geo.grid import Grid
from ..core.parsing import by_name, is_empty
from ..core.paths_and_urls import Address, file_in, with_file
from ..core.rasters.common_grid import finest
from ..core.rasters.formulas.syntax import Reference, parse_formulas, with_other_names
from ..core.rasters.opening import open_raster
from ..core.remote import is_remote
from ..core.tables.columns import distinct_names
from ..core.tables.table import contents_of
from ..core.zonal.formulas import is_path
from ..core.zonal.names import WEIGHTS_MARK, marks_of
from ..core.zonal.plan import plan_zonal_statistics
from .crs import has_chosen_operations, qgis_crs
from .job import Job
from .outputs import TableSink, style_on_load
from .parameters import (
    Keywords,
    Parameters,
    given_value,
    is_given,
    tr,
)
from .rasters import AddressedRaster, GivenRaster, ListedRaster
from .styles import themed, with_aliases

Layers = Sequence[GivenRaster]
_FORMULAS = ("VALUE_FORMULAS", "GROUPER_FORMULAS")


class ZonalStatistics(Job):
    function = core.zonal_statistics
    plan = plan_zonal_statistics
    task = "reports"
    number_outputs: ClassVar[Mapping[str, str]] = {"GROUP_COUNT": "Rows"}

    def name(self) -> str:
        return "zonalstatistics"

    def displayName(self) -> str:
        return tr("Zonal statistics by rasters and polygons")

    def tags(self) -> list[str]:
        return tr(
            "crosstab,cross tabulate,tabulate area,combine,group by,histogram,median,majority,land cover,sum,"
            "time series,monthly,formula,ndvi,subtotals,change matrix"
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
            "<p><b>Advanced Parameters</b> has formulas such as NDVI, series of daily files with monthly or yearly "
            "periods, a second layer of polygons to group by, weights, and rasters on other grids.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        values = self._rasters(parameters, "VALUES", context)
        groupers = self._rasters(parameters, "GROUPERS", context)
        weights = self._rasters(parameters, "WEIGHTS", context)
        reference = self._rasters(parameters, "REFERENCE", context)
        operands = self._rasters(parameters, "FORMULA_INPUTS", context)
        typed = {name: given_value(self.parameterDefinition(name), parameters, context) for name in _FORMULAS}
        formulas, paths = _with_whole_paths(typed, [*values, *groupers, *operands, *weights], context)
        crs = reference[0].crs if reference else QgsCoordinateReferenceSystem()
        # Rasters are opened here only if the project has a datum transformation, which needs the CRS of the run.
        if not reference and has_chosen_operations(context):
            crs = _crs_of_finest([groupers, values + operands, weights], list(map(_grid_of, paths)))
        self._raster_name = next((raster.shown_name for raster in values + groupers + operands + reference), "zonal")
        return (
            self.feature_keywords(parameters, context, crs)
            | formulas
            | {
                "formula_inputs": [raster.input_for(crs, context) for raster in operands],
                "values": [raster.input_for(crs, context) for raster in values],
                "groupers": [raster.input_for(crs, context) for raster in groupers],
                "weights": weights[0].input_for(crs, context) if weights else None,
                "reference": reference[0].input_for(crs, context) if reference else None,
            }
        )

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        self._sink = TableSink(self, parameters, "OUTPUT", context, self.features)
        return {"output": self._sink.path}

    def results(self, result: core.Table, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        output = self._sink.deliver(result, context, feedback)
        contents = contents_of(result)
        styler = themed(contents, contents.theme) if contents.theme else None
        if contents.aliases:
            styler = with_aliases(list(contents.columns), contents.aliases, styler)
        style_on_load(context, output, styler)
        return {"OUTPUT": output, "GROUP_COUNT": len(result)}

    def layer_names(self, result: core.Table) -> dict[str, str]:
        """A map is named after the column that it shows."""
        theme = contents_of(result).theme
        subject = self.features[0].name if self.features else self._raster_name
        return {"OUTPUT": f"{subject}_{theme.title if theme else 'statistics'}"}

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
            rasters = [
                self._rasters(parameters, name, context) for name in ("VALUES", "GROUPERS", "WEIGHTS", "FORMULA_INPUTS")
            ]
            return {**parameters, **_without_layer_names(typed, *rasters)}
        except (core.TerraburnError, QgsProcessingException):
            return parameters  # The run will say what is wrong with them.

    def _rasters(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> list[GivenRaster]:
        """One by one, since QGIS drops from a list what it cannot load."""
        if not is_given(parameters.get(name)):
            return []
        given = given_value(self.parameterDefinition(name), parameters, context)
        return [self._raster(item, name, context) for item in (given if isinstance(given, (list, tuple)) else [given])]

    def _raster(self, item: object, name: str, context: QgsProcessingContext) -> GivenRaster:
        """A file that is not loaded yet is loaded in a context of its own, and is closed with that."""
        if AddressedRaster.accepts(item, context):
            return AddressedRaster(str(item), context)
        owner = context
        if isinstance(item, str) and QgsProcessingUtils.mapLayerFromString(item, context, False) is None:
            owner = QgsProcessingContext()
            owner.copyThreadSafeSettings(context)
        # QGIS loads a layer only for a parameter of that type, and REFERENCE is one.
        layer = self.parameterAsRasterLayer({"REFERENCE": item}, "REFERENCE", owner)
        if layer is None:
            cure = tr(' QGIS takes a pattern in a formula, as in VALUE_FORMULAS: rain="chirps/*.tif".')
            is_pattern = isinstance(item, str) and "*" in item
            raise QgsProcessingException(self.invalidRasterError({name: item}, name) + cure * is_pattern)
        return ListedRaster(layer)


def _with_whole_paths(
    typed: Mapping[str, object], layers: Layers, context: QgsProcessingContext
) -> tuple[Keywords, list[str]]:
    """The formulas as keywords, and the paths in them. Those begin in the project's folder, if it has been saved."""
    home = context.project().homePath() if context.project() else ""
    paths = []

    def whole(_: str, reference: Reference) -> str:
        if not is_path(reference, [layer.name for layer in layers]):
            return reference.name
        file = file_in(reference.name)
        is_relative = not (is_remote(file) or file.startswith(("~", "/vsi", "<")))
        paths.append(with_file(reference.name, os.path.join(home, file)) if is_relative else reference.name)
        return paths[-1]

    formulas: Keywords = {name.lower(): _rewritten(name, text, whole) for name, text in typed.items()}
    return formulas, paths


def _rewritten(name: str, text: object, renamed: Callable[[str, Reference], str]) -> str:
    return "; ".join(f"{title}={formula}" for title, formula in with_other_names(name, text, renamed))


def _grid_of(path: str) -> Grid:
    with closing(open_raster(path, may_be_series=True)) as source:
        return source.grid


def _crs_of_finest(roles: list[list[GivenRaster]], further: list[Grid]) -> QgsCoordinateReferenceSystem:
    """That of the grid which `core` will choose, since the project's datum transformations must lead to it."""
    systems = [*(raster.crs for role in roles for raster in role), *(qgis_crs(grid.crs) for grid in further)]
    if all(system == systems[0] for system in systems):
        return systems[0] if systems else QgsCoordinateReferenceSystem()
    return systems[finest([*([raster.grid() for raster in role] for role in roles), further])]


def _naming_rasters(parameters: Parameters) -> dict[str, str]:
    """Those of the parameters that are typed and may name a raster."""
    given = {name: parameters.get(name) for name in ("GROUP_VALUES", "BINS", "NODATA", "BANDS", "PIVOT", *_FORMULAS)}
    return {name: text for name, text in given.items() if isinstance(text, str) and not is_empty(text)}


def _without_layer_names(
    typed: dict[str, str], values: Layers, groupers: Layers, weights: Layers, operands: Layers
) -> dict[str, str]:
    """Groupers and weights are called by their marks, and all other rasters by their files. So are all in a formula."""
    if all(layer.name == _stem(layer) for layer in (*values, *groupers, *weights, *operands)):
        return typed
    marks = _by_title(groupers, marks_of(groupers))
    all_marks = [*marks.items(), *_by_title(weights, [WEIGHTS_MARK]).items()]
    stems = {title: stem for role in (values, groupers, weights, operands) for title, stem in _stems(role).items()}
    formulas = {one.name.lower() for name in _FORMULAS for one in parse_formulas(name, typed.get(name))}

    def by_file(formula: str, reference: Reference) -> str:
        key = reference.name.lower()
        return reference.name if key in formulas - {formula.lower()} else stems.get(key, reference.name)

    rewritten = {}
    for name, text in typed.items():
        if name in _FORMULAS:
            rewritten[name] = _rewritten(name, text, by_file)
        elif name == "PIVOT":
            rewritten[name] = marks.get(text.strip().lower(), text)
        elif name == "BANDS":
            rewritten[name] = _bands(text, values, all_marks)
        elif name == "NODATA":
            rewritten[name] = _nodata(text, [*_stems(values).items(), *_stems(operands).items()], all_marks)
        else:
            signs = marks | {f"{title}{space}>": f"{mark}>" for title, mark in marks.items() for space in ("", " ")}
            entries = by_name(name, text)
            rewritten[name] = ";".join(f"{signs.get(key.lower(), key)}={entry}" for key, entry in entries.items())
    return rewritten


def _bands(text: str, values: Layers, marks: list[tuple[str, str]]) -> str:
    """Every grouper gets an entry, so that none takes that of a value raster from the same file."""
    entries = {key.lower(): str(entry).strip() for key, entry in by_name("BANDS", text).items()}
    stems = _stems(values)
    titles = {title for title, _ in marks} - set(stems)
    rewritten = {stems.get(key, key): entry for key, entry in entries.items() if key not in titles}
    for title, mark in marks:
        entry = entries.get(title, "1")
        is_only_for_values = title in stems and not entry.isdigit()
        rewritten.setdefault(mark, "1" if is_only_for_values else entry)
    return ";".join(f"{key}={entry}" for key, entry in rewritten.items())


def _nodata(text: str, stems: list[tuple[str, str]], marks: list[tuple[str, str]]) -> str:
    """As for the bands, every grouper gets an entry. NaN adds no missing value."""
    entries = {key.lower(): str(entry).strip() for key, entry in by_name("NODATA", text).items()}
    new_names = [*stems, *marks]
    titles = {title for title, _ in new_names}
    rewritten = {mark: "nan" for _, mark in marks}
    rewritten |= {name: entries[title] for title, name in new_names if title in entries}
    rewritten |= {key: entry for key, entry in entries.items() if key not in titles}
    return ";".join(f"{key}={entry}" for key, entry in rewritten.items())


def _by_title(layers: Layers, names: Sequence[str]) -> dict[str, str]:
    titles = distinct_names(layer.name for layer in layers)
    return {title.lower(): name for title, name in zip(titles, names)}


def _stems(layers: Layers) -> dict[str, str]:
    return _by_title(layers, distinct_names(map(_stem, layers)))


def _stem(layer: GivenRaster) -> str:
    return Address.parse(layer.source).stem
