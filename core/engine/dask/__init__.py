"""All that knows of Dask: rasters that are Dask arrays, and running tasks on a cluster."""
