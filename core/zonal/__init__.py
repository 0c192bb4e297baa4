"""Zonal statistics: cells grouped by polygons and label rasters, straight into a sparse table."""
