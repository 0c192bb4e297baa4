"""Write the manual's tables of parameters from their declarations: `python -m terraburn.tools.reference`.

Each stands under the heading Parameters of its algorithm's page. Those that many share have a page of their own.
"""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ..core.command_line import COMMANDS
from ..core.parameters import Choice, NumberPerFeature, Output, Parameter, parameters_of
from .examples import DOCS

SHARED_PAGE = "parameters"
FEWEST_SHARING = 4  # A parameter that fewer algorithms have alike belongs to their subject.
_LINE_WIDTH = 120
_GENERATED = re.compile(r"(?<=^## Parameters\n\n)(\|.*\n)+(\nIt also has (.+\n)+)?", re.MULTILINE)

Declared = Mapping[str, Parameter]


def pages() -> dict[Path, str]:
    """The text that each page with such a table should have."""
    declared = {name.replace("-", ""): parameters_of(function) for name, function in COMMANDS.items()}
    shared = _shared(list(declared.values()))
    tables = {SHARED_PAGE: _table(shared)}
    for page, parameters in declared.items():
        own = {keyword: one for keyword, one in parameters.items() if shared.get(keyword) != one}
        names = ", ".join(f"`{keyword.upper()}`" for keyword in parameters if keyword not in own)
        sentence = f"It also has these [shared parameters]({SHARED_PAGE}.md): {names}."
        tables[page] = f"{_table(own)}\n{textwrap.fill(sentence, _LINE_WIDTH)}\n"
    return {DOCS / f"{page}.md": _with_table(DOCS / f"{page}.md", table) for page, table in tables.items()}


def _shared(algorithms: list[Declared]) -> Declared:
    alike = defaultdict(list)
    for parameters in algorithms:
        for keyword, parameter in parameters.items():
            alike[keyword].append(parameter)
    return {keyword: one for keyword, some in alike.items() for one in some if some.count(one) >= FEWEST_SHARING}


def _with_table(page: Path, table: str) -> str:
    before, *_, after = _GENERATED.split(page.read_text(encoding="utf-8"))
    return before + table + after


def _table(parameters: Declared) -> str:
    """The inputs come first, then the advanced ones, and then the outputs."""
    keywords = sorted(parameters, key=lambda one: (isinstance(parameters[one], Output), parameters[one].is_advanced))
    rows = [_row(keyword, parameters[keyword]) for keyword in keywords]
    return "".join(f"{row}\n" for row in ("| Parameter | Default | Meaning |", "|---|---|---|", *rows))


def _row(keyword: str, parameter: Parameter) -> str:
    sentences = [f"{parameter.label}.", re.sub("</?b>", "`", parameter.help)]
    if isinstance(parameter, Choice) and not all(f"<b>{one}</b>" in parameter.help for one in parameter.choices):
        sentences.append(f"Choices: {', '.join(f'`{one}`' for one in parameter.choices)}.")
    if isinstance(parameter, NumberPerFeature):
        sentences.append("It may differ by feature.")
    if parameter.is_advanced:
        sentences.append("(Advanced)")
    meaning = re.sub(r"[^\s,]*\*[^\s,]*?(?=[.,]?(\s|$))", r"`\g<0>`", " ".join(sentences))  # Or it would be emphasis.
    default = f"`{parameter.shown_default}`" if isinstance(parameter, Choice) else parameter.shown_default
    cells = [f"`{keyword.upper()}`", "required" if parameter.is_required else default, meaning.replace("|", "\\|")]
    return f"| {' | '.join(cells)} |".replace("|  |", "| |")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
