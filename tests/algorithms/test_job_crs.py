import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem as Crs
from qgis.core import QgsCoordinateTransform, QgsDatumTransform, QgsPointXY, QgsProcessingContext, QgsRasterLayer

from geography import LAT_LON, MapGrid
from helpers import box, raster, read, vector

ED50, ETRS89 = "EPSG:4230", "EPSG:25830"
MADRID = MapGrid.around(ETRS89, -3.7, 40.4, 10, (80, 80))


def choosing(source, target, pipeline):
    context = QgsProcessingContext()
    choices = context.transformContext()
    choices.addCoordinateOperation(Crs(source), Crs(target), pipeline)
    context.setTransformContext(choices)
    return context


def burned_square(processing, context, feedback=None):
    """The cells that one square in ED50 takes as a feature, and as a mask."""
    square = vector("square.gpkg", [shapely.box(-3.701, 40.399, -3.699, 40.401)], ED50, f"square{id(context)}")
    mask = raster("mask.tif", np.ones((2, 2), "u1"), transform=(-3.701, 0.001, 0, 40.401, 0, -0.001), crs=ED50)
    common = {"INPUT": MADRID.write("dem.tif", 1.0), "OFFSET": 1, "OUTPUT": "TEMPORARY_OUTPUT"}
    jobs = {
        "burnfeatures": {"FEATURES": f"{square}|layername=square{id(context)}"},
        "burn": {"MASK": mask, "ALIGN": True},
    }
    results = [processing.run(f"terraburn:{job}", common | more, None, feedback, context) for job, more in jobs.items()]
    return [read(result["OUTPUT"]) == 0 for result in results]


@pytest.mark.parametrize("pair", [(ED50, ETRS89), (ETRS89, ED50)])
def test_features_and_masks_both_follow_the_projects_transformation(pair, processing, log):
    pipeline = "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad +step +proj=utm +zone=30 +ellps=GRS80"
    if pair[0] == ETRS89:
        pipeline = (
            "+proj=pipeline +step +inv +proj=utm +zone=30 +ellps=GRS80 +step +proj=unitconvert +xy_in=rad +xy_out=deg"
        )
    as_feature, as_mask = burned_square(processing, choosing(*pair, pipeline), log)
    assert np.array_equal(as_feature, as_mask)
    # This choice has no datum shift, so the square lies in the middle, and PROJ's own choice moves it by 170 m.
    assert np.argwhere(as_mask).mean(axis=0) == pytest.approx([39.5, 39.5], abs=0.3)
    assert log.warnings == []


def test_each_transformation_that_qgis_offers_lands_where_qgis_draws(processing):
    offered = [one for one in QgsDatumTransform.operations(Crs(ED50), Crs(ETRS89)) if one.isAvailable]
    assert len(offered) >= 2
    contexts = [choosing(ED50, ETRS89, one.proj) for one in offered[:3]]
    for context in contexts:
        drawn = QgsCoordinateTransform(Crs(ED50), Crs(ETRS89), context.transformContext()).transform(
            QgsPointXY(-3.7, 40.4)
        )
        as_feature, as_mask = burned_square(processing, context)
        assert np.array_equal(as_feature, as_mask)
        assert MADRID.to_map(*np.argwhere(as_mask).mean(axis=0)[::-1] + 0.5) == pytest.approx(tuple(drawn), abs=5)


def test_a_transformation_whose_grid_is_missing_is_a_warning(processing, log):
    contexts = choosing(ED50, ETRS89, "+proj=hgridshift +grids=absent.tif"), QgsProcessingContext()
    chosen, default = (burned_square(processing, context, log) for context in contexts)
    assert np.array_equal(chosen, default)
    assert ["datum transformation for" in warning for warning in log.warnings] == [True, True]


