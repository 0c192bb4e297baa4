"""The paths and URLs of inputs: open options, credentials, archives and subdatasets.

`redaction` keeps the credentials out of messages, and `remote` deals with a server that fails.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath

from osgeo import gdal

from .errors import TerraburnError
from .gdal_utils import ONE_THREAD, reading, without_exceptions
from .parsing import absolute
from .redaction import secrets_in, without_secrets
from .remote import UNEXPECTED, URL, forget, is_remote, listening, options_unless_set, serves_ranges

_ADDITION = re.compile(r"\|(option:|credential:|layername=)([^|]*)")


@dataclass(frozen=True, repr=False)
class Address:
    """A path or a URL, and what GDAL needs to open it. Picklable. As text, it shows no secret."""

    path: str
    open_options: tuple[str, ...] = ()  # Each is KEY=VALUE.
    credentials: tuple[str, ...] = ()  # Each is KEY=VALUE, and a configuration option of GDAL.
    layer_name: str = ""
    siblings: tuple[str, ...] = field(default=(), compare=False)  # If known, the only files that GDAL may look at.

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
        return bool(self._secrets)

    def hide_secrets(self, text: str) -> str:
        return without_secrets(text, self._secrets) if self.has_secrets else text

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Open and read only within this. The credentials hold on this thread, and a failure becomes our error."""
        with reading(str(self), self._is_remote), ExitStack() as settings:
            # Most kinds of file on disk may refer to one on a server.
            if self._is_remote or not self.path.lower().endswith((".tif", ".tiff")):
                settings.enter_context(gdal.config_options(options_unless_set(self.path)))
            if self.credentials:
                options = dict(text.split("=", 1) for text in self.credentials)
                # Threads that GDAL starts would not have them.
                settings.enter_context(gdal.config_options({**options, **ONE_THREAD}))
            if self.has_secrets or self._is_remote:
                settings.enter_context(listening(self.hide_secrets))
            yield

    @contextmanager
    def opening(self) -> Iterator[list[str]]:
        """As `reading`, for the first look at a file. The list is filled with what GDAL warns of."""
        with self.reading(), listening(self.hide_secrets) as warnings:
            yield warnings

    @contextmanager
    def reading_chunks(self) -> Iterator[None]:
        """Within `reading`. A chunk of Zarr is empty only if the server says that it is not there."""
        with ExitStack() as listener:
            warnings = listener.enter_context(listening(self.hide_secrets)) if self._is_remote else []
            yield
            if failure := next((text for text in warnings if text.startswith(UNEXPECTED)), None):
                raise RuntimeError(failure)

    def open(self, kind: int) -> gdal.Dataset:
        """`kind` is `gdal.OF_RASTER` or `gdal.OF_VECTOR`."""
        known = {"sibling_files": list(self.siblings)} if self.siblings else {}
        return gdal.OpenEx(self.path, kind | gdal.OF_VERBOSE_ERROR, open_options=list(self.open_options), **known)

    def afresh(self) -> Address:
        """For the first look at a file, of which GDAL may remember an earlier one from a server.

        GDAL downloads a bare URL whole, each time that it opens it. This asks for parts if the server gives them.
        """
        if not self._is_remote:
            return self
        with self.reading(), without_exceptions(gdal), gdal.quiet_errors():
            if not URL.match(self.path):
                forget(file_in(self.path))
                return self
            ranged = replace(self, path=f"/vsicurl/{self.path}")
            forget(ranged.path)
            return ranged if serves_ranges(ranged.path) else self

    def exists(self, path: str) -> bool:
        """Of a file that belongs to this one. It is an error if a server fails to tell."""
        with self.opening(), without_exceptions(gdal):
            return gdal.VSIStatL(path, gdal.VSI_STAT_EXISTS_FLAG) is not None

    @cached_property
    def _is_remote(self) -> bool:
        return is_remote(self.path)

    @cached_property
    def _secrets(self) -> list[str]:
        is_plain_file = os.path.isabs(self.path) and not self.path.startswith("/vsi")
        texts = self.open_options if is_plain_file else (self.path, *self.open_options)
        found = [secret for text in texts for secret in secrets_in(text)]
        return found + [text.partition("=")[2] for text in self.credentials]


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
