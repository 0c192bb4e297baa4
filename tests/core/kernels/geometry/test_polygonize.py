import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.polygonize import polygons_of
from terraburn.core.kernels.geometry.wkb import to_wkb
from terraburn.core.kernels.runs import ID, no_runs, union, whole_rows
from terraburn.core.kernels.split_runs import Splitter

from helpers import seeds


@pytest.mark.parametrize("seed", seeds(4, 30))
def test_each_id_is_one_valid_geometry_of_exactly_its_cells(seed):
    random = np.random.default_rng(seed)
    shares = random.dirichlet([1, 3, 1])
    labels = random.choice(3, random.integers(1, 16, 2), p=shares).astype("u1")
    runs, firsts = Splitter([labels], labels > 0).split(whole_rows(labels.shape))
    runs[:, ID] = labels.take(firsts)
    geometries = shapely.from_wkb(to_wkb(polygons_of(union(runs, labels.shape))))
    assert len(geometries) == len(np.unique(runs[:, ID]))
    for number, geometry in zip(np.unique(runs[:, ID]), geometries):
        rows, columns = np.nonzero(labels == number)
        assert geometry.is_valid
        assert geometry.equals(shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1)))


def test_a_rectangle_has_only_its_corners():
    (wkb,) = to_wkb(polygons_of(whole_rows((3, 2))))
    assert shapely.from_wkb(wkb).wkt == "MULTIPOLYGON (((0 3, 2 3, 2 0, 0 0, 0 3)))"


def test_no_runs_give_no_polygons():
    assert to_wkb(polygons_of(no_runs())) == []
