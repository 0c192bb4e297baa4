"""What every job on a DEM shares. A job makes a `plan`, runs it as an `edit`, and its tasks `paint` the tiles."""
