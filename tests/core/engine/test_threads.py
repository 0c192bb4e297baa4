import random
import threading
import time

import pytest

from terraburn.core import Cancelled
from terraburn.core.engine import runner as runner_module
from terraburn.core.engine.runner import local_threads
from terraburn.core.feedback import Feedback, stop_if_over


def test_results_come_in_order_and_tasks_do_not_run_far_ahead():
    started = []
    with local_threads(3, Feedback()) as runner:
        for expected, result in enumerate(runner.map(lambda item: started.append(item) or item, range(200))):
            assert result == expected
            assert len(started) <= expected + 8


def test_cancel_is_asked_for_while_a_task_is_busy():
    asked = threading.Event()
    with local_threads(1, Feedback(lambda *_: bool(asked.set()))) as runner, pytest.raises(Cancelled):
        list(runner.map(lambda _: asked.wait(), range(3)))


def test_a_busy_task_learns_that_its_run_is_over():
    started = threading.Event()

    def endless(_):
        started.set()
        while True:
            stop_if_over()

    with pytest.raises(Cancelled), local_threads(2, Feedback(lambda *_: not started.is_set())) as runner:
        list(runner.map(endless, range(3)))
    with local_threads(2, Feedback()) as runner:
        assert list(runner.map(lambda _: stop_if_over(), range(2))) == [None, None]


@pytest.mark.parametrize("threads", [1, 2, 8, 32])
def test_merges_on_the_pool_keep_the_order_of_a_plain_fold(threads, monkeypatch):
    monkeypatch.setattr(runner_module, "BULK_PARTS", 3)

    def merge(parts):
        time.sleep(random.random() / 1000)
        return f"({'+'.join(parts)})"

    with local_threads(threads, Feedback()) as runner:
        assert runner.reduce(str, merge, range(200)) == runner_module.fold(map(str, range(200)), merge)


def test_a_merge_that_fails_on_the_pool_ends_the_run(monkeypatch):
    monkeypatch.setattr(runner_module, "BULK_PARTS", 3)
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
    monkeypatch.setattr(runner_module, "BULK_PARTS", 3)
    counted = []

    def merge(parts):
        return [f"({'+'.join(row for part in parts for row in part)})"]

    def reduced(limit):
        with local_threads(2, Feedback()) as runner:
            return runner.reduce(lambda item: [str(item)] * 4, merge, range(50), limit)

    assert reduced(runner_module.Limit(20, lambda parts: counted.append(parts) or 1)) == reduced(None)
    assert not counted
    assert reduced(runner_module.Limit(5, lambda parts: counted.append(parts) or 1)) == reduced(None)
    assert counted
