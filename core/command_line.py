"""The command line: a command for each public function, with an option for each parameter that it declares.

It follows the `gdal` command. Only results go to standard output, so that they can be piped.
"""

from __future__ import annotations

import argparse
import inspect
import json
import math
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from .. import core
from . import parameters as declare
from .errors import Cancelled, TerraburnError
from .feedback import Feedback
from .installation import VERSION
from .parsing import file_and_layer
from .redaction import without_secrets
from .tables.columns import python_values
from .tables.destination import same_name
from .tables.geopackage import geopackage_tables
from .tables.table import Table, contents_of
from .tables.write import write_csv

Function = Callable[..., Any]

COMMANDS: dict[str, Function] = {
    name.replace("_", "-"): getattr(core, name) for name in core.__all__ if inspect.isfunction(getattr(core, name))
}
_BAD_INPUT = 1  # The exit status. That of a wrong call is argparse's 2.
_BY_SIGNAL = 128  # A shell adds the signal's number to this.
_STANDARD_OUTPUT = 1
_BAR_WIDTH = 24
# What joins the values of an option that is repeated. Any other kind may be given only once.
_SEPARATORS: dict[type[declare.Parameter], str] = {
    declare.Choices: ",",
    declare.Fields: ",",
    declare.TextOrDict: ";",
    declare.Formulas: ";",
}
_LISTS = (declare.Rasters, declare.GdalOptions)
_METAVARS: dict[type[declare.Parameter], str] = {
    declare.NumberPerFeature: "NUMBER|FIELD",
    declare.Number: "NUMBER",
    declare.Band: "BAND",
    declare.Fields: "FIELD",
    declare.GdalOptions: "KEY=VALUE",
    declare.Text: "TEXT",
    declare.Folder: "FOLDER",
    declare.Choices: "NAME",
}


