"""The choices of the enum parameters. Saved models hold these strings, and a new choice goes at the end.

The default is 'auto' where there is one, and else the first.

Those of the other burns' METHOD are in `burning.methods`, and those of the zonal STATISTICS in `statistics`.
"""

BURN_STATISTICS = ("min", "max", "mean", "median", "percentile")
SAMPLES = ("interior", "shoreline")
CONNECTIVITIES = ("8", "4")
APPLY = ("always", "lower", "raise")
DATA_TYPES = ("same", "float32", "float64", "auto")
MEASURES = ("auto", "ground", "map")
Z_UNITS = ("auto", "m", "ft", "us-ft", "cm")
BURN_CELL_RULES = ("center", "touched")
ZONAL_CELL_RULES = (*BURN_CELL_RULES, "fraction", "auto")
AREA_WEIGHTS = ("none", "m2", "ha", "km2", "auto")
RESAMPLINGS = ("nearest", "bilinear", "average", "sum", "auto")
BAND_LAYOUTS = ("columns", "rows")
DIRECTIONS = ("auto", "drawn")
RIVER_METHODS = ("cut", "fit")
