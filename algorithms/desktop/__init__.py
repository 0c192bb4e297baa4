"""What only the QGIS desktop needs. `qgis_process` and standalone scripts never import it."""
