import pytest
from qgis.core import QgsHillshadeRenderer, QgsMapRendererSequentialJob, QgsMapSettings, QgsRasterLayer
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor

from helpers import box, raster, vector


def test_results_load_styled(processing, project, dem, mask):
    layer = QgsRasterLayer(dem, "dem")
    layer.setRenderer(QgsHillshadeRenderer(layer.dataProvider(), 1, 123, 45))
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "REGIONS": "TEMPORARY_OUTPUT"}
    processing.runAndLoadResults("terraburn:burn", {"INPUT": layer, "MASK": mask, **outputs})
    burned, regions = sorted(project.mapLayers().values(), key=lambda loaded: loaded.name().lower())
    assert burned.renderer().azimuth() == 123
    assert (regions.renderer().classAttribute(), regions.renderer().ranges()[-1].upperValue()) == ("max_cut", 1)


def test_the_change_loads_with_colours_that_diverge_from_zero(processing, project, dem, mask):
    parameters = {"INPUT": dem, "MASK": mask, "METHOD": "constant", "BURN_VALUES": "1:4.5,2:1"}
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "CHANGE": "TEMPORARY_OUTPUT"}
    result = processing.runAndLoadResults("terraburn:burn", parameters | outputs)
    assert (result["CUT_M3"], result["FILL_M3"]) == (2.5, 0.5)
    renderer = project.mapLayersByName("dem_change")[0].renderer()
    assert (renderer.classificationMin(), renderer.classificationMax()) == (-2, 2)
    block = renderer.block(1, QgsRasterLayer(dem).extent(), 4, 1)
    cut, fill, deep_cut, unchanged = (QColor.fromRgba(block.color(0, column)) for column in range(4))
    assert cut.red() > cut.blue()
    assert fill.blue() > fill.red()
    assert deep_cut.lightness() < cut.lightness()
    assert unchanged.alpha() == 0


def test_no_result_loads_underneath_a_larger_one(processing, project, dem):
    outputs = dict.fromkeys(("OUTPUT", "CHANGE", "BREACHES", "DEPRESSIONS"), "TEMPORARY_OUTPUT")
    processing.runAndLoadResults("terraburn:removedepressions", {"INPUT": dem, **outputs})
    from_the_top = [node.name() for node in project.layerTreeRoot().children()]
    assert from_the_top == ["dem_breaches", "dem_depressions", "dem_change", "dem_drained"]


def test_the_report_of_levees_shows_their_fill(processing, project, dem):
    levees = vector("levees.gpkg", ["LINESTRING (0.5 -0.5, 2.5 -0.5)"])
    outputs = dict.fromkeys(("OUTPUT", "REGIONS"), "TEMPORARY_OUTPUT")
    processing.runAndLoadResults("terraburn:raiselevees", {"INPUT": dem, "FEATURES": levees, "LEVEL": 8, **outputs})
    assert project.mapLayersByName("levees_report")[0].renderer().ranges()[-1].label() == "max_fill: 4 - 5"


def colours_across(layer, count):
    """In the middle of so many equal parts of its width."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setOutputSize(QSize(100 * count, 100))
    settings.setExtent(layer.extent())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return [job.renderedImage().pixelColor(50 + 100 * part, 50).name() for part in range(count)]


@pytest.mark.parametrize("output", ["TEMPORARY_OUTPUT", "map.gpkg", "map.shp"])
def test_a_zone_with_several_rows_shows_its_largest_label(output, processing, project):
    cover = raster("land_cover_2020.tif", [1, 1, 1, 2, 3, 2, 2, 1, 0, 0, 0, 0], "u1", 0)
    zones = vector("zones.gpkg", [box(left, 0, left + 4, 1) for left in (0, 4, 8)])
    parameters = {"GROUPERS": [cover], "ZONES": zones, "KEEP_GEOMETRY": True, "OUTPUT": output}
    processing.runAndLoadResults("terraburn:zonalstatistics", parameters)
    (layer,) = project.mapLayers().values()
    legend = {one.label(): one.symbol().color().name() for one in layer.renderer().categories()}
    assert list(legend) == ["1 (largest land_cover_2020)", "2 (largest land_cover_2020)", "No value"]
    assert colours_across(layer, 3) == list(legend.values())
    assert len(set(legend.values())) == 3


def test_a_zone_with_a_row_for_each_band_shows_the_last(processing, project, polygons):
    bands = raster("rain.tif", [[[1, 1, 9, 9]], [[9, 9, 1, 1]]])
    parameters = {"VALUES": [bands], "ZONES": polygons, "KEEP_GEOMETRY": True, "BAND_LAYOUT": "rows"}
    processing.runAndLoadResults("terraburn:zonalstatistics", parameters | {"OUTPUT": "TEMPORARY_OUTPUT"})
    (layer,) = project.mapLayers().values()
    renderer = layer.renderer()
    assert colours_across(layer, 2) == [renderer.symbolForValue(value).color().name() for value in (9, 1)]
    assert renderer.ranges()[0].label().startswith("rain_mean of the last band: 1")
