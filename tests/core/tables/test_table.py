import numpy as np
import pytest
import sparse

from terraburn.core import TerraburnError, zonal_statistics

from helpers import box, raster, vector


@pytest.fixture
def table():
    groupers = [raster("year.tif", [2001, 2001, 2022, 0], "i2", 0), raster("driver.tif", [1, 5, 5, 5], "u1")]
    return zonal_statistics(raster("v.tif", [1.0, 2, 3, 4]), groupers, keep_missing=True)


def test_to_pandas_has_nullable_labels(table):
    frame = table.to_pandas()
    assert (str(frame.year.dtype), frame.year.isna().tolist()) == ("Int64", [False, False, False, True])


def test_to_xarray_is_sparse(table):
    dataset = table.to_xarray()
    assert isinstance(dataset.v_sum.data, sparse.COO)
    assert dataset.v_sum.data.todense().tolist() == [[1, 2], [0, 3], [0, 4]]
    assert np.isnan(dataset.v_mean.data.todense()[1, 0])
    assert (dataset.v_sum.dims, dataset.driver.values.tolist()) == (("year", "driver"), [1, 5])


@pytest.mark.sweep  # sparse compiles for seconds.
def test_to_xarray_can_be_reduced_and_selected_by_label(table):
    assert table.to_xarray().v_sum.sum("year").sel(driver=5).data == 9


def test_features_are_a_dimension():
    zones = vector("z.gpkg", [box(0, 0, 1, 1), None], name=["a", "a"])
    dataset = zonal_statistics(groupers=raster("g.tif", [4]), zones=zones).to_xarray()
    assert (dataset.cells.dims, dataset.cells.data.todense().tolist()) == (("feature", "g"), [[1, 0], [0, 0]])


def test_an_unknown_column_lists_the_known(table):
    with pytest.raises(KeyError, match="year, driver, cells"):
        table["v_max"]


def test_write_spares_the_inputs(table):
    with pytest.raises(TerraburnError, match="is an input"):
        table.write("v.tif")
