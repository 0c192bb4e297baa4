"""The CF conventions for gridded science data, applied alike to netCDF, Zarr, HDF5 and xarray."""
