"""Routing flow over a DEM, and what follows from it. No result depends on the tiles.

1. **Surface** (`surface.py`). The DEM is filled, as in `depressions/`, and kept as an intermediate raster.
2. **Directions** (`directions.py`) by the steepest slope, and then across the flats (`flats.py`).
3. **Accumulation** (`accumulation.py`), which also finds the streams (`streams.py`) and places gauges (`gauges.py`).
4. **Catchments** (`catchments.py`), and each cell's height above its stream.

Steps 3 and 4 have one pattern (`drainage.py`; Barnes, 2017). Each tile reports where the water of its edge cells goes.
That makes trees of all edge cells, along which values are carried down or up. Each tile then goes over its cells again,
with the values at its edge known. Areas and lengths are added as whole multiples of a tiny unit, so in any order alike.
"""
