import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn

from helpers import UTM, raster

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
    [("Meters above sea level", 1), ("feet", 0.3048), ("US survey foot", SURVEY_FOOT), ("Foot_US", SURVEY_FOOT)],
)
def test_the_bands_unit_comes_before_the_vertical_crs(unit, metres):
    assert metres_per_height(f"{UTM}+8228", unit) == (metres, [])


@pytest.mark.parametrize(("crs", "metres"), [(f"{UTM}+6360", SURVEY_FOOT), (f"{FEET_CRS}+5703", 1), (UTM, 1)])
def test_the_vertical_crs_or_else_metres(crs, metres):
    assert metres_per_height(crs) == (metres, [])


@pytest.mark.parametrize(("crs", "unit", "cause"), [(FEET_CRS, "", "is in feet"), (UTM, "fathom", "'fathom'")])
def test_a_guess_is_a_warning(crs, unit, cause):
    metres, (warning,) = metres_per_height(crs, unit)
    assert (metres, cause in warning, "Z_UNIT" in warning) == (1, True, True)


def test_the_warning_comes_only_with_a_volume():
    dem, mask = raster("dem.tif", [10.0, -1], nodata=-1, crs=FEET_CRS), raster("mask.tif", [1, 1], crs=FEET_CRS)
    assert burn(dem, mask, "out.tif", fill_voids=True).warnings == []
    assert "Z_UNIT" in burn(dem, mask, "out.tif", offset=1).warnings[0]


def test_an_unknown_unit_is_refused():
    with pytest.raises(TerraburnError, match="Z_UNIT cannot be 'yards'"):
        metres_per_height(UTM, z_unit="yards")
