"""Parameters as people type them or as Python values, checked and made uniform.

A function that may refuse its value takes the parameter's `name`, for its message.
"""

from __future__ import annotations

import math
import numbers
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sized
from decimal import Decimal
from typing import NamedTuple, Union

from .errors import TerraburnError

Number = Union[int, float]
Interval = tuple[Number, Number]  # Both ends included.

LAYER_MARK = "|layername="  # Between a file and one of its layers, as in QGIS.
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_WHOLE_NUMBERS = range(-(2**63), 2**64)  # All that a cell can hold.
_DASHES = str.maketrans("\u2212\u2013", "--")  # The minus sign and the en dash, as word processors write them.


class ClassValue(NamedTuple):
    classes: Interval
    value: float


def is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, Sized) and len(value) == 0)


def is_zero(value: object) -> bool:
    """Whether it is the number 0. The name of a field is not, nor is a sequence with a number for each feature."""
    try:
        return number("", value) == 0
    except TerraburnError:
        return False


def choice(name: str, value: object, choices: Collection[str]) -> str:
    text = str(value).strip().lower()
    if text not in choices:
        raise TerraburnError(f"{name} cannot be '{value}'. Choose from: {', '.join(choices)}.")
    return text


def switch(name: str, value: object) -> bool:
    """Text is read, since `bool("False")` is true."""
    if isinstance(value, str):
        return choice(name, value, ("true", "false")) == "true"
    return bool(value)


def file_name(name: str, value: object) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise TerraburnError(f"{name} cannot be of the type {type(value).__name__}. Give the path of a file.")
    return str(os.fspath(value))


def file_and_layer(source: str) -> tuple[str, str]:
    """The parts of `file.gpkg|layername=lakes`. The layer is empty if none is named."""
    path, _, layer = source.partition(LAYER_MARK)
    return path, layer


def absolute(path: str) -> str:
    """A name that holds in any working directory. GDAL's connection strings keep their form."""
    if os.path.exists(os.path.expanduser(path)):
        return os.path.abspath(os.path.expanduser(path))
    return re.sub(r'"([^"]+)"', lambda quoted: f'"{absolute(quoted[1])}"', path)


def names(value: object) -> list[str]:
    """A list of distinct names, also from `a,b` or `a;b`."""
    items = re.split("[,;]", value) if isinstance(value, str) else _several(value)
    stripped = (str(item).strip() for item in items)
    return list(dict.fromkeys(name for name in stripped if name))


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> Number:
    """A finite number. Whole numbers of up to 64 bits stay `int`, since such a label does not survive `float`."""
    parsed = _read_number(name, value) if isinstance(value, str) else value
    if isinstance(parsed, int) and abs(parsed) > sys.float_info.max:
        raise TerraburnError(f"{name} has a number that is too large to compute with. Give one below 1e308.")
    if not isinstance(parsed, numbers.Real) or not math.isfinite(parsed):
        raise TerraburnError(f"{name}: '{value}' is not a number. Write one like 12 or -0.5.")
    if not low <= float(parsed) <= high:
        valid = f"from {low:g} to {high:g}" if high < math.inf else f"{low:g} or more"
        raise TerraburnError(f"{name} is {parsed}, but must be {valid}.")
    return int(parsed) if isinstance(parsed, numbers.Integral) and int(parsed) in _WHOLE_NUMBERS else float(parsed)


def whole_number(name: str, value: object, low: float, high: float = math.inf) -> int:
    parsed = number(name, value, low, high)
    if parsed != int(parsed):
        raise TerraburnError(f"{name} is {value}, but must be a whole number.")
    return int(parsed)


