import numpy as np
import pytest

from terraburn.core.rasters.band import Band
from terraburn.core.rasters.formulas import operations
from terraburn.core.rasters.formulas.syntax import parse_formulas

N = np.nan
OPERANDS = {"a": [4, -2.5, 0, N, 1], "b": [2, 0, N, 0, 1]}


def computed(text, bands=None, **operands):
    (formula,) = parse_formulas("F", {"f": text})
    arrays = [np.array((operands or OPERANDS)[one.name], ndmin=2) for one in formula.operands]
    bands = bands or [Band(1, one.dtype) for one in arrays]
    cells = [band.cells(one) for band, one in zip(bands, arrays)]
    values, missing = operations.evaluate(formula.steps, bands, cells, np.dtype(float))
    return np.where(False if missing is None else missing, N, values).squeeze()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a+b*2-1", [7, -3.5, N, N, 2]),
        ("a/b", [2, N, N, N, 1]),
        ("1/(a/b)", [0.5, N, N, N, 1]),
        ("a/b>0", [1, N, N, N, 1]),
        ("a%3", [1, 0.5, 0, N, 1]),
        ("a^b", [16, 1, N, N, 1]),
        ("-a^0.5", [-2, N, 0, N, -1]),
        ("(a>0)+(b>0)", [2, 0, N, N, 2]),
        ("a and b", [1, 0, N, N, 1]),
        ("a or b", [1, 1, N, N, 1]),
        ("not a", [0, 0, 1, N, 0]),
        ("a in (4, -2.5)", [1, 1, 0, N, 0]),
        ("0<=a<4", [0, 0, 1, N, 1]),
        ("if(a, a, b)", [4, -2.5, N, N, 1]),
        ("if(b=0, 7, a/b)", [2, 7, N, 7, 1]),
        ("if(a>1, null, 3)", [N, 3, 3, N, 3]),
        ("if(1, a, null) + isnull(null)", [5, -1.5, 1, N, 2]),
        ("isnull(a/b)", [0, 1, 1, 1, 0]),
        ("coalesce(a/b, a, 9)", [2, -2.5, 0, 9, 1]),
        ("min(a, b, 1.5) + max(a, 0)", [5.5, -2.5, N, N, 2]),
        ("abs(floor(a)) + 10*ceil(a)", [44, -17, 0, N, 11]),
        ("round(a)", [4, -3, 0, N, 1]),
        ("bit(a+1, 2)", [1, 1, 0, N, 0]),
        ("sqrt(a)", [2, N, 0, N, 1]),
        ("exp(ln(a)) + log10(100)", [6, N, N, N, 3]),
        ("degrees(atan2(sin(radians(a)), cos(radians(a))))", [4, -2.5, 0, N, 1]),
        ("a*1e308*10", [N, N, 0, N, N]),
    ],
)
def test_operations(text, expected):
    np.testing.assert_allclose(computed(text), expected, rtol=1e-14)


def test_narrow_types_do_not_overflow():
    np.testing.assert_array_equal(computed("(a-b)*a", a=np.uint8([100, 255]), b=np.uint8([200, 0])), [-10000, 65025])


def test_a_number_is_compared_as_the_band_holds_it():
    assert computed("a>=0.7 and a in (0.7, 2)", a=np.float32([0.7, 0.6])).tolist() == [1, 0]
    assert computed("0.3=a", [Band(1, np.dtype("u1"), scale=0.1)], a=np.uint8([3, 4])).tolist() == [1, 0]


def test_strips_join_up(monkeypatch):
    monkeypatch.setattr(operations, "STRIP_CELLS", 8)
    a, b = np.random.default_rng(0).choice([N, 0, 1, 2.5], (2, 7, 3))
    np.testing.assert_array_equal(computed("a-b", a=a, b=b), a - b)
