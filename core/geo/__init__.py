"""The Earth: grids, coordinate systems, true areas and lengths, and geometries in them."""
