"""A lower limit on the files that this process may open."""

import os
import resource
from contextlib import contextmanager


@contextmanager
def room_for(files):
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    taken = set(map(int, os.listdir("/dev/fd")))
    free = [number for number in range(len(taken) + files + 1) if number not in taken]
    resource.setrlimit(resource.RLIMIT_NOFILE, (free[files - 1] + 1 if files else 0, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
