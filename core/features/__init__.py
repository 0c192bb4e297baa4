"""Reading features: geometries as WKB, and attributes as columns."""
