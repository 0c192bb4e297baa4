"""FillBurn of WhiteboxTools, which is compared with if `whitebox_tools` is on the PATH."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

PROGRAM = "whitebox_tools"


def is_installed() -> bool:
    return shutil.which(PROGRAM) is not None


def fill_burn(dem: Path, streams: Path, output: Path) -> None:
    """The streams must be a shapefile in the DEM's CRS."""
    paths = {"dem": dem, "streams": streams, "output": output}
    arguments = [f"--{name}={path.absolute()}" for name, path in paths.items()]
    subprocess.run([PROGRAM, "--run=FillBurn", *arguments], check=True, stdout=subprocess.DEVNULL)
    if not output.exists():
        raise RuntimeError(f"{PROGRAM} wrote no '{output}'.")
