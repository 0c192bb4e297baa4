"""The folder that holds Terraburn's own numba, ahead of any other on Python's path."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import writing
from ..locks import try_lock
from ..requirements import SetupNeeded, major_and_minor, require_numba
from ..scratch import discard_abandoned, remove_folder, scratch_folder
from .by_hand import instructions
from .wheels import unpack_wheels

_PACKAGES = ("numba", "llvmlite")
_LOCK = ".terraburn-setup.lock"


def folder_in(profile: Path) -> Path:
    """Versions of QGIS share a profile, and each needs the wheels for its own Python and numpy."""
    python = "{}_{}".format(*sys.version_info)
    numpy = "{}_{}".format(*major_and_minor(np.__version__))
    return profile / f"terraburn-py{python}-numpy{numpy}-{platform.machine()}"


def put_on_path(folder: Path) -> None:
    """It need not exist yet."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def take_off_path(folder: Path) -> None:
    with suppress(ValueError):
        sys.path.remove(str(folder))


def install_numba(folder: Path, proxy: str, feedback: Feedback) -> None:
    """Afterwards numba is imported from `folder`. A failure or a cancel leaves nothing."""
    with ExitStack() as cleanup, ExitStack() as undo:
        with writing(str(folder)):
            if not cleanup.enter_context(try_lock(folder.with_name(_LOCK))):
                raise TerraburnError("Another set-up is installing numba. Wait until it has finished.")
            for neighbour in list(folder.parent.iterdir()):  # One may be left by a set-up that was killed.
                discard_abandoned(neighbour)
            scratch = cleanup.enter_context(scratch_folder(folder.parent))
            unpack_wheels(scratch / "new", folder, proxy, feedback)
            if folder.exists():  # What is there does not work, or nothing would be installed.
                os.replace(folder, scratch / "broken")
            undo.callback(remove_folder, folder)
            shutil.move(scratch / "new", folder)  # This copies if a virus scanner keeps it from renaming.
        _load_numba(folder, feedback)
        undo.pop_all()


def _load_numba(folder: Path, feedback: Feedback) -> None:
    if sys.modules.get("numba"):
        feedback.warn("An older numba was loaded before. If another plugin uses numba, restart QGIS.")
    _forget_modules()
    put_on_path(folder)
    try:
        require_numba()
    except SetupNeeded as error:
        _forget_modules()
        raise TerraburnError(
            f"numba was fetched but does not load ({error.__cause__ or error}). Restart QGIS and run the set-up again, "
            f"or install numba by hand. {instructions(folder, None)}"
        ) from error


def _forget_modules() -> None:
    """Of an old numba, or of one whose import failed halfway, so that the next import starts afresh."""
    for name in list(sys.modules):
        if name.partition(".")[0] in _PACKAGES:
            del sys.modules[name]
