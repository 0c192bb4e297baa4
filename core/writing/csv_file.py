"""A table as CSV, formatted a column at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path

import numpy as np

from ..tables.columns import FieldType, field_type, nulls, python_values

_CSVT_TYPES = {
    FieldType.BOOLEAN: "Integer(Boolean)",
    FieldType.INTEGER: "Integer64",
    FieldType.REAL: "Real",
    FieldType.TEXT: "String",
    FieldType.BINARY: "String",
    FieldType.DATE: "Date",
    FieldType.DATE_TIME: "DateTime",
}


def write_csv(path: Path, columns: Mapping[str, np.ndarray], chunks: Iterable[slice]) -> None:
    """Also writes the .csvt from which GDAL and QGIS take the column types."""
    ends = [","] * (len(columns) - 1) + ["\n"]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_text, columns)) + "\n")
        for chunk in chunks:
            fields = [_formatted(column[chunk], end) for column, end in zip(columns.values(), ends)]
            file.write("".join(np.column_stack(fields).ravel().tolist()))
    types = [_CSVT_TYPES[field_type(column)] for column in columns.values()]
    path.with_suffix(".csvt").write_text(",".join(types) + "\n", encoding="utf-8")


def _formatted(column: np.ndarray, end: str) -> np.ndarray:
    """Each entry as text, followed by `end`."""
    if column.dtype.kind == "O":
        return np.array([_text(item) + end for item in column], object)
    # Labels and counts repeat, so each distinct value is formatted once.
    distinct, places = np.unique(np.ma.getdata(column), return_inverse=True)
    if distinct.dtype == bool:
        distinct = distinct.astype(np.uint8)
    formatted = np.array([f"{value}{end}" for value in python_values(distinct)], object)[places]
    formatted[nulls(column)] = end
    return formatted


def _text(item: str | bytes | datetime | None) -> str:
    if item is None:
        return ""
    text = item.hex() if isinstance(item, bytes) else str(item)
    looks_like_a_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]?[\d.]*", text)
    if looks_like_a_formula:  # A spreadsheet would run it.
        text = "'" + text
    needs_quotes = not text or re.search(r'[",;\r\n\t]', text)  # Empty text without them would be NULL.
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text
