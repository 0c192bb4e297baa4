"""GDAL's creation options, as people give them and as GDAL takes them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Union

from ..errors import TerraburnError

CreationOptions = Union[str, Iterable[str], Mapping[str, object], None]
_KEY = re.compile(r"[^\s\0\ud800-\udfff,;]+")
_UNFIT = re.compile(r"[\0\ud800-\udfff]")


def parse_options(given: CreationOptions) -> dict[str, str]:
    options = {}
    for item in _items(given):
        if isinstance(item, str) and not item.strip():
            continue
        key, equals, value = (part.strip() for part in str(item).partition("="))
        # GDAL would end a value at a zero byte, and cannot be given what is not UTF-8.
        is_option = isinstance(item, str) and equals and _KEY.fullmatch(key) and not _UNFIT.search(value)
        if not is_option:
            raise TerraburnError(f"CREATION_OPTIONS: cannot read {item!r}. Write them like COMPRESS=ZSTD|PREDICTOR=2.")
        options[key.upper()] = value
    return options


def as_list(options: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]


def _items(given: CreationOptions) -> Iterable[object]:
    if isinstance(given, Mapping):
        return as_list(given)
    if isinstance(given, str):
        without_flags = re.sub(r"(^|\s)-co\s", " ", given.rstrip(",; "))  # As copied from a command line.
        # QGIS puts bars between options. Other separators count only before a key, since a value may hold them.
        return re.split(r"\||[,;\s]+(?=\w+\s*=)", without_flags)
    if given is None:
        return []
    return given if isinstance(given, Iterable) else [given]
