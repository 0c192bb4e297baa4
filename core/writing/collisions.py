"""Refusing outputs of one run that would overwrite each other."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from ..errors import TerraburnError
from ..parsing import LAYER_MARK
from .raster_format import RasterOutput
from .staging import Destination, is_same_file
from .table_destination import TableDestination

_DRIVERS_OF_ONE_FILE = ("GTiff", "COG", "VRT")  # Others may write a .prj or a .hdr in place of their own ending.


def refuse_collisions(rasters: Sequence[RasterOutput], others: Sequence[Destination]) -> None:
    for first, second in combinations([*(raster.destination for raster in rasters), *others], 2):
        if is_same_file(first.path, second.path) and not first.can_share_file_with(second):
            raise TerraburnError(f"{first.parameter} and {second.parameter} name the same file. {_cure(first, second)}")

    with_side_files = [destination for destination, form in rasters if form.driver not in _DRIVERS_OF_ONE_FILE]
    with_side_files += [destination for destination in others if destination.path.suffix.lower() in (".shp", ".dbf")]
    for first, second in combinations(with_side_files, 2):
        if is_same_file(first.path.with_suffix(""), second.path.with_suffix("")):
            raise TerraburnError(
                f"{first.parameter} and {second.parameter} could share one .prj file. "
                "Let their names differ before the dot."
            )


def _cure(*colliding: Destination) -> str:
    if all(isinstance(one, TableDestination) and one.is_geopackage for one in colliding):
        last = colliding[-1]
        return f"Give each its own layer, as in '{last.path.name}{LAYER_MARK}{last.parameter.lower()}'."
    return "Give each its own."
