"""Build the plugin ZIP and the wheel. `package.py FOLDER`."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path

import markdown

from ..core.installation import VERSION

ROOT = Path(__file__).parents[1]
FILES = ("__init__.py", "provider.py", "metadata.txt", "LICENSE", "README.md")
FOLDERS = ("algorithms", "core", "icons", "docs", "models")
PAGE = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>
body {{ font: 16px/1.5 sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }}
table {{ border-collapse: collapse }} td, th {{ border: 1px solid #ccc; padding: .3em .6em; text-align: left }}
pre {{ background: #f4f4f4; padding: 1em; overflow: auto }} img {{ max-width: 100% }}
</style>
{body}
</html>
"""


def build(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        plugin = Path(scratch, "terraburn")
        for name in FOLDERS:
            shutil.copytree(ROOT / name, plugin / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        for name in FILES:
            shutil.copy(ROOT / name, plugin)
        for page in list(plugin.rglob("*.md")):  # A help button opens a browser, which cannot show Markdown.
            page.with_suffix(".html").write_text(as_html(page.read_text(encoding="utf-8")), encoding="utf-8")
        archive = shutil.make_archive(str(folder / f"terraburn-{VERSION}"), "zip", scratch, plugin.name)
        shutil.copy(ROOT / "pyproject.toml", plugin)
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", "wheel", *options, str(plugin)], check=True)
    return [Path(archive), folder / f"terraburn-{VERSION}-py3-none-any.whl"]


def as_html(text: str) -> str:
    linked = re.sub(r"(\]\([\w/.]+)\.md\b", r"\1.html", text)
    body = markdown.markdown(linked, extensions=["tables", "fenced_code", "toc"])
    return PAGE.format(title=escape(text.splitlines()[0].lstrip("# ")), body=body.replace("\\|", "|"))


if __name__ == "__main__":
    print(*build(Path(sys.argv[1]).absolute()), sep="\n")
