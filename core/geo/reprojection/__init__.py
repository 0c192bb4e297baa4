"""Reprojecting shapes onto a grid, so that each covers there what it covers in its own CRS, to 1/100 of a cell.

*Source* points are in the CRS of the features. *Cells* are fractional columns and rows of the grid. The *target* is the
grid with a margin, as bounds on its map. `reproject.py` takes these steps:

1. Find the bounds of the target in the source CRS (`bounds.py`).
2. Crop the shapes to those. What misses them is dropped without being transformed.
3. Densify the edges, until straight pieces follow the curves that they are on the grid (`densify.py`).
4. Close the rings that the antimeridian or another edge of the map has cut, and check their insides (`rings.py`).

GDAL's own tools are not exact enough at the poles, at the antimeridian and far from a projection's home. Over random
pairs of very different CRSs, `TransformBounds` left out cells of 1 grid in 12. `GeomTransformer` failed or gave wrong
cells for 1 polygon in 6, though `Segmentize` had cut each into 2,000 edges.
"""
