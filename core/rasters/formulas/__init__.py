"""Formulas, such as `ndvi=(nir-red)/(nir+red)`: rasters that are computed from others as they are read.

`syntax` reads the text into steps, `operations` says what each step does, and `raster` is the `RasterSource`.
"""
