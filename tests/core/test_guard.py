from contextlib import suppress

import pytest
from osgeo import gdal

from terraburn.core import TerraburnError
from terraburn.core.gdal_utils import guarded, without_exceptions


@pytest.fixture(autouse=True)
def managers_of_gdal_3_8(monkeypatch):
    """Theirs raise the thread's last error, if there is one, as they begin or end."""

    def raising_stale_errors(method):
        def wrapper(*arguments):
            method(*arguments)
            if gdal.GetLastErrorType() >= gdal.CE_Failure:
                raise RuntimeError("stale")

        return wrapper

    for name in ("__enter__", "__exit__"):
        monkeypatch.setattr(gdal.ExceptionMgr, name, raising_stale_errors(getattr(gdal.ExceptionMgr, name)))


def test_an_error_that_was_dealt_with_does_not_come_back():
    with guarded("look"), without_exceptions(gdal), gdal.quiet_errors():
        found = gdal.Open("nowhere.tif")
    assert found is None


def test_an_earlier_error_of_the_host_is_not_ours():
    with gdal.quiet_errors(), suppress(RuntimeError):
        gdal.Open("the_hosts.tif")
    with pytest.raises(TerraburnError, match=r"Cannot look: ours\.tif"), guarded("look"):
        gdal.Open("ours.tif")
