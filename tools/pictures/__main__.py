"""Draw the pictures of the README and of the manual, but for those of dialogs and models."""

from __future__ import annotations

import argparse
import contextlib
import tempfile
from pathlib import Path

from ..examples import DOCS
from ..samples import write_samples
from . import catchments, conditioning, overview, river, zonal_map

SUBJECTS = {
    "overview": overview.draw,
    "river": river.draw,
    "zonal-map": zonal_map.draw,
    "conditioning": conditioning.draw,
    "catchments": catchments.draw,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m terraburn.tools.pictures", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DOCS / "images", help="by default, docs/images")
    parser.add_argument("--only", choices=SUBJECTS, help="draw one subject; only 'conditioning' needs chromium")
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_samples(Path(scratch))
        for subject in [arguments.only] if arguments.only else SUBJECTS:
            SUBJECTS[subject](folder)


if __name__ == "__main__":
    main()
