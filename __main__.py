"""The command `terraburn`. Its commands are the public functions, and their options follow from the declarations."""

from __future__ import annotations

import sys
import warnings


def main() -> int:
    # GDAL 3.8 asks its host to choose, but the engine does so for each call itself.
    warnings.filterwarnings("ignore", r"Neither \w+\.UseExceptions", FutureWarning)
    try:
        from .core.command_line import run_command
    except ImportError as error:  # GDAL's bindings do not come with the package.
        print(f"terraburn: error: {error}", file=sys.stderr)
        return 1
    return run_command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
