"""Burning: regions from a mask or from features, a level for each, and the DEM painted with it.

A *region* is what gets a level: the connected cells of one mask value, or one feature, or the features that
REGION_FIELDS joins. A *shared* region may have cells, or shore, in more than one tile.

1. **Survey** (`mask.py`, `features.py`). Find the tiles that hold regions, and number the shared ones. A mask is
   labelled tile by tile, and its regions are joined across the seams. Features need no labelling, since their extent
   tells whether they are shared.
2. **Measure** the shared regions, in the tiles that have any, if the method needs a statistic (`statistics.py`).
3. **Paint** (`run.py`). Find all regions of a tile, measure those that lie inside it, and look up the shared ones. The
   method (`methods.py`) gives their runs levels, which are painted on the tile's cells. Where features overlap, each
   cell's winning level is settled first, so no cell is painted twice.

What does not depend on regions is in `core/dem/`, which every job on a DEM uses.
"""