def run_command(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    name = _main_parser().parse_args(arguments[:1]).command
    function = COMMANDS[name]
    parser = _parser(name, function)
    given = parser.parse_intermixed_args(_with_negative_values_joined(arguments[1:]))
    keywords = _keywords(function, vars(given), parser)
    terminal = _Terminal(function, shows_progress=bool(sys.stderr and sys.stderr.isatty()) and not given.quiet)
    try:
        if not given.overwrite:
            _refuse_replacing(function, keywords)
        with terminal.cancelled_by_signals():
            result = function(**keywords, progress=terminal)
        _print(result, keywords, as_json=given.json)
    except TerraburnError as error:
        terminal.say(f"terraburn: error: {error}")
        return _BAD_INPUT
    except Cancelled as error:
        terminal.say(f"terraburn: {error}")
        return _BY_SIGNAL + terminal.signal_number
    return 0


def _main_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "terraburn",
        description="Condition DEMs, find catchments and compute zonal statistics, on rasters larger than memory.",
        epilog="Run 'terraburn COMMAND --help' for the arguments of a command.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"terraburn {VERSION}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, function in COMMANDS.items():
        commands.add_parser(name, help=_summary(function))
    return parser


def _parser(name: str, function: Function) -> argparse.ArgumentParser:
    """An argument that is not given is left out of the result, so that the function's own default holds."""
    declared, by_position = declare.parameters_of(function), _by_position(function)
    names = [keyword.upper() if declared[keyword].is_required else f"[{keyword.upper()}]" for keyword in by_position]
    parser = argparse.ArgumentParser(
        f"terraburn {name}",
        usage=" ".join(["%(prog)s [options]", *names]),
        description=_summary(function),
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--overwrite", action="store_true", default=False, help="Replace outputs that exist.")
    parser.add_argument("-q", "--quiet", action="store_true", default=False, help="Show only warnings and errors.")
    parser.add_argument("--json", action="store_true", default=False, help="Print the summary as JSON.")
    usual, outputs, advanced = map(parser.add_argument_group, ("parameters", "outputs", "advanced parameters"))
    for keyword, parameter in declared.items():
        if keyword in by_position:
            count = 1 if parameter.is_required else "*"
            parser.add_argument(keyword, nargs=count, action="extend", metavar=keyword.upper(), help=_help(parameter))
        if not parameter.is_required:
            group = outputs if isinstance(parameter, declare.Output) else advanced if parameter.is_advanced else usual
            flags = ["--co", _flag(keyword)] if isinstance(parameter, declare.GdalOptions) else [_flag(keyword)]
            settings = _settings(keyword, parameter, takes_several=not by_position)
            group.add_argument(*flags, dest=keyword, help=_help(parameter), **settings)
    return parser


def _by_position(function: Function) -> list[str]:
    """As in Python, but for lists, whose end nothing would mark."""
    return [
        keyword
        for keyword, argument in inspect.signature(function).parameters.items()
        if argument.kind is not argument.KEYWORD_ONLY
        and not isinstance(declare.parameters_of(function)[keyword], declare.Rasters)
    ]


def _settings(keyword: str, parameter: declare.Parameter, takes_several: bool) -> dict[str, Any]:
    """Those of an option. If it `takes_several` values at once, it would swallow any arguments by position."""
    if isinstance(parameter, declare.Switch):
        return {"action": argparse.BooleanOptionalAction if parameter.default else "store_true"}
    metavar = next((text for kind, text in _METAVARS.items() if isinstance(parameter, kind)), "PATH")
    if isinstance(parameter, declare.Choice) and not isinstance(parameter, declare.Choices):
        metavar = "|".join(parameter.choices)
    is_list = takes_several and (type(parameter) in _SEPARATORS or isinstance(parameter, _LISTS))
    checked = partial(_checked, keyword, parameter)
    return {"action": "extend", "nargs": "+" if is_list else 1, "metavar": metavar, "type": checked}


def _checked(keyword: str, parameter: declare.Parameter, text: str) -> str:
    """What is no number or no choice makes a wrong call."""
    try:
        parameter.checked(keyword.upper(), text)
    except TerraburnError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _summary(function: Function) -> str:
    first_paragraph, _, _ = (function.__doc__ or "").partition("\n\n")
    return re.sub(r"`(\w+)`", lambda keyword: keyword[1].upper(), first_paragraph)


def _help(parameter: declare.Parameter) -> str:
    default = f" Default: {parameter.shown_default}." if parameter.shown_default else ""
    choices = f" Choices: {', '.join(parameter.choices)}." if isinstance(parameter, declare.Choices) else ""
    return (parameter.plain_help + choices + default).replace("%", "%%")


def _with_negative_values_joined(arguments: Sequence[str]) -> list[str]:
    """argparse would take the likes of -3.4e38, -5,0,5 and -inf for options."""
    joined: list[str] = []
    for argument in arguments:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-(\.?\d|inf)", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _keywords(function: Function, given: Mapping[str, Any], parser: argparse.ArgumentParser) -> dict[str, object]:
    keywords = {}
    for keyword, parameter in declare.parameters_of(function).items():
        values = given.get(keyword, [])
        if values == []:
            continue
        if isinstance(parameter, (declare.Switch, *_LISTS)):
            keywords[keyword] = values
        elif len(values) == 1 or type(parameter) in _SEPARATORS:
            keywords[keyword] = _SEPARATORS.get(type(parameter), "").join(values)
        else:
            parser.error(f"{_flag(keyword)} takes one value, but got {len(values)}")
    return keywords


def _refuse_replacing(function: Function, keywords: Mapping[str, object]) -> None:
    """A layer that is new to its GeoPackage replaces nothing."""
    for keyword, parameter in declare.parameters_of(function).items():
        if isinstance(parameter, declare.Output) and keywords.get(keyword):
            file, layer = file_and_layer(str(keywords[keyword]))
            path = Path(os.path.expanduser(file))
            tables = geopackage_tables(path) if layer and path.suffix.lower() == ".gpkg" else None
            if tables is None or any(same_name(layer, table) for table in tables):
                # The table of a shapefile may also be one by itself.
                replaced = [path, path.with_suffix(".dbf")] if path.suffix == ".shp" else [path]
                for existing in filter(os.path.exists, replaced):
                    name = existing if tables is None else keywords[keyword]
                    raise TerraburnError(f"'{name}' exists. Add --overwrite to replace it, or name another.")


def _print(result: Any, keywords: Mapping[str, object], as_json: bool) -> None:
    is_unsaved_table = isinstance(result, Table) and not keywords.get("output")
    if not as_json and not is_unsaved_table:
        return
    try:
        # Not `sys.stdout`, which would try again at the exit to write what has failed.
        with open(_STANDARD_OUTPUT, "wb", closefd=False) as output:
            if as_json:
                summary = _table_summary(result, keywords.get("output")) if isinstance(result, Table) else vars(result)
                output.write(json.dumps(_for_json(summary), indent=2).encode() + b"\n")
            else:
                write_csv(output, contents_of(result), Feedback())
    except BrokenPipeError:
        pass  # The reader has had enough, as `head` does.
    except OSError as error:
        raise TerraburnError(f"Cannot write to standard output: {error.strerror}. Check where it leads.") from error


def _table_summary(table: Table, output: object) -> dict[str, object]:
    """A table that was not saved is part of it."""
    summary = {"output": output, "rows": len(table), "columns": table.columns, "warnings": table.warnings}
    columns = contents_of(table).columns
    return summary if output else summary | {"table": {title: python_values(columns[title]) for title in columns}}


def _for_json(value: object) -> object:
    """A report is told by its size. What JSON has no type for, such as a date or infinity, becomes text."""
    if isinstance(value, Table):
        return {"rows": len(value), "columns": value.columns}
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_for_json, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, (str, int, float)) else str(value)


class _Terminal(Feedback):
    """Standard error. It always gets warnings, and the progress bar and the notes only if it `shows_progress`."""

    def __init__(self, function: Function, shows_progress: bool) -> None:
        super().__init__(self._show_progress)
        self.signal_number = 0
        self._shows_progress = shows_progress
        self._bar = ""  # As it stands on the last line.
        declared = declare.parameters_of(function)
        self._flags = {keyword.upper(): _flag(keyword) for keyword in declared if not declared[keyword].is_required}

    def say(self, text: str) -> None:
        """With each parameter called by its option."""
        self._draw("")
        with_flags = declare.NAME_IN_MESSAGE.sub(lambda found: self._flags.get(found[0], found[0]), text)
        _show(without_secrets(with_flags) + "\n")

    def show_warning(self, text: str) -> None:
        self.say(f"terraburn: warning: {text}")

    def show_note(self, text: str) -> None:
        if self._shows_progress:
            self.say(text)

    @contextmanager
    def cancelled_by_signals(self) -> Iterator[None]:
        """Ctrl+C and `kill` cancel the run, so that it tidies up. A second one ends the program at once."""

        def cancel(number: int, _: object) -> None:
            self.signal_number = number
            signal.signal(number, signal.SIG_DFL)

        earlier = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            self._draw("")
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _show_progress(self, fraction: float, phase: str) -> bool:
        if self._shows_progress:
            bar = ("#" * int(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
            self._draw(f"[{bar}] {int(100 * fraction):3}% {phase}"[: shutil.get_terminal_size().columns - 1])
        return not self.signal_number

    def _draw(self, bar: str) -> None:
        if bar != self._bar:
            _show(f"\r{bar.ljust(len(self._bar))}\r")
            self._bar = bar


def _show(text: str) -> None:
    """A run goes on if nobody listens any more, as after a connection is lost."""
    if sys.stderr:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)
