"""The loops that turn polygons, lines and points into cells, and measure distances to them."""