def number_list(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> list[Number]:
    return [number(name, item, low, high) for item in _items(name, value)]


def edges(name: str, value: object) -> list[Number]:
    """Like `number_list`, but each may be `inf` or `-inf` too."""
    return [_infinity(item) or number(name, item) for item in _items(name, value)]


def intervals(name: str, value: object) -> list[Interval]:
    """`1,3,10-12`, or a list of numbers, such strings and ranges."""
    if isinstance(value, range) and value.step == 1:
        value = [value]
    return [_interval(name, item) for item in _items(name, value)]


def band_numbers(name: str, value: object, count: int) -> list[int]:
    """`1,3,10-12` among `count` bands, each once and in the order given."""
    if isinstance(value, range):
        value = value[: count + 1]  # A longer one has a wrong number by then.
    chosen: dict[int, None] = {}
    for low, high in intervals(name, value):
        for end in (low, high):
            if end != int(end) or not 1 <= end <= count:
                raise TerraburnError(f"{name}: there is no band {end}. Choose whole numbers from 1 to {count}.")
        chosen.update(dict.fromkeys(range(int(low), int(high) + 1)))
    if not chosen:
        raise TerraburnError(f"{name} has no band. Give numbers like 1,3-5.")
    return list(chosen)


def values_by_class(name: str, value: object) -> float | list[ClassValue]:
    """One number for all classes, or `1:225.5,3:210`, or a dict. Classes come sorted."""
    pairs: Iterable[tuple[object, object]]
    if isinstance(value, Mapping):
        pairs = value.items()
    elif isinstance(value, str) and ":" in value:
        pairs = _pairs(name, value)
    else:
        return float(number(name, value))
    entries = sorted({ClassValue(_interval(name, key), float(number(name, level))) for key, level in pairs})
    for earlier, later in zip(entries, entries[1:]):
        _, earlier_end = earlier.classes
        later_start, _ = later.classes
        if later_start <= earlier_end:
            raise TerraburnError(f"{name} gives class {later_start} more than one value. Keep one of them.")
    return entries


def by_name(name: str, value: object) -> dict[str, object]:
    """`year=1-22;driver=1,2`, or a dict. The values are left for the caller to parse."""
    if is_empty(value):
        return {}
    if isinstance(value, Mapping):
        return dict(value)
    entries: dict[str, object] = {}
    # A separator begins a new entry only if a name follows, since it may also stand between one entry's numbers.
    for entry in re.split(r"[;\n](?=[^;\n]*=)", str(value).strip("; \n")):
        key, equals, text = entry.partition("=") if re.match(r'[^=]*=\s*"', entry) else entry.rpartition("=")
        if not equals or "=" in key or not text.strip():
            raise TerraburnError(f"{name}: cannot read '{entry}'. Write it like first=1,2,3;second=4,5.")
        if key.strip() in entries:
            raise TerraburnError(f"{name} names '{key.strip()}' twice. Put its numbers in one list.")
        entries[key.strip()] = text
    return entries


def _infinity(item: object) -> float | None:
    """None if the item is anything else."""
    match = re.fullmatch(r"([-+]?)(?:inf|infinity|\u221e)", str(item).translate(_DASHES).strip().lower())
    return float(f"{match[1]}inf") if match else None


def _read_number(name: str, typed: str) -> Number | None:
    """None if the text is no number."""
    text = typed.translate(_DASHES).strip()
    if re.fullmatch(r"[-+]?\d+,\d+", text):
        raise _decimal_comma(name, text)
    if not re.fullmatch(_NUMBER, text):
        return None
    # `int` itself refuses text of thousands of digits.
    return int(Decimal(text)) if text.lstrip("+-").isdigit() else float(text)


def _pairs(name: str, text: str) -> list[tuple[str, str]]:
    """The class and the value of each item of `1:225.5,3:210`."""
    pairs = []
    for item in _split(re.sub(r"\s*:\s*", ":", text)):
        key, colon, level = item.partition(":")
        if not colon and item.isdigit() and f",{item}" in text:
            raise _decimal_comma(name, text.strip())
        if not colon:
            raise TerraburnError(f"{name}: '{item}' has no class. Write pairs like 1:225.5,3:210.")
        pairs.append((key, level))
    return pairs


def _split(text: str) -> list[str]:
    return [item for item in re.split(r"[,;\s]+", _joined_ranges(text).strip("[]")) if item]


def _joined_ranges(text: str) -> str:
    """A dash with a space after it joins a range; one that only has a space before it is a sign."""
    return re.sub(r"\s*-\s+", "-", text.translate(_DASHES)).strip()


def _items(name: str, value: object) -> Iterable[object]:
    if not isinstance(value, str):
        return _several(value)
    separates_by_semicolons = ";" in value.strip("; ")
    if separates_by_semicolons and re.search(r"\d,\d", value):
        raise _decimal_comma(name, value.strip())
    if _reads_with_decimal_commas(value):
        raise TerraburnError(
            f"{name}: '{value.strip()}' is ambiguous, since a comma in it may be a decimal comma or separate two "
            "items. Use a decimal point, as in 2.5, and the same separator between all items."
        )
    return _split(value)


def _reads_with_decimal_commas(text: str) -> bool:
    """Whether spaces separate its items, and each comma between digits may belong to a number, as in `2,5 97,5`."""
    items = [item.strip(",") for item in _joined_ranges(text).strip("[]; ").split() if item.strip(",")]
    with_commas = [item for item in items if "," in item]
    decimal = r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?"
    are_numbers = all(re.fullmatch(f"{decimal}(?:-{decimal})?", item) for item in with_commas)
    return len(items) > 1 and bool(with_commas) and are_numbers


def _several(value: object) -> Iterable[object]:
    """From no value, one, or a collection."""
    if value is None:
        return []
    # Bytes would be taken for a list of their codes, and an array of no dimensions cannot be iterated.
    is_single = isinstance(value, (bytes, bytearray)) or getattr(value, "ndim", None) == 0
    return value if isinstance(value, Iterable) and not is_single else [value]


def _interval(name: str, item: object) -> Interval:
    ends = (item, item)
    if isinstance(item, range) and item.step == 1:
        ends = (item.start, item.stop - 1)
    elif isinstance(item, str) and (
        match := re.fullmatch(rf"\s*({_NUMBER})\s*-\s*({_NUMBER})\s*", item.translate(_DASHES))
    ):
        ends = (match[1], match[2])
    low, high = (number(name, end) for end in ends)
    if low > high:
        raise TerraburnError(f"{name}: the range '{item}' runs backwards. Write {high}-{low}.")
    return low, high


def _decimal_comma(name: str, text: str) -> TerraburnError:
    return TerraburnError(
        f"{name}: '{text}' seems to hold a decimal comma. Use a decimal point, as in 225.5: commas separate items."
    )
