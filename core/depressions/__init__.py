"""Removing depressions, so that water can run from every cell to an outlet without going up.

An *outlet* is a cell at the DEM's edge, beside missing cells that connect with that edge, or under a sink
(`outlets.py`). Other missing cells are *holes*, which water crosses.

1. **Breach** (`breach.py`), unless the method is to fill. Each pit looks for the cheapest way out, on the original DEM
   and without regard to other pits, and is cut as low as moves the least earth. The lowest cut wins at each cell.
2. **Fill** (`fill.py`) the DEM with those cuts, exactly. This alone makes the result drain, so a pit that has found no
   way, or a way into another pit, needs no care.
3. **Report** (`report.py`) the cuts as lines, and the depressions of the original as polygons.
"""
