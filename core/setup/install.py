"""terraburn:setup: checking the versions, and installing numba and llvmlite with pip.

They go into a folder of their own, which is ahead of any other on Python's path.
"""

from __future__ import annotations

import os
import platform
import shutil
import subprocess  # nosec B404
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import Cancelled, TerraburnError
from ..feedback import Feedback
from ..gdal_utils import writing
from ..installation import (
    OLDEST,
    VERSION,
    Library,
    SetupNeeded,
    conda_command,
    gdal_and_numpy,
    is_conda,
    major_and_minor,
    pip_requirements,
    require_gdal_and_numpy,
    require_numba,
)
from ..scratch import discard_abandoned, remove_folder, scratch_folder, try_lock
from .compile import compile_engine

# By the program that manages a Linux system's packages.
_GETTING_PIP = {
    "apt": "apt install python3-pip",
    "dnf": "dnf install python3-pip",
    "zypper": "zypper install python3-pip",
    "pacman": "pacman -S python-pip",
}
_SECONDS_TO_ANSWER = 30
# Two Pythons that print the same take the same wheels.
_PRINT_KIND = "import importlib.machinery as m, platform; print(m.EXTENSION_SUFFIXES[0], platform.machine())"
_PIP_OPTIONS = (
    "--only-binary=:all:",
    "--no-user",  # A user's configuration may ask for that, and it excludes --target.
    "--no-cache-dir",
    "--no-compile",  # Most of numba's files are never imported.
    "--no-input",
    "--no-warn-conflicts",  # With QGIS's own packages, which pip does not touch.
    "--disable-pip-version-check",
    "--progress-bar=off",
    "--retries=2",
)
_SECONDS_BETWEEN_LOOKS = 0.2
# pip reports no progress to a program, so we measure its temporary files. They grow to about this size.
_EXPECTED_BYTES = 250e6
_PACKAGES = ("numba", "llvmlite")
_LOCK = ".terraburn-setup.lock"


def set_up(qgis_version: str, install_into: Path | None, proxy: str, feedback: Feedback) -> bool:
    """Report the versions, install numba if a folder is given, and compile. Returns whether Terraburn can run."""
    feedback.phase("Checking the versions", 0.02)
    feedback.note(f"This is Terraburn {VERSION}.")
    for library in (Library("QGIS", qgis_version), Library("Python", platform.python_version()), *gdal_and_numpy()):
        _report(library, feedback)
    if install_into:
        require_gdal_and_numpy()  # numba would be of no use.
        _install_if_needed(install_into, proxy, feedback)

    is_ready = True
    for require in (require_gdal_and_numpy, lambda: _report(require_numba(), feedback)):
        try:
            require()
        except TerraburnError as error:
            feedback.warn(str(error))
            is_ready = False
    if is_ready:
        _compile(feedback)
    return is_ready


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


def unpack_wheels(target: Path, final_folder: Path, proxy: str, feedback: Feedback) -> None:
    """Have pip fill `target` with versions that fit the running Python and numpy.

    The caller is to move it to `final_folder`. pip's own settings say where the wheels are.
    """
    python = find_python()
    if python is None or not _has_pip(python):
        cause = "the Python of this QGIS has no pip" if python else "the program of QGIS's Python was not found"
        cure = instructions(final_folder, python, lacks_pip=python is not None)
        raise TerraburnError(f"Cannot install numba, since {cause}. {cure}")

    with tempfile.TemporaryDirectory(prefix="terraburn-") as temporary:
        numpy_wheel = _stand_in_for_numpy(Path(temporary))
        arguments = [
            "-m",
            "pip",
            "install",
            *_PIP_OPTIONS,
            f"--target={target.absolute()}",
            numpy_wheel,
            f"numba>={OLDEST['numba']}",
        ]
        variables = {"TMPDIR": temporary}  # So that a pip that is stopped leaves nothing behind.
        if proxy:
            variables["PIP_PROXY"] = proxy  # On the command line, other users could read its password.
        failure = _run_pip(python, arguments, variables, Path(temporary), feedback)
    if failure is not None:
        raise TerraburnError(f"Cannot install numba. {_cause(failure)} {instructions(final_folder, python)}")
    shutil.rmtree(target / _numpy_record())


def find_python() -> Path | None:
    """The program that runs this Python outside QGIS. Inside it, `sys.executable` may be QGIS itself.

    None if there is none that takes the same wheels as the running one.
    """
    ours = f"{EXTENSION_SUFFIXES[0]} {platform.machine()}"
    return next((python for python in _candidates() if _answer(python, ["-c", _PRINT_KIND]) == ours), None)


def instructions(folder: Path, python: Path | None, lacks_pip: bool = False) -> str:
    """What a user can type, on their platform, where the set-up cannot install numba for them.

    Each way installs it where the running QGIS finds it, and ends with the command. `python` is that QGIS's own.
    """
    # With --target, pip needs no administrator, and a system that guards its Python allows it.
    install = f'install --upgrade --only-binary=:all: --target "{folder}" {pip_requirements()}'
    if is_conda():
        return f"In a conda prompt, run: {conda_command()}"
    if flatpak := os.environ.get("FLATPAK_ID"):
        return f"In a terminal, run: flatpak run --devel --command=pip3 {flatpak} {install}"
    if sys.platform == "win32":
        first = "Add the package python3-pip with the OSGeo4W Setup. " if lacks_pip else ""
        return f"{first}In the OSGeo4W Shell, run: python -m pip {install}"
    if sys.platform == "darwin":
        # The Python in QGIS.app needs a variable to start. The system's can fetch wheels for another, if told which.
        kind = "--python-version {}.{}".format(*sys.version_info) + f" --platform {_mac_tag()}"
        return f"In Terminal, run: python3 -m pip {install} {kind}"
    by_pip = f'"{python or "python3"}" -m pip {install}'
    if not lacks_pip:
        return f"In a terminal, run: {by_pip}"
    for manager, command in _GETTING_PIP.items():
        if shutil.which(manager):
            return f"Install pip in a terminal, and then run the set-up again: sudo {command}"
    return f"Install pip with your system's package manager. Then, in a terminal, run: {by_pip}"


