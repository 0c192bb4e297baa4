import math

import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features, burn_rivers

from helpers import UTM, raster, vector

FEET_CRS, SURVEY_FOOT = "EPSG:2264", 1200 / 3937


def metres_per_height(crs, unit="", **keywords):
    """As the report's volume shows it, and the warnings."""
    raster("dem.tif", [10.0], nodata=-1, crs=crs)
    with gdal.Translate("dem.vrt", "dem.tif") as dataset:
        dataset.GetRasterBand(1).SetUnitType(unit)
    summary = burn("dem.vrt", "dem.tif", "out.tif", offset=1, regions=True, **keywords)
    return pytest.approx(summary.regions["cut_m3"][0] / summary.regions["area_m2"][0], 1e-12), summary.warnings


@pytest.mark.parametrize(("z_unit", "metres"), [("m", 1), ("ft", 0.3048), ("us-ft", SURVEY_FOOT), ("CM", 0.01)])
def test_the_parameter_wins(z_unit, metres):
    assert metres_per_height(FEET_CRS, "mm", z_unit=z_unit) == (metres, [])


@pytest.mark.parametrize(
    ("unit", "metres"),
    [
        ("Meters above sea level", 1),
        ("m NAP", 1),
        ("feet", 0.3048),
        ("US survey foot", SURVEY_FOOT),
        ("Foot_US", SURVEY_FOOT),
    ],
)
def test_the_bands_unit_comes_before_the_vertical_crs(unit, metres):
    assert metres_per_height(f"{UTM}+8228", unit) == (metres, [])


@pytest.mark.parametrize(("crs", "metres"), [(f"{UTM}+6360", SURVEY_FOOT), (f"{FEET_CRS}+5703", 1), (UTM, 1)])
def test_the_vertical_crs_or_else_metres(crs, metres):
    assert metres_per_height(crs) == (metres, [])


@pytest.mark.parametrize(("crs", "unit", "cause"), [(FEET_CRS, "", "is in feet"), (UTM, "fathom", "'fathom'")])
def test_a_doubtful_unit_gives_no_volumes_and_no_slopes(crs, unit, cause):
    metres, (warning,) = metres_per_height(crs, unit)
    assert (math.isnan(metres.expected), cause in warning, "Z_UNIT" in warning) == (True, True, True)
    assert burn("dem.vrt", "dem.tif", "out.tif", offset=1).cut_m3 is None
    lines = vector("lines.gpkg", ["LINESTRING (0.2 -0.5, 0.8 -0.5)"], crs)
    for function, keywords in (
        (burn_features, {"side_slope": 1, "bank_width": 1}),
        (burn_rivers, {"side_slope": 1, "bank_width": 1}),
        (burn_rivers, {"min_slope": 0.1}),
    ):
        with pytest.raises(TerraburnError, match=f"_SLOPE needs the unit of the heights.*{cause}.*Z_UNIT"):
            function("dem.vrt", lines, "out.tif", **keywords)


def test_the_warning_comes_only_with_a_volume():
    dem, mask = raster("dem.tif", [10.0, -1], nodata=-1, crs=FEET_CRS), raster("mask.tif", [1, 1], crs=FEET_CRS)
    assert burn(dem, mask, "out.tif", fill_voids=True).warnings == []
    assert "Z_UNIT" in burn(dem, mask, "out.tif", offset=1).warnings[0]


def test_an_unknown_unit_is_refused():
    with pytest.raises(TerraburnError, match="Z_UNIT cannot be 'yards'"):
        metres_per_height(UTM, z_unit="yards")
