"""Build the plugin ZIP, which needs nothing but Python 3: `python3 tools/package.py [FOLDER] [--wheel]`."""

from __future__ import annotations

import argparse
import configparser
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FILES = ("__init__.py", "__main__.py", "provider.py", "metadata.txt", "LICENSE", "README.md", "CHANGELOG.md")
FOLDERS = ("algorithms", "core", "icons", "docs", "models")


def build_zip(folder: Path) -> Path:
    # This file is run by its path, outside the package, so it cannot import its neighbour.
    as_page = runpy.run_path(str(ROOT / "tools" / "manual.py"))["as_page"]
    with _copy_of_plugin() as plugin:
        for page in list(plugin.rglob("*.md")):
            page.with_suffix(".html").write_text(as_page(page.read_text(encoding="utf-8")), encoding="utf-8")
        return Path(shutil.make_archive(str(folder / f"terraburn-{_version()}"), "zip", plugin.parent, plugin.name))


def build_wheel(folder: Path) -> Path:
    """This needs pip and setuptools."""
    with _copy_of_plugin() as plugin:
        shutil.copy(ROOT / "pyproject.toml", plugin)
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", "wheel", *options, str(plugin)], check=True)
    return folder / f"terraburn-{_version()}-py3-none-any.whl"


@contextmanager
def _copy_of_plugin() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        plugin = Path(scratch, "terraburn")
        for name in FOLDERS:
            shutil.copytree(ROOT / name, plugin / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        for name in FILES:
            shutil.copy(ROOT / name, plugin)
        yield plugin


def _version() -> str:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the plugin ZIP of Terraburn.")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="where it goes; dist by default")
    parser.add_argument("--wheel", action="store_true", help="build the wheel too")
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    print(build_zip(folder))
    if arguments.wheel:
        print(build_wheel(folder))


if __name__ == "__main__":
    main()
