import threading
from contextlib import closing

import pytest

from terraburn.core.engine.runner import local_threads
from terraburn.core.engine.threads import ThreadExecutor
from terraburn.core.feedback import Feedback
from terraburn.core.parallel import handing_out, in_parallel


def on_threads(threads, task):
    with local_threads(threads, Feedback()) as runner:
        (result,) = runner.map(lambda _: task(), [0])
    return result


def test_idle_threads_help_and_the_order_is_kept():
    all_three = threading.Barrier(3, timeout=60)

    def doubled(number):
        all_three.wait()
        return 2 * number

    assert on_threads(3, lambda: in_parallel(doubled, range(6))) == [0, 2, 4, 6, 8, 10]


def test_no_more_threads_work_than_the_run_has():
    assert len(set(on_threads(1, lambda: in_parallel(lambda _: threading.get_ident(), range(50))))) == 1


def test_an_error_on_any_thread_is_raised():
    with pytest.raises(ZeroDivisionError):
        on_threads(3, lambda: in_parallel(lambda number: 1 / (number - 7), range(20)))


def test_the_runs_own_thread_hands_out_all_its_work():
    with closing(ThreadExecutor(2, Feedback())) as executor, handing_out(executor.start_helpers):
        assert threading.get_ident() not in in_parallel(lambda _: threading.get_ident(), range(20))
        with pytest.raises(ZeroDivisionError):
            in_parallel(lambda number: 1 / (number - 7), range(20))
