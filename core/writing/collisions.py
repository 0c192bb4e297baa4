"""Refusing outputs of one run that would overwrite each other."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from ..errors import TerraburnError
from .raster_format import RasterOutput
from .staging import Destination, is_same_file

_DRIVERS_OF_ONE_FILE = ("GTiff", "COG", "VRT")  # Others may write a .prj or a .hdr in place of their own ending.


def refuse_collisions(rasters: Sequence[RasterOutput], others: Sequence[Destination]) -> None:
    for first, second in combinations([*(raster.destination for raster in rasters), *others], 2):
        if is_same_file(first.path, second.path):
            raise TerraburnError(f"{first.parameter} and {second.parameter} name the same file. Give each its own.")

    with_side_files = [destination for destination, form in rasters if form.driver not in _DRIVERS_OF_ONE_FILE]
    with_side_files += [destination for destination in others if destination.path.suffix.lower() == ".shp"]
    for first, second in combinations(with_side_files, 2):
        if is_same_file(first.path.with_suffix(""), second.path.with_suffix("")):
            raise TerraburnError(
                f"{first.parameter} and {second.parameter} could share one .prj file. "
                "Let their names differ before the dot."
            )
