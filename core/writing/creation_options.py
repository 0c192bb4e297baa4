"""GDAL's creation options, as people give them and as GDAL takes them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Union

from ..errors import TerraburnError

CreationOptions = Union[str, Iterable[str], Mapping[str, object], None]


def parse_options(given: CreationOptions) -> dict[str, str]:
    options = {}
    for item in _items(given):
        if not item.strip():
            continue
        key, equals, value = item.partition("=")
        if not equals:
            raise TerraburnError(f"CREATION_OPTIONS: cannot read '{item}'. Write them like COMPRESS=ZSTD|PREDICTOR=2.")
        options[key.strip().upper()] = value.strip()
    return options


def as_list(options: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]


def _items(given: CreationOptions) -> Iterable[str]:
    if isinstance(given, Mapping):
        return as_list(given)
    if isinstance(given, str):
        without_flags = re.sub(r"(^|\s)-co\s", " ", given.rstrip(",; "))  # As copied from a command line.
        # QGIS puts bars between options. Other separators count only before a key, since a value may hold them.
        return re.split(r"\||[,;\s]+(?=\w+\s*=)", without_flags)
    return given or []
