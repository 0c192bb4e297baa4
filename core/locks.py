"""Keeping two runs apart, whether they are threads or processes.

The lock is the operating system's, so it ends with a process that is killed. A file that is left blocks nothing.
"""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike `lockf`, it also keeps out another thread.


_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Whether the lock was free, and is now held. Its file is made for that, and removed at the end."""
    file = _locked_file(path)
    if file is None:
        yield False
        return
    try:
        yield True
    finally:
        try:
            with file:
                path.unlink()  # While it is held, or it might be the next holder's file that goes.
        except OSError:
            with suppress(OSError):  # Windows removes a file only when nobody has it open.
                path.unlink()


def _locked_file(path: Path) -> BinaryIO | None:
    while True:
        file = path.open("ab")
        try:
            _lock(file)
        except OSError as error:
            if error.errno in _NO_LOCKS:  # The shared disk of a cluster may have none, and must still be usable.
                return file
            file.close()
            return None
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()  # Its last holder has removed it meanwhile.
