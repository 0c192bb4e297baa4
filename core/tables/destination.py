"""The place of a table: a file, its format, the layer in it, and what else the file holds.

Nothing but an earlier output may be lost, whether a table or a raster is written to a file that holds several things.
"""

from __future__ import annotations

import os
import string
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..errors import TerraburnError, some_of
from ..gdal_utils import without_exceptions, writing
from ..outputs.format import writable_driver
from ..outputs.staging import Destination, is_same_file
from ..parsing import LAYER_MARK, file_and_layer, file_name
from .geopackage import geopackage_tables, replacing_layers

_TABLE_KINDS = ("features", "attributes", "aspatial")
_RASTER_KINDS = ("tiles", "2d-gridded-coverage")
_MOST_NAMES = 5  # In a message.
# Have GDAL list the plain tables of a database too, and leave no file beside a GML. With @, other drivers ignore them.
_OPEN_OPTIONS = ["@LIST_ALL_TABLES=YES", "@WRITE_GFS=NO"]
# How a layer's name may not begin in a GeoPackage. QGIS owns the last two.
_RESERVED_STARTS = (*string.punctuation.replace("_", ""), "gpkg", "sqlite_", "rtree_", "layer_styles", "qgis_projects")


class TableDestination(Destination):
    """In a GeoPackage, the table replaces one layer. In any other format, it replaces the file."""

    def __init__(self, parameter: str, given: object, inputs: Iterable[str]) -> None:
        path, self._given_layer = file_and_layer(file_name(parameter, given))
        inputs = list(inputs)
        self._input_layers = [file_and_layer(name) for name in inputs if LAYER_MARK in name]
        super().__init__(parameter, path, inputs)

        driver = writable_driver(self.path, gdal.DCAP_VECTOR)
        if driver is None:
            raise TerraburnError(
                f"{parameter}: GDAL cannot write tables that end in '{self.path.suffix}'. "
                "Use .gpkg or .csv, for example."
            )
        self.driver = driver
        if self._given_layer and not self._given_layer.isprintable():
            raise TerraburnError(f"{parameter}: a layer cannot be named {self._given_layer!r}. Use plain text.")
        if self._given_layer and self._given_layer != self.layer:
            raise TerraburnError(
                f"{parameter}: the layer name '{self._given_layer}' is reserved, or begins with a sign. Choose another."
            )

    @property
    def is_geopackage(self) -> bool:
        return self.path.suffix.lower() == ".gpkg"

    @property
    def is_converted(self) -> bool:
        """Whether GDAL writes the file, and not we."""
        return self.driver != "CSV" and not self.is_geopackage

    @property
    def layer(self) -> str:
        """The name that was given, or else the file's."""
        if self._given_layer and not self.is_geopackage:
            return self._given_layer
        name = self._given_layer or self.path.stem
        return "_" + name if name.lower().startswith(_RESERVED_STARTS) else name

    @property
    def source(self) -> str:
        """What opens the table once it is written: the path, with the layer if the path alone might open another."""
        is_named = self.is_geopackage and (self._given_layer or self.other_tables())
        return f"{self.path}{LAYER_MARK}{self.layer}" if is_named else str(self.path)

    @property
    def is_hidden_by_others(self) -> bool:
        """Whether the user gave only a path, which is not enough to open the table."""
        return not self._given_layer and bool(self.other_tables())

    def other_tables(self) -> list[str]:
        return [name for name in self._tables() or {} if not same_name(name, self.layer)]

    def refuse_harm(self) -> None:
        tables = self._tables()
        if tables is None:
            self.refuse_input(self.path)
            return
        if not self._given_layer and len(tables) == 1:  # The path alone then stands for that layer.
            self.refuse_input(self.path)
        if not os.access(self.path, os.W_OK):
            raise TerraburnError(f"{self.parameter} '{self.path}' is read-only. Choose another file.")
        for name, kind in tables.items():
            if same_name(name, self.layer):
                self._refuse_replacing(name, kind, views=[view for view in tables if tables[view] == "view"])

    def keeps_its_file(self) -> bool:
        return self._tables() is not None

    def can_share_file_with(self, other: Destination) -> bool:
        if not isinstance(other, TableDestination):
            return False
        return self.is_geopackage and other.is_geopackage and not same_name(self.layer, other.layer)

    def add_to(self, shared: Path, finished: Path) -> None:
        with replacing_layers(shared, finished):
            pass  # Nothing else depends on it, since `shared` is not in place yet.

    def merge(self, finished: Path, commits: ExitStack) -> bool:
        if not self.keeps_its_file():
            return False
        self.refuse_harm()  # The file may have changed during the run.
        if self._is_only_an_earlier_result():
            return False
        commits.enter_context(writing(str(self.path)))  # So that a failed commit names the file.
        commits.enter_context(replacing_layers(self.path, finished))
        return True

    def _is_only_an_earlier_result(self) -> bool:
        """If so, a new file can take its place, which is faster. Windows cannot do that to a file that is open."""
        is_being_written = any(os.path.exists(f"{os.path.realpath(self.path)}-{log}") for log in ("wal", "journal"))
        return os.name == "posix" and not self._given_layer and not self.other_tables() and not is_being_written

    def _tables(self) -> dict[str, str] | None:
        return geopackage_tables(self.path) if self.is_geopackage else None

    def _refuse_replacing(self, name: str, kind: str, views: list[str]) -> None:
        cure = f"Name another layer, as in '{self.path.name}{LAYER_MARK}result'."
        if kind not in _TABLE_KINDS:
            raise TerraburnError(
                f"{self.parameter} would overwrite '{name}' in '{self.path}', which is a raster, a view or other data "
                f"that is no layer of features. {cure}"
            )
        for path, layer in self._input_layers:
            # An input without a layer's name is a query, which may read any table, as a view may.
            may_read_it = not layer or any(same_name(layer, read) for read in (name, *views))
            if may_read_it and is_same_file(Path(path), self.path):
                raise TerraburnError(
                    f"{self.parameter} would overwrite the input layer '{name}' in '{self.path}', which is an input or "
                    f"may be read by one. {cure}"
                )


