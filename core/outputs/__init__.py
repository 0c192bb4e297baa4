"""Writing rasters, so that an output is either whole or not there."""
