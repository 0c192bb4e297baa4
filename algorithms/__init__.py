"""The QGIS side: parameters, layers and sinks in, a call to `core`, results out."""