def _mac_tag() -> str:
    """An Intel build of QGIS needs Intel wheels, even on Apple silicon."""
    major = (platform.mac_ver()[0] or "11").partition(".")[0]
    return f"macosx_{max(int(major), 11)}_0_{platform.machine()}"


def _has_pip(python: Path) -> bool:
    return bool(_answer(python, ["-m", "pip", "--version"]))


def _start(
    python: Path, arguments: Sequence[str], output: IO[bytes] | int, errors: int, variables: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """`variables` are added to the environment."""
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **variables}
    if sys.platform == "darwin":  # The Python in QGIS.app looks for its library where it was built.
        environment["PYTHONHOME"] = sys.base_prefix
    return subprocess.Popen(  # nosec B603
        [str(python), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=errors,
        env=environment,
        cwd=python.parent,  # In the user's working folder, a script of theirs could stand in for a module.
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # Or Windows opens a console.
    )


def _candidates() -> Iterator[Path]:
    """Only programs that are named like Python, since trying QGIS would open a second one."""
    executable, prefix = Path(sys.executable or sys.prefix), Path(sys.prefix)
    if executable.name.lower().startswith("python"):
        yield executable
    folders = (
        prefix,  # Windows
        prefix / "bin",  # Linux and conda
        prefix.parent / "MacOS",  # QGIS.app, whose prefix is Contents/Frameworks
        executable.parent,
    )
    names = ("python{}.{}".format(*sys.version_info), "python3", "python.exe")
    yield from (folder / name for folder in folders for name in names if (folder / name).is_file())


def _answer(python: Path, arguments: Sequence[str]) -> str:
    """What it prints, or nothing if it fails."""
    try:
        with _start(python, arguments, subprocess.PIPE, subprocess.DEVNULL, {}) as process:
            try:
                printed, _ = process.communicate(timeout=_SECONDS_TO_ANSWER)
            finally:
                process.kill()
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if process.returncode else printed.decode(errors="replace").strip()


def _numpy_record() -> str:
    return f"numpy-{np.__version__}.dist-info"


def _stand_in_for_numpy(folder: Path) -> str:
    """An empty wheel with the version of the running numpy. pip then picks a numba for it, and fetches no numpy."""
    wheel = folder / f"numpy-{np.__version__}-py3-none-any.whl"
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: numpy\nVersion: {np.__version__}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(f"{_numpy_record()}/{name}", text)
    return str(wheel)


def _run_pip(
    python: Path, arguments: list[str], variables: dict[str, str], temporary: Path, feedback: Feedback
) -> str | None:
    """Pass on what pip prints as it goes. Returns all of that if pip fails."""
    log = temporary / "pip.log"
    with log.open("wb") as output, _start(python, arguments, output, subprocess.STDOUT, variables) as pip:
        try:
            while True:
                has_ended = pip.poll() is not None
                printed = log.read_text(encoding="utf-8", errors="replace")
                *whole_lines, _ = printed.split("\n")
                for line in filter(str.strip, whole_lines):
                    if "numpy" not in line:  # Those are about the stand-in, and would alarm.
                        feedback.note(line)  # It shows each text once.
                feedback.advance(min(_size(temporary) / _EXPECTED_BYTES, 1))
                if has_ended:
                    return printed if pip.returncode else None
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            pip.kill()


def _size(folder: Path) -> int:
    """In bytes, of files that come and go."""
    size = 0
    for parent, _, names in os.walk(folder):
        with suppress(OSError):
            size += sum(os.path.getsize(os.path.join(parent, name)) for name in names)
    return size


def _cause(printed: str) -> str:
    if "ResolutionImpossible" in printed:
        return (
            f"No release of numba fits this Python with numpy {np.__version__}. numba follows a new numpy by some "
            "months, so use a long-term release of QGIS until then, or try it by hand."
        )
    lines = printed.strip().splitlines() or ["nothing"]
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
    return (
        f"pip says: {(errors or lines)[-1].rstrip('.')}. Check the network, the proxy under Settings > Options > "
        "Network and the room on the disk, and run the set-up again, or install numba by hand."
    )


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


def _report(library: Library, feedback: Feedback) -> None:
    verdict = "is too old" if library.is_too_old else "is fine"
    feedback.note(f"{library.name} {library.version} {verdict}: {OLDEST[library.name]} or later is needed.")


def _install_if_needed(folder: Path, proxy: str, feedback: Feedback) -> None:
    with suppress(SetupNeeded):
        require_numba()
        feedback.note("A numba that works is already there, so nothing is installed.")
        return
    feedback.phase("Installing numba", 0.4)
    install_numba(folder, proxy, feedback)
    feedback.note(f"numba is installed in '{folder}'.")


def _compile(feedback: Feedback) -> None:
    try:
        compile_engine(feedback)
    except Cancelled:
        feedback.note("Terraburn can run. It will compile the rest when that is first needed.")
        raise
    feedback.finish()
    feedback.note("Terraburn is ready.")
