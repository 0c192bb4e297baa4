"""netCDF, Zarr, HDF5 and xarray, which are all read by the CF conventions for gridded science data.

A format only describes its raw arrays and attributes as a `Variable`, as `multidimensional` and `xarray_raster` do.
`axes`, `grid` and `times` then find its bands, where its cells lie, and when they hold.
"""
