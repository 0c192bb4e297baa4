import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

from terraburn.core import Cancelled, TerraburnError
from terraburn.core.feedback import Feedback
from terraburn.core.setup import install
from terraburn.core.setup.install import install_numba

from servers import serving
from wheels import only_from, wheel

FOLDER = Path("profile", "ours")


@pytest.fixture(autouse=True)
def empty_profile(in_own_folder, monkeypatch):
    for folder in ("profile", "temporary", "wheels"):
        os.mkdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    for name, value in only_from("wheels").items():
        monkeypatch.setenv(name, value)


def left_behind():
    return os.listdir("profile") + os.listdir("temporary")


def use_index(monkeypatch, host):
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{host}/simple")
    for name in ("PIP_EXTRA_INDEX_URL", "http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


def test_the_newest_numba_for_this_numpy_comes_with_its_llvmlite_and_no_numpy(caplog):
    Path("random.py").write_text("raise SystemExit(1)")  # A script in the working folder must not disturb pip.
    for version, llvmlite, numpy in (("0.60", "0.43", ">=1"), ("0.61", "0.44", ">=1"), ("0.62", "0.45", ">=99")):
        wheel("wheels", "numba", version, {"__init__.py": ""}, [f"llvmlite=={llvmlite}", f"numpy{numpy}"])
        wheel("wheels", "llvmlite", llvmlite, {"__init__.py": ""})
    with caplog.at_level("INFO", "terraburn"):
        install.unpack_wheels(Path("target"), FOLDER, "", Feedback())
    assert sorted(os.listdir("target")) == ["llvmlite", "llvmlite-0.44.dist-info", "numba", "numba-0.61.dist-info"]
    assert "numba-0.61" in caplog.text
    assert not left_behind()


def test_no_numba_fits_this_numpy():
    wheel("wheels", "numba", "0.60", {"__init__.py": ""}, ["numpy<1"])
    with pytest.raises(TerraburnError, match=f"No release of numba fits this Python with numpy {np.__version__}"):
        install_numba(FOLDER, "", Feedback())
    assert not left_behind()


def test_without_a_network_the_error_has_a_command(monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        use_index(monkeypatch, "{}:{}".format(*closed_port.getsockname()))
        with pytest.raises(TerraburnError, match=r"No matching distribution.*Check the network.*conda install"):
            install_numba(FOLDER, "", Feedback())
    assert not left_behind()


def test_pip_goes_through_the_proxy(monkeypatch):
    with socket.socket() as index, serving() as proxy:
        index.bind(("127.0.0.1", 0))
        use_index(monkeypatch, "{}:{}".format(*index.getsockname()))
        with pytest.raises(TerraburnError, match="No matching distribution"):
            install_numba(FOLDER, f"http://{proxy.host}", Feedback())
    assert proxy.requests == 1


def test_a_cancel_stops_pip_while_it_waits_for_a_server(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_index(monkeypatch, "{}:{}".format(*silent.getsockname()))
        silent.setblocking(False)
        connections = []

        def until_pip_calls(*_):
            try:
                connections.append(silent.accept()[0])
            except BlockingIOError:
                return True
            return False

        with pytest.raises(Cancelled):
            install_numba(FOLDER, "", Feedback(until_pip_calls))
        connections[0].close()
    assert not left_behind()
    assert not [
        child for child in psutil.Process().children() if child.status() != "zombie" and "pip" in child.cmdline()
    ]


def test_a_failure_keeps_an_earlier_folder_and_what_a_killed_setup_left_is_removed():
    FOLDER.mkdir()
    (FOLDER / "earlier").touch()
    Path("profile/.terraburn-0123456789.partial/new").mkdir(parents=True)
    with pytest.raises(TerraburnError, match="Cannot install numba"):
        install_numba(FOLDER, "", Feedback())
    assert (left_behind(), os.listdir(FOLDER)) == (["ours"], ["earlier"])


def test_a_second_setup_at_the_same_time_is_refused():
    second = Feedback(lambda *_: install_numba(FOLDER, "", Feedback()))
    with pytest.raises(TerraburnError, match="Another set-up is installing"):
        install_numba(FOLDER, "", second)
    assert not left_behind()


def test_a_python_without_pip(tmp_path, without_conda, monkeypatch):
    (tmp_path / "pip.py").write_text("raise SystemExit('No module named pip')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("shutil.which", lambda program: program == "apt")
    with pytest.raises(TerraburnError, match=r"has no pip.*sudo apt install python3-pip$"):
        install_numba(FOLDER, "", Feedback())
    assert not left_behind()


def test_a_setup_in_another_qgis_is_refused_and_harms_nothing(child_environment):
    code = (
        "from pathlib import Path; from terraburn.core.feedback import Feedback\n"
        "from terraburn.core.setup.install import install_numba; install_numba(Path('profile/other'), '', Feedback())"
    )

    def start_another(*_):
        before = os.listdir("profile")
        other = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
        assert "Another set-up is installing" in other.stderr
        assert os.listdir("profile") == before
        return False

    with pytest.raises(Cancelled):
        install_numba(FOLDER, "", Feedback(start_another))
    assert not left_behind()
