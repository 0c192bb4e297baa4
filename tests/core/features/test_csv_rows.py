from pathlib import Path

import pytest
import shapely

from terraburn.core import TerraburnError, burn_features, zonal_statistics
from terraburn.core.features import source

from helpers import raster, read


def table_of(text):
    Path("sites.csv").write_text(text, "utf-8")
    return zonal_statistics(raster("v.tif", [1, 2, 4], crs=None), zones="sites.csv")


def burned(text):
    Path("sites.csv").write_text(text)
    burn_features(raster("dem.tif", [9.0, 9.0, 9.0]), "sites.csv", "out.tif", method="constant", burn_value="level")
    return read("out.tif")[0].tolist()


def test_blank_rows_are_no_features():
    table = table_of('name,x,y\n\n"a\n\nb",0.5,-0.5\n,,\n   \nc,2.5,-0.5\n,,\n')
    assert (table["name"].tolist(), table["v_sum"].tolist(), table.warnings) == (["a\n\nb", "c"], [1, 4], [])


def test_features_are_numbered_without_the_blank_rows_of_earlier_batches(monkeypatch):
    monkeypatch.setattr(source, "USUAL_LIMIT", source.BatchLimit(1, 1))
    assert burned("x,y,level\n,,\n0.5,-0.5,1\n,,\n2.5,-0.5,3\n,,\n") == [1, 9, 3]
    with pytest.raises(TerraburnError, match="field 'level' for feature number 2"):
        burned("x,y,level\n,,\n0.5,-0.5,1\n,,\n2.5,-0.5,3 m\n")


@pytest.mark.parametrize("row", ["b,,", "b,NA,NA", "b,1.5,", "b"])
def test_a_row_without_coordinates_keeps_its_zone_and_is_named(row):
    table = table_of(f"name,x,y\na,0.5,-0.5\n{row}\n")
    assert table["cells"].tolist() == [1, 0]
    assert "lack their coordinates and get no cells, the first being line 3" in table.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x,y\na,1,5,-0,5\n", "Line 2 .* has 5 cells, but the first line names 3"),
        ("name,x,y\nOmsk, 7,1.5,-0.5\n", "Line 2 .* has 4 cells"),
        ("name,x,y\n-,m,m\na,1.5,-0.5\n", "line 2 .* 'm' in the column 'x' is not a number"),
        ("name,lon,lat\na,1,2\nb,12°30'E,2\n", "line 3 .* '12°30'E' in the column 'lon' is not a number"),
        ("name,x,y,z\na,1,2,3 m\n", "'3 m' in the column 'z' is not a number"),
        ("name;x;y\na;1.234,5;2\n", "'1.234,5' in the column 'x' is not a number"),
        ('name,x,y\na,"530,012","180,250"\n', "'530,012' in the column 'x' may have a separator of thousands"),
        ("name;x;y\na;530.012;2\nb;1,5;2\n", "'530.012' in the column 'x' may have a separator of thousands"),
        ("name,x,y\na,007.5,2\n", "'007.5' and '2' on line 2 .* leading zeros"),
        ('name,WKT\na,"POLYGON ((0 0, 1 0, 1"\n', "line 2 .* in the column 'WKT' is no geometry"),
        ("name,x,y\na\0,1.5,2\n", "Line 2 .* NUL"),
    ],
)
def test_a_row_that_could_be_misread_is_named(text, message):
    with pytest.raises(TerraburnError, match=message):
        table_of(text)


def test_values_may_have_decimal_commas_between_semicolons_unless_points_occur_too():
    assert burned("x;y;level\n0,500;-0,5;1,5\n2,5;-0,5;3\n") == [1.5, 9, 3]
    for text in ("x;y;level\n0,5;-0,5;1,5\n2,5;-0,5;1.250\n", 'x,y,level\n0.5,-0.5,"1,250"\n'):
        with pytest.raises(TerraburnError, match=r"field 'level' for feature number 1 .* decimal comma"):
            burned(text)


def test_a_detailed_polygon_fits_in_a_cell():
    wkt = shapely.segmentize(shapely.box(0, -1, 2, 0), 3e-4).wkt
    assert len(wkt) > 2**17
    assert table_of(f'WKT,name\n"{wkt}",a\n')["v_sum"].tolist() == [3]
