"""What every job on a DEM shares: planning it, painting its tiles, and publishing the result."""
