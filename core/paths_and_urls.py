"""The paths and URLs of inputs: open options, credentials, retries on a server, archives and subdatasets.

`redaction` keeps the credentials out of messages.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from osgeo import gdal

from .errors import TerraburnError
from .gdal_utils import ONE_THREAD, Message, VirtualFile, messages_to, reading, without_exceptions
from .parsing import absolute
from .redaction import secrets_in, without_secrets

_MAX_RETRY = "GDAL_HTTP_MAX_RETRY"
# GDAL waits a little more than twice as long each time, and cannot be cancelled while it does.
RETRIES = {_MAX_RETRY: "3", "GDAL_HTTP_RETRY_DELAY": "0.5"}
_RETRIED = re.compile(r"HTTP error code.*?: \d+")
_UNEXPECTED = "HTTP response code on"  # How GDAL warns of any last answer but "not found".
_GIVEN_UP = re.compile(rf"{_UNEXPECTED} .*: (429|5\d\d)$")
_UNAVAILABLE = re.compile(rf"{_UNEXPECTED} .*: (0|429|50[234])$")  # Some servers answer 500 for no file.

_ADDITION = re.compile(r"\|(option:|credential:|layername=)([^|]*)")
_URL = re.compile(r"(https?|ftp)://", re.IGNORECASE)
_NETWORK_SYSTEM = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)(_streaming)?[/?]")


@dataclass(frozen=True, repr=False)
class Address:
    """A path or a URL, and what GDAL needs to open it. Picklable. As text, it shows no secret."""

    path: str
    open_options: tuple[str, ...] = ()  # Each is KEY=VALUE.
    credentials: tuple[str, ...] = ()  # Each is KEY=VALUE, and a configuration option of GDAL.
    layer_name: str = ""

    @staticmethod
    def parse(source: str) -> Address:
        """From QGIS's form, in which `|option:K=V`, `|credential:K=V` and `|layername=N` may follow the path."""
        additions = _ADDITION.findall(source)
        address = Address(
            absolute(_ADDITION.sub("", source)),
            open_options=tuple(text for kind, text in additions if kind == "option:"),
            credentials=tuple(text for kind, text in additions if kind == "credential:"),
            layer_name=dict(additions).get("layername=", ""),
        )
        if not all(re.match(r"[^=\s]+=", text) for text in address.open_options + address.credentials):
            raise TerraburnError(f"After '{address}', write each |option: and |credential: as KEY=VALUE.")
        return address

    def __repr__(self) -> str:
        return self.hide_secrets(self.path)

    @property
    def stem(self) -> str:
        """A file's name without its ending, or the variable's name in a subdataset like NETCDF:"era5.nc":t2m."""
        if subdataset := re.fullmatch(r'\w+:".+":(.+)', self.path):
            return PurePath(subdataset[1]).name
        if not self.has_secrets:
            return PurePath(self.path).stem
        without_query = without_secrets(self.path).partition("?")[0]
        return PurePath(without_query).stem

    def option(self, key: str) -> str:
        """An open option, whose key is given in upper case. Empty if it is not set."""
        pairs = (text.split("=", 1) for text in self.open_options)
        return next((value for name, value in pairs if name.upper() == key), "")

    def switch(self, key: str, default: bool = False) -> bool:
        """An open option that GDAL takes for yes or no."""
        value = self.option(key).upper()
        return value not in ("NO", "FALSE", "OFF", "0") if value else default

    def with_options(self, **options: str | None) -> Address:
        """None removes an option."""
        others = [text for text in self.open_options if text.partition("=")[0].upper() not in options]
        given = [f"{key}={value}" for key, value in options.items() if value is not None]
        return replace(self, open_options=(*others, *given))

    @property
    def has_secrets(self) -> bool:
        return bool(self._secrets())

    def hide_secrets(self, text: str) -> str:
        return without_secrets(text, self._secrets()) if self.has_secrets else text

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Open and read only within this. The credentials hold on this thread, and a failure becomes our error."""
        with reading(str(self), is_remote(self.path)), ExitStack() as settings:
            # A file on disk may refer to one on a server.
            settings.enter_context(gdal.config_options(_retries_unless_set()))
            if self.credentials:
                options = dict(text.split("=", 1) for text in self.credentials)
                # Threads that GDAL starts would not have them.
                settings.enter_context(gdal.config_options({**options, **ONE_THREAD}))
            if self.has_secrets or is_remote(self.path):
                settings.enter_context(self._listening())
            yield

    @contextmanager
    def opening(self) -> Iterator[list[str]]:
        """As `reading`, for the first look at a file. The list is filled with what GDAL warns of."""
        with self.reading(), self._listening() as warnings:
            yield warnings

    @contextmanager
    def reading_chunks(self) -> Iterator[None]:
        """Within `reading`. A chunk of Zarr is empty only if the server says that it is not there."""
        with ExitStack() as listener:
            warnings = listener.enter_context(self._listening()) if is_remote(self.path) else []
            yield
            if failure := next((text for text in warnings if text.startswith(_UNEXPECTED)), None):
                raise RuntimeError(failure)

    def open(self, kind: int) -> gdal.Dataset:
        """`kind` is `gdal.OF_RASTER` or `gdal.OF_VECTOR`."""
        return gdal.OpenEx(self.path, kind | gdal.OF_VERBOSE_ERROR, open_options=list(self.open_options))

    def by_ranges(self) -> Address:
        """GDAL downloads a bare URL whole, each time that it opens it. This asks for parts if the server gives them."""
        if not _URL.match(self.path):
            return self
        ranged = replace(self, path=f"/vsicurl/{self.path}")
        with self.reading(), without_exceptions(gdal), gdal.quiet_errors():
            return ranged if _gives_its_last_byte(ranged.path) else self

    def _secrets(self) -> list[str]:
        is_plain_file = os.path.isabs(self.path) and not self.path.startswith("/vsi")
        texts = self.open_options if is_plain_file else (self.path, *self.open_options)
        found = [secret for text in texts for secret in secrets_in(text)]
        return found + [text.partition("=")[2] for text in self.credentials]

    @contextmanager
    def _listening(self) -> Iterator[list[str]]:
        """Takes GDAL's warnings, and adds a server's answer among them to its error. Both may quote secrets.

        GDAL takes a side file that the server fails to give for one that is not there. Here it is an error.
        """
        warnings: list[str] = []

        def receive(message: Message) -> None:
            warnings.append(self.hide_secrets(message.text.strip()))
            if _GIVEN_UP.search(message.text):  # Some forty side files may follow, and each would be waited for.
                gdal.SetThreadLocalConfigOption(_MAX_RETRY, "0")

        try:
            with gdal.config_option(_MAX_RETRY, gdal.GetConfigOption(_MAX_RETRY)), messages_to(receive):
                yield warnings
            if failure := next(filter(_UNAVAILABLE.search, warnings), None):
                raise RuntimeError(failure)
        except RuntimeError as error:
            cause = self.hide_secrets(str(error))
            answers = _RETRIED.findall(" ".join(warnings))
            if answers and "HTTP " not in cause:
                cause = f"the server answers with {answers[-1]}. {cause}"
            raise RuntimeError(cause) from None


def _retries_unless_set() -> dict[str, str]:
    return {option: value for option, value in RETRIES.items() if gdal.GetConfigOption(option) is None}


def _gives_its_last_byte(path: str) -> bool:
    gdal.VSICurlPartialClearCache(path)  # GDAL may remember an earlier file of that name.
    status = gdal.VSIStatL(path)
    if not status or not status.size:
        return False
    try:
        with VirtualFile(path) as file:
            file.seek(status.size - 1)
            return bool(file.read(1))
    except OSError:
        return False


def is_remote(path: str) -> bool:
    return bool(_URL.search(path) or _NETWORK_SYSTEM.search(path))


def file_on_disk(name: str) -> str:
    """The file in a name like /vsizip/{data.zip}/dem.tif, or ZARR:"cube.zarr":/height."""
    if quoted := re.search(r'"([^"]+)"', name):
        name = quoted[1]
    if not name.startswith("/vsi"):
        return name
    path = Path(re.sub(r"^(/vsi\w+/\{?)+|\}", "", name))
    return str(next((outer for outer in path.parents if os.path.isfile(outer)), path))


def file_in(name: str) -> str:
    """The file of a subdataset like NETCDF:"era5.nc":t2m. Any other name is returned as it is."""
    subdataset = gdal.GetSubdatasetInfo(name) if ":" in name[2:] else None
    if not subdataset:
        return name
    quoted = re.search(r':"([^"]+)"', name)  # GDAL cuts that at a colon, such as the one before a port.
    return quoted[1] if quoted else str(subdataset.GetPathComponent())


def with_file(name: str, file: str) -> str:
    """The name, with another file in the place of its `file_in`."""
    return name.replace(file_in(name), file, 1)
