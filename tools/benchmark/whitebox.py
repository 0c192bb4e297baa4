"""WhiteboxTools, which is compared with if `whitebox_tools` is on the PATH."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

PROGRAM = "whitebox_tools"


def is_installed() -> bool:
    return shutil.which(PROGRAM) is not None


def fill_burn(dem: Path, streams: Path, output: Path) -> None:
    """The streams must be a shapefile in the DEM's CRS."""
    run("FillBurn", dem, output, f"--streams={streams.absolute()}")


def run(tool: str, dem: Path, output: Path, *options: str) -> None:
    arguments = [f"--run={tool}", f"--dem={dem.absolute()}", f"--output={output.absolute()}", *options]
    subprocess.run([PROGRAM, *arguments], check=True, stdout=subprocess.DEVNULL)
    if not output.exists():
        raise RuntimeError(f"{PROGRAM} wrote no '{output}'.")
