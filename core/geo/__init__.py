"""Grids, coordinate systems, true areas and lengths, and the geometries that lie in them."""
