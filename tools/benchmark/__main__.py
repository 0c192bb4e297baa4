"""Run the benchmark's rows, each in a process of its own, and print them as a Markdown table."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from statistics import median
from typing import Any

from .measure import Clocks
from .rows import ROWS, SERIAL_ROWS, SMALL, USUAL, Row
from .serial import PARTS

Results = dict[str, dict[str, Any]]
CACHE = Path(os.environ.get("TERRABURN_CACHE", "."))
LONG_SECONDS = 30  # A run of this length evens out the load by itself.


def inputs(folder: Path, size: int, recipe: str = "inputs") -> str:
    """The folder that the module `recipe` fills for a size."""
    place = folder.absolute() / f"{recipe}-{size}"
    # Named after the code that writes the inputs, so that a folder from before a change to it is written again.
    code = b"".join((Path(__file__).parent / name).read_bytes() for name in (f"{recipe}.py", "workloads.py"))
    marker = place / f"complete-{zlib.crc32(code):08x}"
    if not marker.exists():
        print(f"Writing the workloads of size {size} to {place}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", f"{__package__}.{recipe}", str(place), str(size)], check=True)
        marker.touch()
    return str(place)


def measure(row: Row, folder: Path, with_serial_shares: bool = False) -> dict[str, Any]:
    python, environment = sys.executable, dict(os.environ)
    if row.contender.startswith("peers.overflow"):
        python = str(CACHE / "overflow" / "bin" / "python")
        environment = {name: text for name, text in environment.items() if not name.startswith(("GDAL_", "PROJ_DATA"))}
        environment["PROJ_DATA"] = str(CACHE / "overflow" / "share" / "proj")

    def run(size: int, with_shares: bool = False) -> dict[str, Any]:
        job = json.dumps([row.contender, row.options, row.state == "warm", with_shares])
        folders = inputs(folder, size, row.recipe), inputs(folder, SMALL, row.recipe)
        command = [python, "-m", f"{__package__}.measure", *folders, job]
        output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
        return json.loads(output.splitlines()[-1])

    with tempfile.TemporaryDirectory() as empty:
        if row.state == "uncompiled":
            environment["NUMBA_CACHE_DIR"] = empty
        elif row.contender.startswith("ours"):
            run(SMALL)  # Fills numba's cache, so that the compiler's memory is not counted.
        return run(row.size, with_serial_shares)


def measure_in_rounds(rows: list[Row], folder: Path, rounds: int) -> Results:
    """A shared computer's speed drifts over minutes, so the rows take turns, and each one's median counts."""
    samples: dict[str, list[dict[str, Any]]] = {row.name: [] for row in rows}
    for number in range(1, rounds + 1):
        for row in rows:
            taken = samples[row.name]
            if taken and taken[0]["seconds"] >= LONG_SECONDS:
                continue
            try:
                taken.append(measure(row, folder))
            except subprocess.CalledProcessError:
                if not row.program:  # The threads of WhiteboxTools sometimes crash it, and another round may do.
                    raise
                continue
            print(f"Round {number} of {rounds}, {row.name}: {taken[-1]['seconds']:.2f} s", file=sys.stderr)
    return {
        name: taken[0]
        | {figure: median(sample[figure] for sample in taken) for figure in (*Clocks._fields, "megabytes")}
        for name, taken in samples.items()
        if taken
    }


def verdicts(row: Row, results: Results) -> str:
    found = []
    for figure, unit, limits in (("seconds", "{:.2f} s", row.seconds), ("megabytes", "{:.0f} MB", row.megabytes)):
        for terms in limits:
            if all(name in results for name in terms if name):
                limit = sum(weight * (results[name][figure] if name else 1) for name, weight in terms.items())
                rule = " + ".join(f"{weight:.3g} x {name}" if name else f"{weight:g}" for name, weight in terms.items())
                missed = "" if results[row.name][figure] <= limit else " **missed**"
                found.append(unit.format(limit) + ("" if list(terms) == [""] else f" ({rule})") + missed)
    return "; ".join(found)


def long_runs(folder: Path) -> None:
    print("| Job | Seconds | Million cells/s | Client ms per tile | Client MB | Scheduler MB | Worker MB |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    for job in ("burn", "zonal"):
        subprocess.run([sys.executable, "-m", f"{__package__}.long_run", inputs(folder, USUAL), job], check=True)


def serial_table(rows: list[Row], folder: Path) -> None:
    print(f"| Work | CPU seconds | {' | '.join(PARTS.values())} | Serial share | Target |")
    print("|---|--:|--:|--:|--:|--:|---|", flush=True)
    for row in rows:
        result = measure(row, folder, with_serial_shares=True)
        total, most = sum(result["serial"].values()), SERIAL_ROWS[row.name]
        shares = " | ".join(f"{share:.0%}" for share in (*result["serial"].values(), total))
        target = "" if most is None else f"{most:.0%}" + " **missed**" * (total > most)
        print(f"| {row.name} | {result['cpu_seconds']:.2f} | {shares} | {target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("tools/dev bench", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose names match this expression")
    parser.add_argument("--folder", type=Path, default=CACHE / "workloads", help="where the workloads are kept")
    parser.add_argument("--rounds", type=int, default=3, help="how often each row is measured")
    parser.add_argument("--overflow", action="store_true", help="include overflow-hydro, which takes minutes")
    parser.add_argument("--long", action="store_true", help="instead, run each job on Dask over 1e10 cells")
    parser.add_argument("--serial", action="store_true", help="instead, what more cores cannot speed up in each job")
    options = parser.parse_args()
    if options.long:
        long_runs(options.folder)
        return
    rows = [row for row in ROWS if re.search(options.pattern, row.name)]
    if options.serial:
        serial_table([row for row in rows if row.name in SERIAL_ROWS], options.folder)
        return
    rows = [row for row in rows if options.overflow or not row.contender.startswith("peers.overflow")]
    rows = [row for row in rows if not row.program or shutil.which(row.program)]
    results = measure_in_rounds(rows, options.folder, options.rounds)
    print("| Work | Seconds | CPU seconds | Peak MB | Regions, rows or traffic | Target |")
    print("|---|--:|--:|--:|--:|---|")
    for row in rows:
        if row.name not in results:
            print(f"| {row.name} | failed | | | | |")
            continue
        result = results[row.name]
        answer = f"{result['answer']:,}" if isinstance(result["answer"], int) else result["answer"] or ""
        times = f"{result['seconds']:.2f} | {result['cpu_seconds']:.2f}"
        figures = f"{times} | {result['megabytes']:.0f} | {answer}"
        print(f"| {row.name} | {figures} | {verdicts(row, results)} |")


if __name__ == "__main__":
    main()
