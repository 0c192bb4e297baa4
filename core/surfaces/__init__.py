"""Burning a surface: a raster, or a TIN that is made from a survey, within areas.

1. **Read** the areas with the DEM on their outlines (`areas.py`), and the survey (`survey.py`).
2. **Triangulate** each area's survey together with its outline (`tin.py`). Along a centre line, lines that follow the
   river are first drawn between the cross sections (`centerline.py`), and join the survey.
3. **Paint** each tile from its triangles or from the raster, and blend that into the DEM (`paint.py`).

Shapes are in cells. Where distances and angles matter, they are in a `Plane`, in which cells of any shape are true.
"""
