"""Storage curves: the area and the volume below each of some levels, in each zone.

A zone's levels follow from its lowest cell and from where it spills (`levels.py`), so its cells are needed twice. A
zone that lies within one tile is finished there. The others are *shared*, and wait for a second pass (`run.py`).
"""
