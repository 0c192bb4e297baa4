"""Burning: regions from a mask or from features, a level for each, and the DEM painted with it."""
