"""Reading from a server: retrying failed requests, and noticing the failures that GDAL only warns of."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from osgeo import gdal

from .gdal_utils import Message, VirtualFile, messages_to

_MAX_RETRY = "GDAL_HTTP_MAX_RETRY"
# GDAL waits a little more than twice as long each time, and cannot be cancelled while it does.
RETRIES = {_MAX_RETRY: "3", "GDAL_HTTP_RETRY_DELAY": "0.5"}
# A request that a cancelled run has left behind must end, since GDAL makes a later one for the same bytes wait for it.
TIME_LIMITS = {"GDAL_HTTP_LOW_SPEED_TIME": "30", "GDAL_HTTP_LOW_SPEED_LIMIT": "1"}
_RETRIED = re.compile(r"HTTP error code.*?: \d+")
UNEXPECTED = "HTTP response code on"  # How GDAL warns of any last answer but "not found".
_GIVEN_UP = re.compile(rf"{UNEXPECTED} .*: (429|5\d\d)$")
_UNAVAILABLE = re.compile(rf"{UNEXPECTED} .*: (0|429|50[234])$")  # Some servers answer 500 for no file.

URL = re.compile(r"(https?|ftp)://", re.IGNORECASE)
_NETWORK_SYSTEM = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)(_streaming)?[/?]")


@contextmanager
def listening(hide_secrets: Callable[[str], str]) -> Iterator[list[str]]:
    """Takes GDAL's warnings, and adds a server's answer among them to its error. Both may quote secrets.

    GDAL takes a side file that the server fails to give for one that is not there. Here it is an error.
    """
    warnings: list[str] = []

    def receive(message: Message) -> None:
        warnings.append(hide_secrets(message.text.strip()))
        if _GIVEN_UP.search(message.text):  # Some forty side files may follow, and each would be waited for.
            gdal.SetThreadLocalConfigOption(_MAX_RETRY, "0")

    try:
        with gdal.config_option(_MAX_RETRY, gdal.GetConfigOption(_MAX_RETRY)), messages_to(receive):
            yield warnings
        if failure := next(filter(_UNAVAILABLE.search, warnings), None):
            raise RuntimeError(failure)
    except RuntimeError as error:
        cause = hide_secrets(str(error))
        answers = _RETRIED.findall(" ".join(warnings))
        if answers and "HTTP " not in cause:
            cause = f"the server answers with {answers[-1]}. {cause}"
        raise RuntimeError(cause) from None


def options_unless_set(path: str) -> dict[str, str]:
    """A bare URL has no time limit, since it may be that of a service that first computes its answer."""
    options = RETRIES if URL.match(path) else RETRIES | TIME_LIMITS
    return {option: value for option, value in options.items() if gdal.GetConfigOption(option) is None}


def forget(path: str) -> None:
    """GDAL answers from memory for a file on a server, for its side files, and for the files in a folder."""
    if path.startswith("/vsi") and is_remote(path):
        gdal.VSICurlPartialClearCache(re.sub(r"(?<=\.)\w+$", "", path))  # This clears all names that begin so.


def serves_ranges(path: str) -> bool:
    """Whether the server of a /vsicurl/ path gives a part of the file, such as its last byte.

    If it says so, the first byte will do, which is needed anyway. GDAL notices if all of a large file comes instead.
    """
    headers = {name.lower(): text for name, text in (gdal.GetFileMetadata(path, "HEADERS") or {}).items()}
    says_so = headers.get("accept-ranges", "").strip().lower() == "bytes"
    status = gdal.VSIStatL(path)
    if not status or not status.size:
        return False
    try:
        with VirtualFile(path) as file:
            file.seek(0 if says_so else status.size - 1)
            return bool(file.read(1))
    except OSError:
        return False


def is_file_on_a_server(path: str) -> bool:
    """Whether GDAL reads it in parts, and finds the files beside it by changing the end of its name."""
    return bool(_NETWORK_SYSTEM.match(path)) and "?" not in path


def is_remote(path: str) -> bool:
    return bool(URL.search(path) or _NETWORK_SYSTEM.search(path))
