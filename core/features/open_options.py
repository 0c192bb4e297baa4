"""Reading and setting the open options of an address. To GDAL, the case of their keys does not count."""

from __future__ import annotations

from dataclasses import replace

from ..address import Address


def option_of(address: Address, key: str) -> str:
    """Empty if it is not set."""
    pairs = (text.split("=", 1) for text in address.open_options)
    return next((value for name, value in pairs if name.upper() == key), "")


def is_turned_on(value: str) -> bool:
    """As GDAL reads a switch."""
    return value.upper() not in ("", "NO", "FALSE", "OFF", "0")


def with_options(address: Address, **options: str | None) -> Address:
    """None removes an option."""
    others = [text for text in address.open_options if text.partition("=")[0].upper() not in options]
    given = [f"{key}={value}" for key, value in options.items() if value is not None]
    return replace(address, open_options=(*others, *given))
