import numpy as np
import pytest

from terraburn.core import TerraburnError, parsing


@pytest.mark.parametrize("typed", ["1:225.5,3:210", " 1 : 225.5 ; 3:210 ", "3:210 1:225.5,", {1: 225.5, "3": "210"}])
def test_burn_values_as_typed(typed):
    assert parsing.values_by_class("P", typed) == [((1, 1), 225.5), ((3, 3), 210)]


@pytest.mark.parametrize("typed", ["225,5", "1:225,5", "1:225,5;3:210"])
def test_a_decimal_comma_is_named(typed):
    with pytest.raises(TerraburnError, match="decimal comma"):
        parsing.values_by_class("P", typed)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1,3,10-12", [(1, 1), (3, 3), (10, 12)]),
        (" 1; 10 \u2013 12 ", [(1, 1), (10, 12)]),
        ("-5--1 -7", [(-5, -1), (-7, -7)]),
        ("1e-3,\u22122", [(0.001, 0.001), (-2, -2)]),
        ([np.int64(2**53 + 1), "4-5", range(1, 23)], [(2**53 + 1, 2**53 + 1), (4, 5), (1, 22)]),
        (7, [(7, 7)]),
        (" ", []),
    ],
)
def test_intervals(typed, expected):
    assert parsing.intervals("P", typed) == expected


@pytest.mark.parametrize(
    ("parse", "typed", "message"),
    [
        (parsing.intervals, "12-10", "backwards"),
        (parsing.intervals, "water", "not a number"),
        (parsing.number, "inf", "not a number"),
        (parsing.number_list, "2,5;97,5", "decimal comma"),
        (parsing.values_by_class, "1:2,1:3", "more than one value"),
        (parsing.values_by_class, "1:2,x", "no class"),
        (parsing.by_name, "year", "cannot read"),
        (parsing.by_name, "a=1,b=2", "cannot read"),
        (parsing.by_name, "a=1;a=2", "twice"),
    ],
)
def test_errors_name_the_parameter(parse, typed, message):
    with pytest.raises(TerraburnError, match=f"^P.*{message}"):
        parse("P", typed)
