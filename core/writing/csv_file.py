"""A table as CSV, formatted a column at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ..tables.columns import nulls, python_values

_TYPES = {"b": "Integer(Boolean)", "i": "Integer64", "u": "Integer64", "f": "Real", "O": "String"}


def write_csv(path: Path, columns: Mapping[str, np.ndarray], chunks: Iterable[slice]) -> None:
    """Also writes the .csvt from which GDAL and QGIS take the column types."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_text, columns)) + "\n")
        ends = [","] * (len(columns) - 1) + ["\n"]
        for chunk in chunks:
            fields = np.column_stack([_formatted(column[chunk], end) for column, end in zip(columns.values(), ends)])
            file.write("".join(fields.ravel().tolist()))
    types = (_TYPES.get(c.dtype.kind, "Date" if c.dtype == "M8[D]" else "DateTime") for c in columns.values())
    path.with_suffix(".csvt").write_text(",".join(types) + "\n", encoding="utf-8")


def _formatted(column: np.ndarray, end: str) -> np.ndarray:
    if column.dtype.kind == "O":
        texts = ("" if item is None else _text(item.hex() if isinstance(item, bytes) else item) for item in column)
        return np.array([text + end for text in texts], object)
    # Labels and counts repeat, so each distinct value is formatted once.
    distinct, places = np.unique(np.ma.getdata(column), return_inverse=True)
    values = python_values(distinct.view("u1") if distinct.dtype == bool else distinct)
    formatted = np.array([f"{value}{end}" for value in values], object)[places]
    formatted[nulls(column)] = end
    return formatted


def _text(text: str) -> str:
    # A spreadsheet would run this as a formula.
    if text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]?[\d.]*", text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\r\n\t]', text) or not text else text
