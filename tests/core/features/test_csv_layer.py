import logging
import zipfile
from pathlib import Path

import pytest
import shapely

from terraburn.core import TerraburnError, burn_features, zonal_statistics
from terraburn.core.features import source

from geography import LAT_LON, moved
from helpers import UTM, raster, read, reference
from servers import keep_requests_local, serving


def sums(text, source="sites.csv", encoding="utf-8", **keywords):
    Path("sites.csv").write_bytes(text.encode(encoding))
    table = zonal_statistics(raster("v.tif", [1, 2, 4], **keywords), zones=source, zone_fields="name")
    return dict(zip(table["name"], table["v_sum"]))


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\n007,2.5,-0.5\n",
        "\ufeffX,Y,name\r\n2.5,-0.5,007",
        "name,x,y\r007,2.5,-0.5\r",
        "name;Easting;Northing\n007;2,5;-0,5\n",
        "name\tPOINT_X\tPOINT_Y\n007\t2.5\t-0.5\n",
        "name , x , y \n 007 , 2.5 , -0.5 \n",
        '"name","x","y"\n"007","2,5","-5E-1"\n',
        "name,x,y,2020,name,\n007,2.5,-0.5,1,other,\n",
        'name,WKT,x,y\n007,"POINT (2.5 -0.5)",0.5,-0.5\n',
        'name,geometry\n007,"POINT (2.5 -0.5)"\n',
    ],
)
def test_the_usual_columns_give_geometries_and_ids_stay_text(text):
    assert sums(text) == {"007": 4}


def test_columns_that_the_user_names_win():
    text = "name,x,y,lon,lat,Восток\na,0.5,-0.5,1.5,-0.5,2.5\n"
    with pytest.raises(TerraburnError, match=r"columns 'x' and 'lon'.*option:X_POSSIBLE_NAMES"):
        sums(text)
    assert sums(text, "sites.csv|option:X_POSSIBLE_NAMES=Восток|option:Y_POSSIBLE_NAMES=y*") == {"a": 4}


def test_a_csvt_file_may_name_the_coordinates():
    Path("sites.csvt").write_text("Integer,CoordX,CoordY\n")
    assert sums("name,a,b\n7,2.5,-0.5\n") == {7: 4}


def test_a_file_without_a_header_is_read_by_the_places_of_its_columns():
    Path("bare.csv").write_text("2.5,-0.5\n0.5,-0.5\n")
    source = "bare.csv|option:HEADERS=NO|option:X_POSSIBLE_NAMES=field_1|option:Y_POSSIBLE_NAMES=field_2"
    assert zonal_statistics(raster("v.tif", [1, 2, 4]), zones=source)["v_sum"].tolist() == [4, 1]


@pytest.mark.parametrize("first", ["Sites of 2020", "sep=,", "Sites,,", ""])
def test_a_line_above_the_header_is_named(first):
    with pytest.raises(TerraburnError, match=f"its first line, '{first}', names no columns.*Delete any lines above"):
        sums(f"{first}\nname,x,y\na,2.5,-0.5\n")


def test_utf_16_is_named():
    with pytest.raises(TerraburnError, match=r"UTF-16.*Save it as CSV in UTF-8"):
        sums("name\tx\ty\na\t2.5\t-0.5\n", encoding="utf-16")


def test_longitude_and_latitude_are_in_wgs_84_unless_a_prj_file_says_otherwise(caplog):
    transform = (500_000, 100, 0, 4_000_000, 0, -100)
    lon, lat = moved(500_250, 3_999_950, UTM, LAT_LON)
    with caplog.at_level(logging.INFO, "terraburn"):
        assert sums(f"name,Latitude,Longitude\na,{lat},{lon}\n", transform=transform) == {"a": 4}
    assert "taken to be in WGS 84" in caplog.text
    Path("sites.prj").write_text(reference(UTM).ExportToWkt())
    assert sums("name,lat,lon\na,3999950,500150\n", transform=transform) == {"a": 2}


def test_a_column_z_gives_the_heights():
    Path("spots.csv").write_text("x,y,z,height\n1.5,-0.5,7.5,30\n")
    burn_features(raster("dem.tif", [9.0, 9.0]), "spots.csv", "out.tif", method="z")
    assert read("out.tif").tolist() == [[9, 7.5]]


def test_a_csv_in_an_archive():
    with zipfile.ZipFile("sites.zip", "w") as archive:
        archive.writestr("inner.csv", "name,x,y\na,2.5,-0.5\n")
    assert sums("", "/vsizip/sites.zip") == {"a": 4}


@pytest.mark.parametrize("gives_ranges", [True, False])
def test_a_csv_on_a_server(monkeypatch, gives_ranges):
    with serving() as server:
        keep_requests_local(monkeypatch, server)
        server.gives_ranges = gives_ranges
        assert sums('name,WKT\na,"POINT (2.5 -0.5)"\n', f"http://{server.host}/sites.csv") == {"a": 4}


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
