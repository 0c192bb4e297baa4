"""Writing rasters and tables, so that an output is either whole or not there."""
