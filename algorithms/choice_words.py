"""How the dialogs show each choice. Scripts and saved models hold the strings on the left.

Messages and the manual name a choice by its string, so the words begin with it, or spell it out.
"""

from __future__ import annotations

WORDS = {
    "METHOD": {
        "statistic": "Statistic: flatten each region to a level of the DEM",
        "constant": "Constant: write the burn value",
        "relative": "Relative: lower the DEM by the burn value",
        "z": "Z: write the heights of the geometry",
        "ends": "Ends: run each line straight between its ends",
        "cut": "Cut: only lower what is in the way",
        "fit": "Fit: cut and fill as little as possible",
    },
    "STATISTIC": {
        "min": "Minimum",
        "max": "Maximum",
        "mean": "Mean",
        "median": "Median",
        "percentile": "Percentile",
    },
    "SAMPLE": {
        "interior": "Interior: the cells of the region",
        "shoreline": "Shoreline: the cells around the region",
    },
    "CONNECTIVITY": {
        "8": "8: cells that share a side or a corner",
        "4": "4: cells that share a side",
    },
    "APPLY": {
        "always": "Always, up or down",
        "lower": "Lower them only",
        "raise": "Raise them only",
    },
    "DATA_TYPE": {
        "same": "Same as the DEM",
        "float32": "Float32",
        "float64": "Float64",
        "auto": "Automatic: the DEM's, unless it would round a depth",
    },
    "MEASURE": {
        "auto": "Automatic: the map, unless it distorts",
        "ground": "Ground: the ellipsoid",
        "map": "Map: the plane of the CRS",
    },
    "Z_UNIT": {
        "auto": "Automatic: as the DEM declares",
        "m": "Metres",
        "ft": "Feet",
        "us-ft": "US survey feet",
        "cm": "Centimetres",
    },
    "CELL_RULE": {
        "center": "Center: those whose centre is inside",
        "touched": "Touched: all that it overlaps",
        "fraction": "Fraction: each by the share that is covered",
        "auto": "Automatic: fraction if a zone is small, else center",
    },
    "AREA_WEIGHT": {
        "none": "None: do not weigh by area",
        "m2": "Square metres",
        "ha": "Hectares",
        "km2": "Square kilometres",
        "auto": "Automatic: in means, but not in sums",
    },
    "RESAMPLING": {
        "nearest": "Nearest cell",
        "bilinear": "Bilinear",
        "average": "Average",
        "sum": "Sum, which keeps totals",
        "auto": "Automatic: keep both values and totals",
    },
    "BAND_LAYOUT": {
        "columns": "Columns: one for each band",
        "rows": "Rows: one for each band",
    },
    "DIRECTION": {
        "auto": "Automatic: turn the lines that were drawn upstream",
        "drawn": "Drawn: from each line's first vertex to its last",
    },
}
