"""Carrying features from their own CRS onto a grid, so that each covers there what it covers in its own.

*Own* points are those in the features' CRS, and *cells* are fractional columns and rows of the grid.

`frame` is the part of the map that matters, and `passage` the way between it and the features' CRS, helped by `cone`.
`features` takes the steps: `cropping` drops what is far away, `tracing` follows the edges as curves, and `rings` closes
what the edge of the map has torn and checks that each ring has its inside on the right side.
"""
