"""Reading a raster on another grid by more than its nearest cell. Kernels are imported only once cells are read."""
