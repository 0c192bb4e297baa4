"""Lines and points as zones, and results with geometries, in QGIS."""

import pytest
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProperty,
    QgsRenderContext,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source

from helpers import box, raster, vector

ZONAL = "terraburn:zonalstatistics"


def loaded(processing, project, **parameters):
    processing.runAndLoadResults(ZONAL, {"OUTPUT": "TEMPORARY_OUTPUT", "KEEP_GEOMETRY": True, **parameters})
    (layer,) = project.mapLayers().values()
    return layer


def colours_of(layer):
    """That of each feature, or None if it is not drawn."""
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    context.expressionContext().setFields(layer.fields())
    renderer.startRender(context, layer.fields())
    colours = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        symbol = renderer.symbolForFeature(feature, context)
        colours.append(symbol and symbol.color().name())
    renderer.stopRender(context)
    return colours


def test_a_data_defined_width(processing, dem):
    zones = vector("z.gpkg", ["POINT (1.5 -0.5)"] * 2, reach=[0.0, 1.2])
    parameters = {"VALUES": [dem], "WIDTH": QgsProperty.fromExpression("2 * reach"), "OUTPUT": "TEMPORARY_OUTPUT"}
    table = processing.run(ZONAL, parameters | {"ZONES": zones})["OUTPUT"]
    assert table.fields().names() == ["fid", "reach", "cells", "area_m2", "dem_sum", "dem_mean"]
    assert [row["dem_sum"] for row in table.getFeatures()] == [4, 12]
    with pytest.raises(QgsProcessingException, match="WIDTH needs ZONES"):
        processing.run(ZONAL, parameters | {"GROUPERS": [dem]})


@pytest.mark.parametrize("output", ["TEMPORARY_OUTPUT", "./out.gpkg", "./out.shp", "./out.geojson", "./out.fgb"])
@pytest.mark.parametrize(
    ("cells", "colour_count"), [([1 / 3, 2 / 3, 7 / 3], 3), ([5, 5, 5], 1), ([-1, 0, 3], 3), ([-1, -1, -1], 1)]
)
def test_every_zone_is_drawn(processing, project, output, cells, colour_count):
    values = raster("a_long_name.tif", cells, "f8", -1)
    zones = vector("z.gpkg", [box(left, 0, left + 1, 1) for left in range(3)])
    layer = loaded(processing, project, VALUES=[values], ZONES=zones, STATISTICS="mean,count", OUTPUT=output)
    assert layer.renderer().type() == "graduatedSymbol"
    assert layer.fields().names()[-2] in layer.renderer().classAttribute()
    colours = colours_of(layer)
    assert (None in colours, len(set(colours))) == (False, colour_count)


def test_the_map_shows_the_mean(processing, project, dem, polygons):
    layer = loaded(processing, project, VALUES=[dem], ZONES=polygons)
    assert (layer.name(), layer.renderer().classAttribute()) == ("polygons_dem_mean", "dem_mean")


@pytest.mark.parametrize("output", ["TEMPORARY_OUTPUT", "./out.gpkg", "./out.shp"])
def test_a_pivot_shows_its_largest_class_and_names_its_columns(processing, project, polygons, output, monkeypatch):
    monkeypatch.setenv("GDAL_PAM_ENABLED", "YES")  # The names are stored beside the raster.
    with gdal.Open(raster("cover.tif", [1, 2, 2, 3], "u1"), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetCategoryNames(["", "Water", "Forest"])
    parameters = {"GROUPERS": ["cover.tif"], "ZONES": polygons, "PIVOT": "cover", "SHARES": True}
    layer = loaded(processing, project, **parameters, OUTPUT=output)
    assert layer.renderer().classAttribute() == "share_2"
    aliases = {field.name(): field.alias() for field in layer.fields()}
    assert [aliases[name] for name in ("name", "cells_1", "share_2", "share_3")] == [
        "",
        "cells (Water)",
        "share (Forest)",
        "",
    ]


def test_zones_with_several_rows_are_not_coloured(processing, project, mask, polygons):
    layer = loaded(processing, project, GROUPERS=[mask], ZONES=polygons)
    assert (layer.renderer().type(), layer.crs().authid()) == ("singleSymbol", "EPSG:32617")
    assert [row.geometry().boundingBox().xMinimum() for row in layer.getFeatures()] == [0, 2, 2]


def test_mixed_geometries_load(processing, project, dem):
    layer = loaded(processing, project, VALUES=[dem], ZONES=vector("z.gpkg", [box(0, 0, 2, 1), "POINT (3.5 -0.5)"]))
    assert [(row["dem_sum"], row.geometry().area()) for row in layer.getFeatures()] == [(9, 2), (9, 0)]


def test_the_map_feeds_the_next_step_of_a_model(processing, dem, polygons):
    model = QgsProcessingModelAlgorithm("map")
    zonal, centroids = QgsProcessingModelChildAlgorithm(ZONAL), QgsProcessingModelChildAlgorithm("native:centroids")
    zonal.setChildId("zonal")
    centroids.setChildId("centroids")
    for name, value in {"VALUES": dem, "ZONES": polygons, "KEEP_GEOMETRY": True}.items():
        zonal.addParameterSources(name, [Source.fromStaticValue(value)])
    centroids.addParameterSources("INPUT", [Source.fromChildOutput("zonal", "OUTPUT")])
    output = QgsProcessingModelOutput("points")
    output.setChildOutputName("OUTPUT")
    centroids.setModelOutputs({"points": output})
    model.addChildAlgorithm(zonal)
    model.addChildAlgorithm(centroids)
    model.updateDestinationParameters()

    wanted = [int(Qgis.ProcessingSourceType.VectorPolygon)]
    offered = model.availableSourcesForChild("centroids", [], ["outputVector"], wanted)
    assert [source.outputChildId() for source in offered] == ["zonal"]
    points = processing.run(model, {"centroids:points": "TEMPORARY_OUTPUT"})["centroids:points"]
    assert [(row["dem_sum"], row.geometry().asPoint().x()) for row in points.getFeatures()] == [(9, 1), (12, 3)]
