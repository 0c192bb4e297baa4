"""One declaration gives a keyword its default, its help, its check and its control in the dialog."""

import inspect
import pydoc

import pytest

from terraburn.algorithms.parameters import definitions_of
from terraburn.core import (
    TerraburnError,
)
from terraburn.core.command_line import COMMANDS
from terraburn.core.parameters import (
    Choice,
    Number,
    Options,
    Raster,
    RasterOutput,
    Switch,
    parameters_of,
    with_parameters,
)


@with_parameters(input=Raster("DEM", "The heights."), output=RasterOutput("Result", "A file."))
def lower(
    input,
    output,
    *,
    depth=Number("Depth", "In <b>metres</b>.", 1, low=0),
    limit=Number("Limit", "None if not set."),
    side=Choice("Side", "Which one.", "left", choices={"left": "Left bank", "right": "Right bank"}, after="input"),
    twice=Switch("Twice", "Does it again.", is_advanced=True),
):
    """Lower it."""
    options = Options(lower, locals())
    return options.depth, options.limit, options.side, options.twice


def test_the_signature_has_the_real_defaults():
    assert str(inspect.signature(lower)) == "(input, output, *, depth=1, limit=None, side='left', twice=False)"
    assert lower("a", "b") == lower("a", "b", depth=None, twice="") == (1, None, "left", False)


def test_values_are_made_uniform():
    assert lower("a", "b", depth=" 2.5", limit="", side="RIGHT ", twice="False") == (2.5, None, "right", False)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"depth": -1}, "DEPTH is -1, but must be 0 or more"),
        ({"depth": "deep"}, "DEPTH: 'deep' is not a number"),
        ({"side": "up"}, "SIDE cannot be 'up'. Choose from: left, right"),
        ({"twice": "maybe"}, "TWICE cannot be 'maybe'"),
    ],
)
def test_what_the_declaration_forbids_is_refused(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        lower("a", "b", **keywords)


def test_the_dialog_follows():
    controls = definitions_of(parameters_of(lower))
    assert [one.name() for one in controls] == ["INPUT", "SIDE", "DEPTH", "LIMIT", "TWICE", "OUTPUT"]
    _, side, depth, *_ = controls
    assert (side.options(), side.defaultValue()) == (["left", "right"], "left")
    assert (depth.description(), depth.help(), depth.minimum()) == ("Depth", "In <b>metres</b>.", 0)


def test_the_docstring_follows():
    assert "depth\n    Depth. In metres.\n" in lower.__doc__
    assert "side\n    Side. Which one. Choices: left, right.\n" in lower.__doc__


@pytest.mark.parametrize("function", COMMANDS.values())
def test_help_explains_every_keyword(function):
    lines = [line.strip() for line in pydoc.plain(pydoc.render_doc(function)).splitlines()]
    explanations = {keyword: lines[lines.index(keyword) + 1] for keyword in inspect.signature(function).parameters}
    assert [keyword for keyword, text in explanations.items() if len(text.split()) < 4] == []
