"""The choices of the enum parameters. Saved models hold these strings."""

METHODS = ("statistic", "constant", "relative")
FEATURE_METHODS = (*METHODS, "z")
BURN_STATISTICS = ("min", "max", "mean", "median", "percentile")
SAMPLES = ("interior", "shoreline")
CONNECTIVITIES = ("8", "4")
APPLY = ("always", "lower", "raise")
DATA_TYPES = ("same", "float32", "float64")
MEASURES = ("auto", "ground", "map")
Z_UNITS = ("auto", "m", "ft", "us-ft", "cm")
BURN_CELL_RULES = ("center", "touched")
ZONAL_CELL_RULES = (*BURN_CELL_RULES, "fraction")
ZONAL_STATISTICS = ("count", "sum", "mean", "min", "max", "std", "median", "majority", "variety")
