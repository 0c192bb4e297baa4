"""The choices of the enum parameters. Saved models hold these strings, and the first of each is its default.

Those of the other burns' METHOD are in `burning.methods`, and those of the zonal STATISTICS in `statistics`.
"""

BURN_STATISTICS = ("min", "max", "mean", "median", "percentile")
SAMPLES = ("interior", "shoreline")
CONNECTIVITIES = ("8", "4")
APPLY = ("always", "lower", "raise")
DATA_TYPES = ("same", "float32", "float64")
MEASURES = ("auto", "ground", "map")
Z_UNITS = ("auto", "m", "ft", "us-ft", "cm")
BURN_CELL_RULES = ("center", "touched")
ZONAL_CELL_RULES = (*BURN_CELL_RULES, "fraction")
AREA_WEIGHTS = ("none", "m2", "ha", "km2")
RESAMPLINGS = ("nearest", "bilinear", "average", "sum")
BAND_LAYOUTS = ("columns", "rows")
DIRECTIONS = ("auto", "drawn")
RIVER_METHODS = ("cut", "fit")
