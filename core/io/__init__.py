"""Everything that talks to GDAL. Imports no kernel, so inputs can be checked without numba."""