def same_name(first: str, second: str) -> bool:
    """SQLite and GDAL ignore the case of ASCII letters only."""
    return first.encode(errors="replace").lower() == second.encode(errors="replace").lower()


def open_tables(path: str, driver: str) -> gdal.Dataset:
    return gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, [driver], _OPEN_OPTIONS)


def layer_names(dataset: gdal.Dataset) -> list[str]:
    """Without the tables that the format keeps for itself."""
    indexes = [index for index in range(dataset.GetLayerCount()) if not dataset.IsLayerPrivate(index)]
    return [dataset.GetLayer(index).GetName() for index in indexes]


def refuse_losing_layers(destination: Destination, driver: str, new_layers: Collection[str]) -> None:
    """For a table that replaces a whole file."""
    capabilities = gdal.GetDriverByName(driver).GetMetadata()
    if gdal.DCAP_MULTIPLE_VECTOR_LAYERS in capabilities or gdal.DCAP_RASTER in capabilities:
        held = _held(destination.path, driver)
        others = [name for name in held.layers if name not in new_layers]
        _refuse_losing(destination, others + held.rasters + (["a raster"] if held.is_raster else []))


def refuse_losing_rasters(destination: Destination, driver: str, table_name: str | None) -> None:
    """For a raster, which always replaces a whole file. `table_name` is the creation option RASTER_TABLE."""
    path = destination.path
    if path.suffix.lower() == ".gpkg":
        own_name = table_name or path.stem
        tables = geopackage_tables(path) or {}
        others = [name for name, kind in tables.items() if kind not in _RASTER_KINDS or not same_name(name, own_name)]
        _refuse_losing(destination, others)
    else:
        held = _held(path, driver)
        # Where nobody can add a layer, one that is there belongs to the raster, like the tracking list of a BAG.
        takes_layers = gdal.DCAP_CREATE_LAYER in gdal.GetDriverByName(driver).GetMetadata()
        _refuse_losing(destination, held.rasters + (held.layers if takes_layers else []))


class _Held(NamedTuple):
    layers: list[str]
    rasters: list[str]  # If the file is a collection of them.
    is_raster: bool


def _held(path: Path, driver: str) -> _Held:
    """A file that is missing, or that the driver cannot read, holds nothing."""
    with without_exceptions(gdal), gdal.quiet_errors():
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_RASTER, [driver], _OPEN_OPTIONS)
        if dataset is None:
            return _Held([], [], is_raster=False)
        with dataset:
            is_raster = dataset.RasterCount > 0
            rasters = [] if is_raster else [name.rpartition(":")[2] for name, _ in dataset.GetSubDatasets()]
            return _Held(layer_names(dataset), rasters, is_raster)


def _refuse_losing(destination: Destination, names: list[str]) -> None:
    if names:
        listed = some_of(names, _MOST_NAMES)
        raise TerraburnError(
            f"{destination.parameter} would replace all of '{destination.path}', which also holds {listed}. "
            "Choose another file, or delete this one first."
        )