def test_zonal_rasters_follow_the_projects_transformation(processing, dem):
    labels = raster("labels.tif", [1, 2], "u1", crs="EPSG:26917")
    parameters = {"VALUES": [dem], "GROUPERS": [labels], "ALIGN": True, "OUTPUT": "TEMPORARY_OUTPUT"}
    context = choosing("EPSG:26917", "EPSG:32617", "+proj=affine +xoff=2")
    table = processing.run("terraburn:zonalstatistics", parameters, context=context)["OUTPUT"]
    assert [(row["labels"], row["dem_sum"]) for row in table.getFeatures()] == [(1, 3), (2, 9)]


def test_the_projects_transformation_leads_to_the_finest_grid(processing, dem):
    labels = raster("labels.tif", [[1, 1, 2, 2]] * 2, "u1", transform=(0, 0.5, 0, 0, 0, -0.5), crs="EPSG:26917")
    parameters = {"VALUES": [dem], "GROUPERS": [labels], "ALIGN": True, "OUTPUT": "TEMPORARY_OUTPUT"}
    context = choosing("EPSG:26917", "EPSG:32617", "+proj=affine +xoff=2")
    table = processing.run("terraburn:zonalstatistics", parameters, context=context)["OUTPUT"]
    assert [(row["cells"], row["dem_sum"]) for row in table.getFeatures()] == [(4, 3), (4, 9)]


def test_an_epoch_set_on_the_layer_reaches_the_outputs(processing):
    layer, crs = QgsRasterLayer(raster("dem.tif", [2.0], nodata=0, crs=LAT_LON)), Crs(LAT_LON)
    crs.setCoordinateEpoch(2021.5)
    layer.setCrs(crs)
    parameters = {"INPUT": layer, "MASK": layer, "OUTPUT": "TEMPORARY_OUTPUT", "REGIONS": "TEMPORARY_OUTPUT"}
    result = processing.run("terraburn:burn", parameters)
    with gdal.Open(result["OUTPUT"]) as written:
        assert written.GetSpatialRef().GetCoordinateEpoch() == 2021.5
    assert result["REGIONS"].crs().coordinateEpoch() == 2021.5


def test_measure_and_z_unit(processing, log):
    dem = raster("dem.tif", [2.0], nodata=0, transform=(0, 100, 0, 8_399_738, 0, -100), crs="EPSG:3857")
    features = vector("f.gpkg", [box(0, -9e6, 100, -8e6)], "EPSG:3857")
    common = {"INPUT": dem, "FEATURES": features, "OFFSET": 1, "OUTPUT": "TEMPORARY_OUTPUT", "REGIONS": "memory:"}

    def volume(**more):
        return next(processing.run("terraburn:burnfeatures", common | more, feedback=log)["REGIONS"].getFeatures())[
            "cut_m3"
        ]

    assert (volume(), volume(MEASURE="map", Z_UNIT="ft")) == pytest.approx((2508, 3048), abs=1)
    assert sum("Areas are measured on the ground" in line for line in log.infos) == 1


def test_a_transformation_leads_to_the_grid_of_a_path_in_a_formula(processing):
    pipeline = "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad +step +proj=utm +zone=30 +ellps=GRS80"
    mask = raster("mask.tif", np.ones((2, 2), "u1"), transform=(-3.701, 0.001, 0, 40.401, 0, -0.001), crs=ED50)
    raster("column.tif", np.tile(np.arange(80.0), (80, 1)), transform=MADRID.transform, crs=ETRS89)
    parameters = {"VALUE_FORMULAS": 'x=if(mask, "column.tif", null)', "FORMULA_INPUTS": [mask], "ALIGN": True}
    parameters |= {"GROUPER_FORMULAS": 'all="column.tif">=0', "OUTPUT": "TEMPORARY_OUTPUT"}
    table = processing.run("terraburn:zonalstatistics", parameters, context=choosing(ED50, ETRS89, pipeline))["OUTPUT"]
    assert [row["x_mean"] for row in table.getFeatures()] == pytest.approx([39.5], abs=0.3)
