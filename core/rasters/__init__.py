"""Reading rasters: what a source offers, what its cells mean, and how it is cut into tiles."""
