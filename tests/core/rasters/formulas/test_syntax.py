import numpy as np
import pytest

from terraburn.core import TerraburnError
from terraburn.core.rasters.formulas.syntax import (
    MAX_DEPTH,
    MAX_FORMULAS,
    MAX_LENGTH,
    Reference,
    parse_formulas,
    with_other_names,
)


def steps(text):
    (formula,) = parse_formulas("F", {"f": text})
    return formula.steps


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("a^2*3", "(a**2)*3"),
        ("-a^2", "-(a^2)"),
        ("2*a@2^2", "2*((a@2)^2)"),
        ("a=1 AND NOT b<>2 Or a", "((a==1) and (not (b!=2))) or a"),
        ("IF (a, NULL, 007)", "if(a,null,7)"),
        ("a \u2212 1 \u2265 .5", "a-1>=0.5"),
        ("a not in [4, -5]", "not a in (4,-5)"),
        ("0<a<=5", "0<a and a<=5"),
        ("from + class\n  + año", "a+b+c"),
    ],
)
def test_spellings(typed, plain):
    assert steps(typed) == steps(plain)


def test_rasters_and_their_bands():
    (formula,) = parse_formulas("F", r"""f = s2.8A + s2."Band 4" + "C:\new\a;b=1.tif"@2 + 'N:"a.nc":v' + "dem@1" """)
    assert list(formula.operands) == [
        Reference("s2", False, "8A"),
        Reference("s2", False, "Band 4"),
        Reference(r"C:\new\a;b=1.tif", True, 2),
        Reference('N:"a.nc":v', True, None),
        Reference("dem", True, 1),
    ]


def test_formulas_stand_on_lines_or_between_semicolons():
    formulas = parse_formulas("F", "a=x;\r\n\r\nb = if(\n x=1, 2,\n 3)\nc=x\n +1; d=x>=3;")
    assert [(one.name, len(one.steps)) for one in formulas] == [("a", 1), ("b", 6), ("c", 3), ("d", 3)]


def test_renaming_keeps_the_bands():
    renamed = with_other_names("F", 'f=min(a.B1, "a@2", b)', lambda _, one: one.name.replace("a", "x y"))
    assert renamed == [("f", 'min("x y".B1, "x y"@2, b)')]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f=a+*b", r"'f', at character 3 \(\*b\): a value or an operator is missing"),
        ("f=a+", "at its end"),
        ("f=", "at its end"),
        ("f=(a+b", "character 1 .* never closed"),
        ("f=a)", "never opened"),
        ("f=a&b", "Write and"),
        ('f="a.tif', "Close the quotes"),
        ("f=chirps/*.tif", "a path in quotes"),
        ("f=a*0,5", "Write 0.5 with a point"),
        ("f=log(a)", "'log' is no function. Choose from: .* ln, log10"),
        ("f=if(a,1)", "if takes 3 value"),
        ("f=a in (4-6)", "in takes a list of numbers"),
        ("f=a in ()", "in takes a list of numbers"),
        ("f=a=null", r"isnull\(cover\)"),
        ("f=a*1e999", "too large"),
        ("f=1+2", "uses no raster"),
        ("cover>=30", "has no name"),
        ("(a-b)/(a+b)", "has no name"),
        ("my index=a", "cannot be the name"),
        ("f=__import__('os').system('x')", "no meaning"),
        ("f=a.real()", "no function"),
        ("f=(a)(b)(c)", "missing"),
        ("f=min(*a)", "takes 2 or more"),
        ("f=min(a, b, **a)", "missing"),
        ("f=lambda: a", "no meaning"),
        ("f=a if b else c", "missing"),
        (f"f={'a+' * MAX_LENGTH}a", "the limit is 4,000"),
        (f"f={'(' * 1000}a{')' * 1000}", "steps deep"),
        (f"f={'-' * 3000}a", "steps deep"),
        (f"f={'a^' * 1000}a", "steps deep"),
        (f"f={'a+' * 1900}a", "steps deep"),
        (f"f={'1<(' * 40}a{')<2' * 40}", "steps deep"),
        ("f=a;" * (MAX_FORMULAS + 1), "more than 200 formulas"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_formula_is_refused_with_the_place(text, message):
    with pytest.raises(TerraburnError, match=message):
        parse_formulas("F", text)


def test_a_formula_at_the_limit_is_taken():
    assert len(steps("+".join("a" * MAX_DEPTH))) == 2 * MAX_DEPTH - 1
    assert len(steps("if(a=1,2," * (MAX_DEPTH - 2) + "3" + ")" * (MAX_DEPTH - 2))) > MAX_DEPTH


def test_any_text_is_a_formula_or_a_message():
    random = np.random.default_rng(0)
    pieces = [*"ab1.@()[],+-*/^<>=\"' \n", " in ", " not ", " and ", "if(", "min(", "null", "**", "\0", "²"]
    taken = 0
    for _ in range(3000):
        try:
            taken += len(parse_formulas("F", "f=" + "".join(random.choice(pieces, random.integers(1, 8)))))
        except TerraburnError as error:
            assert str(error).startswith("F")
    assert taken > 20
