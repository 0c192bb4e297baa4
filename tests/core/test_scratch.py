import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from terraburn.core.scratch import try_lock

LOCK = Path("lock")


def test_threads_that_come_and_go_never_hold_it_together():
    def holders_seen(number):
        with try_lock(LOCK) as is_free:
            if not is_free:
                return 0
            Path(f"{number}.in").touch()
            count = len(list(Path().glob("*.in")))
            Path(f"{number}.in").unlink()
            return count

    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(holders_seen, range(1000))) == 1
    assert os.listdir() == []


def test_it_ends_with_a_process_that_is_killed(child_environment):
    code = (
        "from pathlib import Path; from terraburn.core.scratch import try_lock\n"
        "with try_lock(Path('lock')) as is_free: print(is_free, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=child_environment, text=True, **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        with try_lock(LOCK) as is_free:
            assert not is_free
        holder.kill()
    assert LOCK.exists()
    with try_lock(LOCK) as is_free:
        assert is_free
    assert not LOCK.exists()


def test_a_disk_without_locks_is_still_usable(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with try_lock(LOCK) as is_free:
        assert is_free
    assert not LOCK.exists()
