"""Rasters that are Dask arrays, and running tasks on a cluster. The only way in is `executor.py`."""
