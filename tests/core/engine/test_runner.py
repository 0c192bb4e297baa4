import threading

import pytest

from terraburn.core import Cancelled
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
