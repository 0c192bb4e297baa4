import random
import threading
import time
from functools import partial

import pytest

from terraburn.core import Cancelled
from terraburn.core.engine import merging
from terraburn.core.engine.runner import local_threads
from terraburn.core.feedback import Feedback, stop_if_over


def bracketed(parts):
    """Shows the order of all merges."""
    return f"({'+'.join(parts)})"


def test_bulks_are_stacked_and_merged_with_their_like(monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", 2)
    assert merging.fold("abcdefghi", bracketed) == "((((a+b)+(c+d))+((e+f)+(g+h)))+i)"


@pytest.mark.parametrize("threads", [1, 8])
def test_every_state_goes_on_as_if_it_had_not_stopped(threads, monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", 3)
    states = []
    with local_threads(threads, Feedback()) as runner:
        reduce = partial(runner.executor.reduce, str, bracketed, range(40), None)
        expected = reduce(merging.MergeState(), lambda state: states.append(state()))
        assert [reduce(state, lambda _: None) for state in states] == [expected] * 40


@pytest.mark.parametrize("threads", [1, 2, 8, 32])
def test_merges_on_the_pool_keep_the_order_of_a_plain_fold(threads, monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", 3)

    def merge(parts):
        time.sleep(random.random() / 1000)
        return bracketed(parts)

    with local_threads(threads, Feedback()) as runner:
        assert runner.reduce(str, merge, range(200)) == merging.fold(map(str, range(200)), bracketed)


def test_a_merge_that_fails_on_the_pool_ends_the_run(monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", 3)
    with local_threads(8, Feedback()) as runner, pytest.raises(ValueError, match="invalid literal"):
        runner.reduce(str, lambda parts: "".join(parts) if "4" not in parts else int("x"), range(7))


def test_cancel_is_asked_for_during_the_last_merge():
    has_begun = threading.Event()

    def endless(_):
        has_begun.set()
        while True:
            stop_if_over()

    with pytest.raises(Cancelled), local_threads(1, Feedback(lambda *_: not has_begun.is_set())) as runner:
        runner.reduce(str, endless, range(3))


def test_a_limit_has_rows_counted_only_near_it_and_changes_no_merge(monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", 3)
    counted = []

    def merge(parts):
        return [f"({'+'.join(row for part in parts for row in part)})"]

    def reduced(limit):
        with local_threads(2, Feedback()) as runner:
            return runner.reduce(lambda item: [str(item)] * 4, merge, range(50), limit)

    assert reduced(merging.Limit(20, lambda parts: counted.append(parts) or 1)) == reduced(None)
    assert not counted
    assert reduced(merging.Limit(5, lambda parts: counted.append(parts) or 1)) == reduced(None)
    assert counted
