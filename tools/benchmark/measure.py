"""Time one contender in this process, and print the result as JSON. `measure.py FOLDER SMALL_FOLDER ROW_AS_JSON`."""

from __future__ import annotations

import importlib
import json
import logging
import os
import resource
import shutil
import sys
import time
from typing import NamedTuple

THREADS = 2
MAX_RUNS, ENOUGH_SECONDS = 15, 3


class Clocks(NamedTuple):
    seconds: float
    cpu_seconds: float  # Of all threads, and of the children that have ended. A cluster's processes do not count.

    @staticmethod
    def now() -> Clocks:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = time.process_time() + children.ru_utime + children.ru_stime
        return Clocks(time.perf_counter(), cpu_seconds)

    def elapsed(self) -> Clocks:
        return Clocks(*(end - start for start, end in zip(self, Clocks.now())))


def peak_megabytes() -> float:
    """Of this process, or of the largest child that it has waited for."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def enter(folder: str) -> None:
    os.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")


def main(folder: str, small_folder: str, row: str) -> None:
    logging.disable(logging.WARNING)
    contender, options, is_warm, wants_serial_shares = json.loads(row)
    module, name = contender.split(".")
    times: list[Clocks] = []
    start = Clocks.now()
    prepare = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    enter(small_folder)
    run = prepare(**options)
    answer = run()
    if is_warm:
        enter(folder)
        run = prepare(**options)
        while len(times) < MAX_RUNS and sum(taken.seconds for taken in times) < ENOUGH_SECONDS:
            enter(folder)
            start = Clocks.now()
            answer = run()
            times.append(start.elapsed())
    # Other load on the computer only ever adds time.
    fastest = min(times, default=start.elapsed())
    figures = {**fastest._asdict(), "megabytes": peak_megabytes(), "answer": answer}
    if wants_serial_shares:
        from .serial import serial_shares  # It imports the engine, which a peer's environment lacks.

        figures["serial"] = serial_shares(lambda: prepare(**options), lambda: enter(folder))
    enter(folder)
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
