"""Parameters as people type them or as Python values, checked and made uniform."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Union

from .errors import TerraburnError

Number = Union[int, float]
Interval = tuple[Number, Number]  # Both ends included.

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_DASHES = str.maketrans("\u2212\u2013", "--")


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (hasattr(value, "__len__") and len(value) == 0)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    text = str(value).strip().lower()
    if text not in choices:
        raise TerraburnError(f"{name} cannot be '{value}'. Choose from: {', '.join(choices)}.")
    return text


def switch(name: str, value: Any) -> bool:
    """Text is read, since `bool("False")` is true."""
    return choice(name, value, ("true", "false")) == "true" if isinstance(value, str) else bool(value)


def file_name(name: str, value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise TerraburnError(f"{name} cannot be of the type {type(value).__name__}. Give the path of a file.")
    return str(os.fspath(value))


def absolute(path: str) -> str:
    """A name that holds in any working directory; GDAL's connection strings keep their form."""
    if os.path.exists(os.path.expanduser(path)):
        return os.path.abspath(os.path.expanduser(path))
    return re.sub(r'"([^"]+)"', lambda quoted: f'"{absolute(quoted[1])}"', path)


def names(value: Any) -> list[str]:
    """A list of names, also from `a,b` or `a;b`."""
    items = re.split("[,;]", value) if isinstance(value, str) else [] if value is None else value
    return list(dict.fromkeys(str(item).strip() for item in items if str(item).strip()))


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Number:
    """A finite number. Whole numbers stay `int`, since a 64-bit label does not survive `float`."""
    if isinstance(value, str):
        text = value.translate(_DASHES).strip()
        if re.fullmatch(r"[-+]?\d+,\d+", text):
            raise _decimal_comma(name, text)
        if re.fullmatch(_NUMBER, text):
            value = int(text) if text.lstrip("+-").isdigit() else float(text)
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise TerraburnError(f"{name}: '{value}' is not a number. Write one like 12 or -0.5.")
    if not low <= float(value) <= high:
        valid = f"from {low:g} to {high:g}" if high < math.inf else f"{low:g} or more"
        raise TerraburnError(f"{name} is {value}, but must be {valid}.")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def whole_number(name: str, value: Any, low: float, high: float = math.inf) -> int:
    parsed = number(name, value, low, high)
    if parsed != int(parsed):
        raise TerraburnError(f"{name} is {value}, but must be a whole number.")
    return int(parsed)


def number_list(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> list[Number]:
    return [number(name, item, low, high) for item in _items(name, value)]


def intervals(name: str, value: Any) -> list[Interval]:
    """`1,3,10-12`, or a list of numbers, such strings and ranges."""
    if isinstance(value, range) and value.step == 1:
        value = [value]
    return [_interval(name, item) for item in _items(name, value)]


def values_by_class(name: str, value: Any) -> float | list[tuple[Interval, float]]:
    """One number for all classes, or `1:225.5,3:210`, or a dict."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    elif isinstance(value, str) and ":" in value:
        pairs = []
        for item in _split(re.sub(r"\s*:\s*", ":", value)):
            key, colon, level = item.partition(":")
            if not colon and item.isdigit() and f",{item}" in value:
                raise _decimal_comma(name, value.strip())
            if not colon:
                raise TerraburnError(f"{name}: '{item}' has no class. Write pairs like 1:225.5,3:210.")
            pairs.append((key, level))
    else:
        return float(number(name, value))
    classes = sorted({(_interval(name, key), float(number(name, level))) for key, level in pairs})
    for ((_, end), _), ((start, _), _) in zip(classes, classes[1:]):
        if start <= end:
            raise TerraburnError(f"{name} gives class {start} more than one value. Keep one of them.")
    return classes


def by_name(name: str, value: Any) -> dict[str, Any]:
    """`year=1-22;driver=1,2`, or a dict. The values are left for the caller to parse."""
    if is_empty(value):
        return {}
    if isinstance(value, Mapping):
        return dict(value)
    entries: dict[str, Any] = {}
    for entry in re.split(r"[;\n](?=[^;\n]*=)", str(value).strip("; \n")):
        key, equals, text = entry.rpartition("=")
        if not equals or "=" in key or not text.strip():
            raise TerraburnError(f"{name}: cannot read '{entry}'. Write it like first=1,2,3;second=4,5.")
        if key.strip() in entries:
            raise TerraburnError(f"{name} names '{key.strip()}' twice. Put its numbers in one list.")
        entries[key.strip()] = text
    return entries


def _split(text: str) -> list[str]:
    # A dash with a space after it joins a range; one that only has a space before it is a sign.
    text = re.sub(r"\s*-\s+", "-", text.translate(_DASHES))
    return [item for item in re.split(r"[,;\s]+", text.strip().strip("[]")) if item]


def _items(name: str, value: Any) -> Iterable[Any]:
    if isinstance(value, str):
        if ";" in value.strip("; ") and re.search(r"\d,\d", value):
            raise _decimal_comma(name, value.strip())
        return _split(value)
    return value if isinstance(value, Iterable) else [] if value is None else [value]


def _interval(name: str, item: Any) -> Interval:
    if isinstance(item, range) and item.step == 1:
        ends: Sequence[Any] = (item.start, item.stop - 1)
    else:
        match = re.fullmatch(rf"\s*({_NUMBER})\s*-\s*({_NUMBER})\s*", item) if isinstance(item, str) else None
        ends = match.groups() if match else (item, item)
    low, high = (number(name, end) for end in ends)
    if low > high:
        raise TerraburnError(f"{name}: the range '{item}' runs backwards. Write {high}-{low}.")
    return low, high


def _decimal_comma(name: str, text: str) -> TerraburnError:
    return TerraburnError(
        f"{name}: '{text}' seems to hold a decimal comma. Use a decimal point, as in 225.5: commas separate items."
    )
