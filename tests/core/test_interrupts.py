import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from terraburn.core import burn
from terraburn.core.outputs import convert

from helpers import raster, snapshot


@pytest.fixture(autouse=True)
def with_pythons_own_handler():
    """A shell starts a job in the background with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize("output", ["out.cog.tif", "out.asc", "out.img"])
def test_ctrl_c_while_gdal_writes(output, monkeypatch):
    burn(raster("dem.tif", np.eye(64), "f4", -1), "dem.tif", output)
    before, threads = snapshot(), threading.active_count()
    gdal_progress, phases, sent = convert.gdal_progress, [], []

    @contextmanager
    def interrupting(advance):
        def interrupt(*arguments):
            if phases[-1].startswith("Writing the") and not sent:
                sent.append(signal.SIGINT)
                os.kill(os.getpid(), signal.SIGINT)
            return callback(*arguments)

        with gdal_progress(advance) as callback:
            yield interrupt

    monkeypatch.setattr(convert, "gdal_progress", interrupting)
    with pytest.raises(KeyboardInterrupt):
        burn("dem.tif", "dem.tif", output, offset=3, progress=lambda _, phase: phases.append(phase))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert (snapshot(), threading.active_count()) == (before, threads)
