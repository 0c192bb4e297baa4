"""Work in progress on disk: hidden scratch folders beside an output, and the locks that keep two runs apart."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

SCRATCH_PREFIX = ".terraburn-"
_SUFFIX = ".partial"
EARLIER_PREFIX = "earlier-"  # Of the files of an earlier output, which wait here while they are replaced.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder, which is removed at the end.

    On Windows, `tempfile.mkdtemp` will not do. Only its owner may read such a folder, and a file that is moved out of
    it stays that way. And where an access list forbids writing, it tries two billion other names.
    """
    folder = parent / f"{SCRATCH_PREFIX}{secrets.token_hex(5)}{_SUFFIX}"
    folder.mkdir()
    try:
        share_like_parent(folder)
        yield folder
    finally:
        remove_folder(folder)


def discard_abandoned(folder: Path) -> None:
    """Remove the scratch folder of a run that was killed, unless that may hold the only copy of an earlier output."""
    is_scratch_folder = folder.match(f"{SCRATCH_PREFIX}*{_SUFFIX}")
    if is_scratch_folder and not any(folder.glob(f"{EARLIER_PREFIX}*")):
        remove_folder(folder)


def share_like_parent(folder: Path) -> None:
    """A cluster's workers may be other users: open the folder as far as the one around it.

    On Windows it inherits that by itself. All that would be copied there is the read-only mark of folders such as
    Desktop and Documents, which would keep this one from being removed.
    """
    if os.name == "posix":
        with suppress(OSError):
            shutil.copymode(folder.parent, folder)


def remove_folder(folder: Path) -> None:
    """As far as that can be done. It is renamed first, so that a cluster task still at work cannot add to it."""
    doomed = folder.with_suffix(".discarded")
    shutil.rmtree(doomed, ignore_errors=True)  # A run may have been killed at this point.
    try:
        folder.rename(doomed)
    except OSError:
        doomed = folder
    shutil.rmtree(doomed, ignore_errors=True)


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Whether the lock was free, and is now held. Its file is made for that, and removed at the end.

    It keeps out both threads and processes. It is the operating system's, so it ends with a process that is killed,
    and a file that is left blocks nothing.
    """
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


if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike `lockf`, it also keeps out another thread.
