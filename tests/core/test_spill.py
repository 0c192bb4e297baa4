import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from terraburn.core import spill
from terraburn.core.geo.grid import Window
from terraburn.core.spill import SpillFile, Unreadable, read_record, write_record
from terraburn.core.statistics import MIN


def round_trip(value):
    with open("record", "w+b") as file:
        write_record(file, value)
        file.seek(0)
        return read_record(file)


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


@pytest.mark.parametrize("most_bytes_in_memory", [1, 1000, 2**20])
def test_a_spill_file_gives_each_thread_its_own_records_between_appends(most_bytes_in_memory):
    def comes_back(number):
        value = number if number % 3 else (Window(number, 0, 1, 1), np.arange(number), b"x" * number)
        return repr(file.read(file.append(value))) == repr(value) and file.read(first) == "first"

    with closing(SpillFile(Path(), most_bytes_in_memory)) as file, ThreadPoolExecutor(3) as threads:
        first = file.append("first")
        assert all(threads.map(comes_back, range(60)))
    assert not list(Path().iterdir())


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


@pytest.mark.parametrize("most_bytes", [1, 2**20])
def test_spilled_bytes_behave_as_a_list(most_bytes, monkeypatch):
    monkeypatch.setattr(spill, "_MOST_LISTED_BYTES", most_bytes)
    monkeypatch.setattr(spill, "_BYTES_AT_ONCE", 4)
    items = [b"a", b"", b"long enough", b"bc", b"", b"d"]
    listed = spill.SpilledBytes([items[:2], [], items[2:]])
    assert list(listed) == pickle.loads(pickle.dumps(listed)) == items
    for place in (0, -1, np.int64(2), np.s_[1:4], np.s_[4:2], np.s_[9:], np.s_[::-2]):
        assert listed[place] == items[place]
    assert list(spill.SpilledBytes([])) == []
