"""Writing rasters and charts, and staging any output, so that it is either whole or not there."""
