"""Reading rasters of any kind, on their own grid or on a job's.

`opening.open_raster` turns what a user gives into a `source.RasterSource`, which is all that the jobs know of it.
"""
