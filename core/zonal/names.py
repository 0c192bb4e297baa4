"""How parameters such as BINS and NODATA name the rasters of a zonal run: by title, or by a mark like #2."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from ..errors import TerraburnError
from ..parsing import by_name, names
from ..rasters.source import RasterSource
from ..tables.columns import distinct_names

THRESHOLDS = ">="  # In BINS, before the edges of classes that overlap.
WEIGHTS_MARK = "#weights"


def titles_of(sources: Iterable[RasterSource]) -> list[str]:
    """Their names, with _2, _3, ... where one repeats."""
    return distinct_names(source.name for source in sources)


def marks_of(groupers: Sequence[object]) -> list[str]:
    """What names each grouper by its place."""
    return [f"#{place}" for place in range(1, len(groupers) + 1)]


def place_of_grouper(parameter: str, name: object, titles: Sequence[str]) -> int:
    """Counted from 0. Case does not matter."""
    for keys in ([title.lower() for title in titles], marks_of(titles)):
        if str(name).lower() in keys:
            return keys.index(str(name).lower())
    known = ", ".join(titles) or "none"
    raise TerraburnError(
        f"{parameter} names '{name}', which is not a grouper. The groupers are: {known}. "
        "Name one of them, or add that raster to GROUPERS."
    )


def bins_by_grouper(given: object, titles: Sequence[str]) -> dict[int, object]:
    """As `by_grouper`, for BINS. The entry of `cover>=10,30` is the text `>=10,30`."""
    entries = {}
    mark = THRESHOLDS if isinstance(given, Mapping) else ">"  # Text is cut at the =.
    for name, entry in by_name("BINS", given).items():
        if title := re.fullmatch(rf"(.*?)\s*{mark}", str(name)):
            name, entry = title[1], THRESHOLDS + (entry if isinstance(entry, str) else ",".join(names(entry)))
        if name in entries:
            raise TerraburnError(f"BINS names '{name}' twice. Put its numbers in one list.")
        entries[name] = entry
    return by_grouper("BINS", entries, titles)


def by_grouper(parameter: str, given: object, titles: Sequence[str]) -> dict[int, object]:
    """The entries of a parameter like `year=1-22;#2=1,2`, by the grouper's place."""
    entries = {}
    for name, entry in by_name(parameter, given).items():
        place = place_of_grouper(parameter, name, titles)
        if place in entries:
            raise TerraburnError(f"{parameter} names '{titles[place]}' twice. Put its numbers in one list.")
        entries[place] = entry
    return entries


def by_raster(parameter: str, given: object, titles: Sequence[str]) -> dict[str, object]:
    """The entries of a parameter like `rain=1;#1=3`, by their names in lower case. Each must be among `titles`."""
    known = list(dict.fromkeys(titles))
    entries: dict[str, object] = {}
    for name, entry in by_name(parameter, given).items():
        key = str(name).lower()
        if key not in map(str.lower, known):
            raise TerraburnError(
                f"{parameter} names '{name}', which is not a value raster, a grouper or the weights. Choose from: "
                f"{', '.join(known) or 'none'}."
            )
        if key in entries:
            raise TerraburnError(f"{parameter} names '{name}' twice. Give it one entry.")
        entries[key] = entry
    return entries
