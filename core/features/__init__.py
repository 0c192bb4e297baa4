"""Reading features, with geometries as WKB and attributes as columns, and placing them on a grid."""
