"""The parameters that call rasters by name, rewritten for a copied command, which has files and not layers."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.address import Address
from ..core.parsing import by_name, is_empty
from ..core.tables.columns import distinct_names
from ..core.zonal.naming import WEIGHTS_MARK, marks_of
from .parameters import Parameters
from .rasters import ListedRaster

Layers = Sequence[ListedRaster]


def naming_rasters(parameters: Parameters) -> dict[str, str]:
    """Those of the parameters that are typed and may name a raster."""
    given = {name: parameters.get(name) for name in ("GROUP_VALUES", "BINS", "NODATA", "BANDS", "PIVOT")}
    return {name: text for name, text in given.items() if isinstance(text, str) and not is_empty(text)}


def without_layer_names(typed: dict[str, str], values: Layers, groupers: Layers, weights: Layers) -> dict[str, str]:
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
