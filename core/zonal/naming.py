"""How parameters call the rasters of a zonal run: by title, or a grouper by its place, like #2."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..errors import TerraburnError
from ..parsing import by_name
from ..rasters.chosen_bands import ChosenBands
from ..rasters.source import RasterSource
from ..tables.columns import distinct_names

WEIGHTS_MARK = "#weights"


def titles_of(sources: Iterable[RasterSource]) -> list[str]:
    """Their names, with _2, _3, ... where one repeats."""
    return distinct_names(source.name for source in sources)


def titles_of_bands(sources: Sequence[RasterSource]) -> list[str]:
    """A raster's name, followed by the band's number if its file has several."""
    titles = []
    for name, source in zip(titles_of(sources), sources):
        if len(source.bands) == 1 and not isinstance(source, ChosenBands):
            titles.append(name)
        else:
            titles += [f"{name}_b{band.number}" for band in source.bands]
    return titles


def marks_of(groupers: Sequence[object]) -> list[str]:
    return [f"#{place}" for place in range(1, len(groupers) + 1)]


def by_raster(parameter: str, given: object, names: Sequence[str]) -> dict[str, object]:
    """The entries of a parameter like `rain=1;#1=3`, by their names in lower case. Each must be among `names`."""
    known = list(dict.fromkeys(names))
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
