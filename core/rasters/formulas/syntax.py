"""Reading formulas as people type them.

The text is cut into tokens, and each name, path and number is replaced by a blank. Python's `ast` finds the structure
of what remains, and only what `operations` lists is taken from that. Nothing is ever compiled or run as Python.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, islice
from typing import NamedTuple

from ...errors import TerraburnError
from ...parsing import is_empty
from .operations import ANY_NUMBER, FUNCTIONS, NULL, NUMBER, RASTER, Step

MAX_LENGTH = 4000  # Of one formula, in characters.
MAX_DEPTH = 100  # Of brackets, and of operations within each other.
MAX_FORMULAS = 200  # In one parameter.
_QUOTED = "\"[^\"]*\"|'[^']*'|\u201c[^\u201d]*\u201d"
_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""(?P<number> (?: [0-9]+ \.? [0-9]* | \. [0-9]+ ) (?: [eE] [-+]? [0-9]+ )? )
    | (?P<raster> (?P<name> {_NAME} | {_QUOTED} )
        (?: \. (?P<description> \w+ | {_QUOTED} ) | @ (?P<band> [0-9]{{1,9}} ) )? )
    | (?P<sign> \*\* | [<>=!]= | <> | \S )""",
    re.VERBOSE,
)
_WORDS = ("and", "or", "not", "in")
_SIGNS = {sign: sign for sign in ["+", "-", "*", "/", "%", "**", "(", ")", ",", "<", "<=", ">", ">=", "==", "!="]}
_SIGNS |= {"^": "**", "=": "==", "<>": "!=", "[": "(", "]": ")"}
_SIGNS |= {"\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u2264": "<=", "\u2265": ">=", "\u2260": "!="}
_HINTS = {"&": "Write and.", "|": "Write or.", "!": "Write not.", "~": "Write not."}
_HINTS |= dict.fromkeys("\"'\u201c\u201d", "Close the quotes.")
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "^"}
_COMPARISONS = {ast.Eq: "=", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_EXAMPLE = 'Write it like forest=cover>=30, and a path in quotes, like rain="chirps/*.tif".'


class Reference(NamedTuple):
    """A raster in a formula, or some of its bands."""

    name: str  # Or a path, if it is quoted.
    is_quoted: bool
    band: int | str | None  # A number or a description; None for all bands.


class Formula(NamedTuple):
    parameter: str
    name: str
    text: str
    steps: tuple[Step, ...]
    operands: Mapping[Reference, int]  # Each once, with where in the text it first stands.

    @property
    def is_only_a_name(self) -> bool:
        """Whether it computes nothing, and just names a raster."""
        return len(self.steps) == 1

    def error(self, place: int, problem: str) -> TerraburnError:
        excerpt = " ".join(self.text[place : place + 30].split())
        where = f"at character {place + 1} ({excerpt})" if excerpt else "at its end"
        return TerraburnError(f"{self.parameter}: in the formula '{self.name}', {where}: {problem}")


def parse_formulas(parameter: str, given: object) -> list[Formula]:
    """From `name=formula; name=formula`, with semicolons or on lines of their own, or from a dict."""
    entries = _entries(parameter, given)
    for name, text in entries:
        if not re.fullmatch(_NAME, name) or name.lower() in (*_WORDS, NULL):
            raise TerraburnError(
                f"{parameter}: '{name}' cannot be the name of a formula. Use letters, digits and _, with a letter "
                "first."
            )
        if len(text) > MAX_LENGTH:
            raise TerraburnError(
                f"{parameter}: the formula '{name}' has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
                "Split it into formulas that use each other."
            )
    return [_Parser(Formula(parameter, name, text, (), {})).parsed() for name, text in entries]


def with_other_names(parameter: str, given: object, renamed: Callable[[str, Reference], str]) -> list[tuple[str, str]]:
    """The name and text of each formula. `renamed` is given a formula's name and a raster in it, and names that."""

    def rewritten(formula: Formula) -> str:
        pieces, done = [], 0
        for token in _TOKEN.finditer(formula.text):
            reference = _reference(token) if _is_raster(token) else None
            if reference and (name := renamed(formula.name, reference)) != reference.name:
                band = f"@{reference.band}" if isinstance(reference.band, int) and not token["band"] else ""
                pieces += [formula.text[done : token.start()], f"'{name}'" if '"' in name else f'"{name}"', band]
                done = token.end("name")
        return "".join(pieces) + formula.text[done:]

    return [(formula.name, rewritten(formula)) for formula in parse_formulas(parameter, given)]


def _entries(parameter: str, given: object) -> list[tuple[str, str]]:
    if is_empty(given):
        return []
    if isinstance(given, Mapping) and all(isinstance(text, str) for text in given.values()):
        entries = [(str(name).strip(), text.strip()) for name, text in given.items()]
    elif isinstance(given, str):
        entries = [_named(parameter, entry) for entry in islice(_split(given), MAX_FORMULAS + 1)]
    else:
        raise TerraburnError(f"{parameter} takes text, or a dict of texts. Give other rasters as FORMULA_INPUTS.")
    if len(entries) > MAX_FORMULAS:
        raise TerraburnError(
            f"{parameter} has more than {MAX_FORMULAS} formulas, which is the limit. Make several runs."
        )
    return entries


def _split(text: str) -> Iterator[str]:
    """A new line begins a formula only outside brackets, and only with a name and a single =."""
    start = depth = 0
    for mark in re.finditer(rf"{_QUOTED}|[()[\];]|\n(?=[^\S\n]*{_NAME}[^\S\n]*=(?!=))|\Z", text):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if mark[0] in (";", "") or (mark[0] == "\n" and depth <= 0):
            if entry := text[start : mark.start()].strip():
                yield entry
            start, depth = mark.end(), 0


def _named(parameter: str, entry: str) -> tuple[str, str]:
    name, equals, text = entry.partition("=")
    if not equals or text.startswith("=") or re.search(r"[<>!(\"']", name):
        raise TerraburnError(f"{parameter}: the formula '{entry[:60]}' has no name. {_EXAMPLE}")
    return name.strip(), text.strip()


def _is_call(token: re.Match[str]) -> bool:
    return bool(token["raster"]) and re.match(r"\s*\(", token.string[token.end() :]) is not None


def _is_raster(token: re.Match[str]) -> bool:
    return bool(token["raster"]) and token[0].lower() not in (*_WORDS, NULL) and not _is_call(token)


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _reference(token: re.Match[str]) -> Reference:
    name = _unquoted(token["name"])
    is_quoted = name != token["name"]
    if token["description"]:
        return Reference(name, is_quoted, _unquoted(token["description"]))
    if token["band"]:
        return Reference(name, is_quoted, int(token["band"]))
    if inside := re.fullmatch(r"(.+)@([0-9]{1,9})", name):  # As in the raster calculator of QGIS.
        return Reference(inside[1], is_quoted, int(inside[2]))
    return Reference(name, is_quoted, None)


class _Parser:
    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        self._tokens = list(_TOKEN.finditer(formula.text))
        self._spellings = [self._in_python(token) for token in self._tokens]
        columns = accumulate((len(spelling) + 1 for spelling in self._spellings), initial=0)
        self._token_at = dict(zip(columns, self._tokens))
        self._steps: list[Step] = []
        self._operands: dict[Reference, int] = {}

    def parsed(self) -> Formula:
        self._check_brackets()
        self._add(self._tree(), depth=1)
        if not self._operands:
            raise self._formula.error(0, f"it uses no raster. {_EXAMPLE}")
        return self._formula._replace(steps=tuple(self._steps), operands=self._operands)

    def _in_python(self, token: re.Match[str]) -> str:
        text = token[0]
        if not token["sign"]:
            return text.lower() if text.lower() in _WORDS else "_"
        if text not in _SIGNS:
            raise self._formula.error(token.start(), f"'{text}' has no meaning here. {_HINTS.get(text, _EXAMPLE)}")
        return _SIGNS[text]

    def _check_brackets(self) -> None:
        """And the depth, as far as Python's parser would go into it."""
        opened: list[int] = []
        signs_in_a_row = powers = 0
        for token, spelling in zip(self._tokens, self._spellings):
            signs_in_a_row = signs_in_a_row + 1 if spelling in ("+", "-", "not") else 0
            powers += spelling == "**"
            if spelling == "(":
                opened.append(token.start())
            elif spelling == ")" and not opened:
                raise self._formula.error(token.start(), "this bracket was never opened.")
            elif spelling == ")":
                opened.pop()
            if max(len(opened), signs_in_a_row, powers) > MAX_DEPTH:
                raise self._too_deep(token.start())
        if opened:
            raise self._formula.error(opened[-1], "this bracket is never closed.")

    def _tree(self) -> ast.expr:
        try:
            return ast.parse(" ".join(self._spellings), mode="eval").body
        except SyntaxError as error:
            token = self._token_at.get((error.offset or 0) - 1)
            place = token.start() if token else len(self._formula.text)
            raise self._formula.error(place, f"a value or an operator is missing. {_EXAMPLE}") from None
        except (MemoryError, RecursionError):
            raise self._too_deep(0) from None

    def _too_deep(self, place: int) -> TerraburnError:
        problem = (
            f"it is more than {MAX_DEPTH} steps deep, which is the limit. Split it into formulas that use each other."
        )
        return self._formula.error(place, problem)

    def _error(self, node: ast.expr, problem: str) -> TerraburnError:
        return self._formula.error(self._token_at[node.col_offset].start(), problem)

    def _add(self, node: ast.expr, depth: int) -> None:
        """The steps of a node."""
        if depth > MAX_DEPTH or len(self._steps) > 2 * MAX_LENGTH:  # A chain of comparisons repeats its middle.
            raise self._too_deep(self._token_at[node.col_offset].start())
        if (number := self._number(node)) is not None:
            self._steps.append(Step(NUMBER, number))
        elif self._is_null(node):
            self._steps.append(Step(NULL))
        elif isinstance(node, ast.Name):
            token = self._token_at[node.col_offset]
            self._operands.setdefault(_reference(token), token.start())
            self._steps.append(Step(RASTER, list(self._operands).index(_reference(token))))
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd):
            self._add(node.operand, depth + 1)
        elif isinstance(node, ast.Compare):
            for left, operator, right in zip([node.left, *node.comparators], node.ops, node.comparators):
                self._add_comparison(left, operator, right, depth)
            self._steps += [Step("and", len(node.ops))] * (len(node.ops) > 1)
        else:
            self._add_operation(*self._operation(node), depth)

    def _add_operation(self, name: str, arguments: list[ast.expr], depth: int) -> None:
        for argument in arguments:
            self._add(argument, depth + 1)
        self._steps.append(Step(name, len(arguments)))

    def _add_comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, depth: int) -> None:
        if isinstance(operator, (ast.In, ast.NotIn)):
            choices = right.elts if isinstance(right, ast.Tuple) and right.elts else [right]
            if wrong := [choice for choice in choices if self._number(choice) is None]:
                raise self._error(wrong[0], "in takes a list of numbers, like in (4, 5, 6).")
            self._add_operation("in", [left, *choices], depth)
            self._steps += [Step("not", 1)] * isinstance(operator, ast.NotIn)
        elif self._is_null(left) or self._is_null(right):
            raise self._error(left, "a comparison with null is always missing. Write isnull(cover) instead.")
        else:
            self._add_operation(_COMPARISONS[type(operator)], [left, right], depth)

    def _operation(self, node: ast.expr) -> tuple[str, list[ast.expr]]:
        if isinstance(node, ast.BinOp):
            return _ARITHMETIC[type(node.op)], [node.left, node.right]
        if isinstance(node, ast.UnaryOp):
            return "not" if isinstance(node.op, ast.Not) else "negative", [node.operand]
        if isinstance(node, ast.BoolOp):
            if numbers := [value for value in node.values if self._number(value) is not None]:
                raise self._error(numbers[0], "a number alone is no condition. Write it like cover=1 or cover=2.")
            return "and" if isinstance(node.op, ast.And) else "or", node.values
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
            return self._function(node), node.args
        if isinstance(node, ast.Tuple) and node.elts[1:]:
            raise self._error(
                node.elts[1], "a comma comes before this. Write 0.5 with a point, and ; between formulas."
            )
        raise self._error(node, f"a value or an operator is missing. {_EXAMPLE}")

    def _function(self, call: ast.Call) -> str:
        typed = self._token_at[call.func.col_offset][0]
        if typed.lower() not in FUNCTIONS:
            raise self._error(call, f"'{typed}' is no function. Choose from: {', '.join(FUNCTIONS)}.")
        counts = FUNCTIONS[typed.lower()].arguments
        if len(call.args) not in counts:
            wanted = f"{counts.start} or more" if counts.stop == ANY_NUMBER else counts.start
            raise self._error(call, f"{typed} takes {wanted} value(s), and not {len(call.args)}.")
        return typed.lower()

    def _is_null(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._token_at[node.col_offset][0].lower() == NULL

    def _number(self, node: ast.expr) -> float | None:
        """With its sign. None if the node is anything else."""
        sign = 1
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            sign, node = -1, node.operand
        text = self._token_at[node.col_offset]["number"] if isinstance(node, ast.Name) else None
        if text and not math.isfinite(float(text)):
            raise self._error(node, "this number is too large to compute with. Give one below 1e308.")
        return sign * float(text) if text else None
