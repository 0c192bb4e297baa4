"""The Earth: coordinate systems, grids on them, and true areas and lengths."""
