"""The parameters of the public functions. Each is declared once, in its function's signature.

    @with_parameters(input=DEM)
    def lower(input: RasterInput, *, depth: float = Number("Depth", "In the DEM's units.", 1, low=0)) -> None: ...

The decorator puts the real defaults in place, and adds each parameter's help to the docstring. The QGIS dialog is
built from the same declarations, under the keywords in upper case and in the order of the signature. So are the
command line and the manual's tables.
"""

from __future__ import annotations

import inspect
import math
import os
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, Union

from . import parsing
from .installation import require_gdal_and_numpy

OutputPath = Union[str, "os.PathLike[str]"]
Function = TypeVar("Function", bound=Callable[..., Any])
# To a type checker, a declaration can stand as the default of a keyword of any type.
if TYPE_CHECKING:
    _AnyDefault = Any
else:
    _AnyDefault = object

# Its group is a word that may be a parameter's name. It passes over what a message quotes, which is the user's own
# text, such as a file or a field, and may be named like a parameter.
NAME_IN_MESSAGE = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|“.*?”|(?<![\w./\\-])([A-Z][A-Z_]+)(?![\w/\\-]|\.\w)""")
_DOCSTRING_WIDTH = 100
_PROGRESS_HELP = "Called as progress(fraction, phase). If it returns False, the run raises Cancelled."


@dataclass(frozen=True)
class Parameter(_AnyDefault):
    label: str
    help: str  # May have <b> and <i>.
    default: Any = None
    is_advanced: bool = False
    after: str = ""  # The keyword that it follows in the dialog, where the signature cannot have that order.
    is_required: bool = False  # Set for the arguments that have no default.
    in_python: ClassVar[str] = ""  # What a script may give, where the keyword's type does not say it all.

    @property
    def plain_help(self) -> str:
        """With the label, and without markup."""
        return f"{self.label}. {re.sub('</?[bi]>', '', self.help)}"

    @property
    def shown_default(self) -> str:
        """As a user would type it. It is empty if there is none, or if it is off."""
        if self.default is None or isinstance(self.default, bool):
            return "on" if self.default else ""
        return ",".join(self.default) if isinstance(self.default, tuple) else str(self.default)

    def checked(self, name: str, value: Any) -> Any:
        """The value in its one form. Unless a kind of parameter can tell that by itself, the plan does the checking."""
        return value


@dataclass(frozen=True)
class Choice(Parameter):
    # The words that the dialog shows, by the string that scripts and saved models hold. A new choice goes at the end.
    # Messages and the manual name a choice by its string, so the words begin with it, or spell it out.
    choices: Mapping[str, str] = field(default_factory=dict)

    def checked(self, name: str, value: Any) -> Any:
        return parsing.choice(name, value, self.choices)


class Choices(Choice):
    """Any number of them."""

    def checked(self, name: str, value: Any) -> Any:
        return [parsing.choice(name, one, self.choices) for one in parsing.names(value)]


@dataclass(frozen=True)
class Switch(Parameter):
    default: Any = False

    def checked(self, name: str, value: Any) -> Any:
        return self.default if parsing.is_empty(value) else parsing.switch(name, value)


@dataclass(frozen=True)
class Number(Parameter):
    """If it is left empty, it is the default, which may be None."""

    low: float = -math.inf
    high: float = math.inf
    decimals: int | None = None  # Those of the dialog's box, if its usual number would be too few.
    check: Callable[[Any], Any] | None = None  # In place of the usual one, for other values or a better message.

    def checked(self, name: str, value: Any) -> Any:
        if parsing.is_empty(value):
            return self.default
        return self.check(value) if self.check else self._parsed(name, value)

    def _parsed(self, name: str, value: Any) -> float:
        return parsing.number(name, value, self.low, self.high)


class WholeNumber(Number):
    def _parsed(self, name: str, value: Any) -> float:
        return parsing.whole_number(name, value, self.low, self.high)


@dataclass(frozen=True)
class NumberPerFeature(Parameter):
    """The plan reads and checks it, with `features.values.PerFeature`."""

    of: str = ""  # The keyword of the features.
    low: float = -math.inf
    in_python = "A number, the name of a field, or a sequence with a number for each feature."


class Text(Parameter):
    pass


class GdalOptions(Text):
    in_python = "Also a list or a dict."


class TextOrDict(Text):
    in_python = "Text as in the dialog, or a dict."


class Formulas(TextOrDict):
    """The dialog gives them several lines."""


class Folder(Parameter):
    pass


class Raster(Parameter):
    in_python = "A path, which may have * for many files, or a gdal.Dataset or an xarray.DataArray."


class Rasters(Parameter):
    in_python = "One or several paths, gdal.Datasets or xarray.DataArrays."


@dataclass(frozen=True)
class Band(Parameter):
    default: Any = 1
    is_advanced: bool = True
    of: str = ""  # The keyword of the raster.


@dataclass(frozen=True)
class Features(Parameter):
    geometry: str = "any"  # Or "point", "line" or "polygon".
    must_be_valid: bool = True  # If not, the setting of QGIS for invalid geometries does not apply.
    in_python = "A path or a GeoDataFrame."


@dataclass(frozen=True)
class Fields(Parameter):
    of: str = ""  # The keyword of the features.


class Field(Fields):
    """Just one."""


class Output(Parameter):
    in_python: ClassVar[str] = "A path."


class RasterOutput(Output):
    pass


class HtmlOutput(Output):
    pass


@dataclass(frozen=True)
class TableOutput(Output):
    geometry: str = ""  # As for `Features`, or empty if there may be none.


@dataclass(frozen=True)
class ReportOutput(TableOutput):
    """A table that is made only if it is asked for. The job's summary has it under the same name."""

    is_made_in_dialog: bool = False  # Whether the dialog asks for it at first.
    in_python = "A path, or True to get the table in the summary only."


