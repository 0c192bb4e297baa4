"""The loops of `core/depressions/`, which work on a DEM's cells and their eight neighbours.

A *terrain* is a float array of heights with a wall of NaN around it, so that every cell has eight neighbours and no
loop tests for the edge. No comparison with NaN holds, so water never enters the wall. Minus infinity is a cell that
water crosses freely. A cell goes by its index in the flattened terrain.
"""
