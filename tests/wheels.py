"""Local folders of wheels, so that no test of the set-up reaches a network."""

import importlib.metadata
import importlib.util
import os
import zipfile
from pathlib import Path


def only_from(folder):
    """The environment variables that keep pip to a folder."""
    return {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(Path(folder).absolute())}


def wheel(folder, name, version, files, requires=()):
    """`files` maps the names inside the package to their contents."""
    Path(folder).mkdir(exist_ok=True)
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    records = {
        "METADATA": "\n".join([*metadata, *(f"Requires-Dist: {one}" for one in requires), ""]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(Path(folder, f"{name}-{version}-py3-none-any.whl"), "w") as archive:
        for file, content in files.items():
            archive.writestr(f"{name}/{file}", content)
        for file, content in records.items():
            archive.writestr(f"{name}-{version}.dist-info/{file}", content)


def repack(folder, name):
    """A wheel of a package that is installed here."""
    root = Path(importlib.util.find_spec(name).origin).parent
    paths = [path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    wheel(folder, name, importlib.metadata.version(name), files, importlib.metadata.requires(name) or ())


def point_to(folder, name):
    """A tiny wheel that loads a package which is installed here, and so takes pip no time to unpack."""
    origin = Path(importlib.util.find_spec(name).origin)
    code = f"__file__, __path__ = {str(origin)!r}, [{str(origin.parent)!r}]\nexec(open(__file__).read())"
    requires = importlib.metadata.requires(name) or ()
    wheel(folder, name, importlib.metadata.version(name), {"__init__.py": code}, requires)