class Options:
    """The arguments of a call, as attributes. Each is checked by its declaration when the plan reads it."""

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, object]) -> None:
        require_gdal_and_numpy()  # Here, since every job begins with its options.
        self._parameters, self._arguments = parameters_of(function), dict(arguments)

    def __getattr__(self, keyword: str) -> Any:
        if keyword.startswith("_") or keyword not in self._parameters:
            raise AttributeError(f"The function declares no parameter '{keyword}'.")
        return self._parameters[keyword].checked(keyword.upper(), self._arguments[keyword])

    @property
    def fills_are_missing(self) -> bool:
        return not self.keep_fill_values


def with_parameters(**required: Parameter) -> Callable[[Function], Function]:
    """Decorates a public function. It is given the declarations of the arguments that have no default."""

    def decorate(function: Any) -> Any:
        declared = {}
        for keyword, argument in inspect.signature(function).parameters.items():
            if argument.default is argument.empty:
                declared[keyword] = replace(required[keyword], is_required=True)
            elif keyword != "progress":
                declared[keyword] = argument.default
        function.__defaults__ = tuple(parameter.default for parameter in function.__defaults__ or ())
        for keyword in function.__kwdefaults__.keys() & declared:
            function.__kwdefaults__[keyword] = declared[keyword].default
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{_documentation(declared)}"
        function.parameters = declared
        return function

    return decorate


def parameters_of(function: Any) -> dict[str, Parameter]:
    """By keyword, in the order of the signature. `progress` is not among them."""
    return function.parameters


def _documentation(declared: Mapping[str, Parameter]) -> str:
    """In numpy's style."""
    texts = {keyword: _description(parameter) for keyword, parameter in declared.items()}
    lines = ["Parameters", "----------"]
    for keyword, text in (texts | {"progress": _PROGRESS_HELP}).items():
        lines += [keyword, textwrap.indent(textwrap.fill(text, _DOCSTRING_WIDTH), "    ")]
    return "\n".join(lines)


def _description(parameter: Parameter) -> str:
    sentences = [parameter.plain_help, parameter.in_python]
    if isinstance(parameter, Choice):
        sentences.append(f"Choices: {', '.join(parameter.choices)}.")
    return " ".join(filter(None, sentences))
