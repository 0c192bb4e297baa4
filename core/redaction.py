"""Keeping the credentials of a source, such as passwords, keys and signatures, out of all that a user is shown."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

_HIDDEN = "***"
_SHORTEST_FRAGMENT = 6  # Shorter pieces of a secret would match ordinary words and numbers.

_TELLING_NAME = r"\b\w*(?:password|passwd|pwd|secret|token|api_?key|access_key)\w*"
# In each pattern, the first group stays and the second is the secret.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(\|credential:\w+=)([^|\n]*?(?=\||\n|$|['\"](?:[\s.,:]|$)))",
        r"(://)([^/\s]+)(?=@)",  # A user and a password.
        # A query, but none of GDAL's own.
        r"(?<!/vsicached)(\?)(?!(?:bands|a_\w+|ot|srcwin|projwin|ovr|sd\w*)=)([\w.%-]+=[^\s'\"|]*)",
        rf"({_TELLING_NAME}=)('[^']*'|[^\s'\"|]+)",  # As in a database's connection string.
    )
]


def without_secrets(text: str, known: Iterable[str] = ()) -> str:
    """Hide what has the form of a secret, and any piece of the `known` ones wherever it stands."""
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\g<1>{_HIDDEN}", text)
    for fragment in sorted(_fragments(known), key=len, reverse=True):
        text = text.replace(fragment, _HIDDEN)
    return text


def secrets_in(text: str) -> list[str]:
    return [match[2] for pattern in _PATTERNS for match in pattern.finditer(text)]


def _fragments(secrets: Iterable[str]) -> set[str]:
    """GDAL and QGIS take a URL for a file's name, and so may show just what follows a slash or precedes a dot."""
    spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret))}
    pieces = {piece for spelling in spellings for piece in re.split("[/&=:.]", spelling)}
    return {fragment for fragment in spellings | pieces if len(fragment) >= _SHORTEST_FRAGMENT}
