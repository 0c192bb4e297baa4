from qgis.core import QgsHillshadeRenderer, QgsRasterLayer


def test_results_load_styled(processing, project, dem, mask):
    layer = QgsRasterLayer(dem, "dem")
    layer.setRenderer(QgsHillshadeRenderer(layer.dataProvider(), 1, 123, 45))
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "REGIONS": "TEMPORARY_OUTPUT"}
    processing.runAndLoadResults("terraburn:burn", {"INPUT": layer, "MASK": mask, **outputs})
    burned, regions = sorted(project.mapLayers().values(), key=lambda loaded: loaded.name().lower())
    assert burned.renderer().azimuth() == 123
    assert (regions.renderer().classAttribute(), regions.renderer().ranges()[-1].upperValue()) == ("max_cut", 1)
