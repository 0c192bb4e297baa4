import math
from dataclasses import dataclass

import numpy as np
import pytest

from terraburn.core import spill
from terraburn.core.geo.grid import Window
from terraburn.core.spill import Unreadable, read_record, write_record
from terraburn.core.statistics import MIN


def round_trip(value):
    with open("record", "w+b") as file:
        write_record(file, value)
        file.seek(0)
        return read_record(file, lambda _: None)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.0, math.inf, math.nan, 0.1, "é\0", b"\xff", (), {}],
        {0: {MIN: np.float32(0.1)}, "list": ["list"], (1, 2): Window(1, 2, 3, 4)},
        [np.empty((0, 3), "u8"), np.array(5), np.array([True]), np.arange(12, dtype="i2").reshape(3, 4).T[::2]],
    ],
)
def test_values_come_back_with_their_types(value):
    assert repr(round_trip(value)) == repr(value)


def test_arrays_come_back_fit_for_the_kernels():
    _, array = round_trip([b"odd", np.arange(3.0)])
    assert (array.flags.aligned, array.flags.writeable, array.flags.c_contiguous) == (True, True, True)


@dataclass
class Unmarked:
    number: int


@pytest.mark.parametrize("value", [Unmarked(1), np.array([None]), np.ma.array([1]), print])
def test_only_storable_things_are_written(value):
    with pytest.raises(TypeError, match="cannot hold"):
        round_trip(value)


@pytest.mark.parametrize("tree", [["Unmarked", 1], ["os.getpid"], ["array", "O", [0]], ["array", "f8", [5]], []])
def test_nothing_else_is_read(tree, monkeypatch):
    monkeypatch.setattr(spill, "_as_tree", lambda *_: tree)
    with pytest.raises(Unreadable):
        round_trip(None)
