import random
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pytest

from terraburn.core import TerraburnError, burn, parsing, zonal_statistics
from terraburn.core.outputs.format import parse_options

from helpers import raster, sweep


@pytest.mark.parametrize("typed", ["1:225.5,3:210", " 1 : 225.5 ; 3:210 ", "3:210 1:225.5,", {1: 225.5, "3": "210"}])
def test_burn_values_as_typed(typed):
    assert parsing.values_by_class("P", typed) == [((1, 1), 225.5), ((3, 3), 210)]


@pytest.mark.parametrize("typed", ["225,5", "1:225,5", "1:225,5;3:210"])
def test_a_decimal_comma_is_named(typed):
    with pytest.raises(TerraburnError, match="decimal comma"):
        parsing.values_by_class("P", typed)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1,3,10-12", [(1, 1), (3, 3), (10, 12)]),
        (" 1; 10 \u2013 12 ", [(1, 1), (10, 12)]),
        ("-5--1 -7", [(-5, -1), (-7, -7)]),
        ("1e-3,\u22122", [(0.001, 0.001), (-2, -2)]),
        ([np.int64(2**53 + 1), "4-5", range(1, 23)], [(2**53 + 1, 2**53 + 1), (4, 5), (1, 22)]),
        (7, [(7, 7)]),
        (" ", []),
    ],
)
def test_intervals(typed, expected):
    assert parsing.intervals("P", typed) == expected


@pytest.mark.parametrize(
    ("parse", "typed", "message"),
    [
        (parsing.intervals, "12-10", "backwards"),
        (parsing.intervals, "water", "not a number"),
        (parsing.number, "inf", "not a number"),
        (parsing.number_list, "2,5;97,5", "decimal comma"),
        (parsing.values_by_class, "1:2,1:3", "more than one value"),
        (parsing.values_by_class, "1:2,x", "no class"),
        (parsing.by_name, "year", "cannot read"),
        (parsing.by_name, "a=1,b=2", "cannot read"),
        (parsing.by_name, "a=1;a=2", "twice"),
    ],
)
def test_errors_name_the_parameter(parse, typed, message):
    with pytest.raises(TerraburnError, match=f"^P.*{message}"):
        parse("P", typed)


@pytest.mark.parametrize(
    "given", ["9" * 400, "9" * 5000, 10**400, "1e999", b"12", "\u00b2", np.array(np.nan)], ids=type
)
def test_what_is_no_number_of_ours_is_refused(given):
    for parse in (parsing.number, parsing.number_list, parsing.intervals, parsing.values_by_class):
        with pytest.raises(TerraburnError, match=r"^P"):
            parse("P", given)


def test_numbers_stay_exact_as_far_as_a_cell_can_hold_them():
    assert parsing.number_list("P", f"{2**64 - 1} {'0' * 5000}7 \u0661\u0662") == [2**64 - 1, 7, 12]
    assert type(parsing.number("P", 2**64)) is float


@pytest.mark.parametrize(
    "given", ["=5", "A=b\0c", "A=\ud800", "LZW COMPRESS", 5, [5], [None], b"A=1", {"": 1}], ids=ascii
)
def test_unreadable_creation_options(given):
    with pytest.raises(TerraburnError, match=r"^CREATION_OPTIONS"):
        parse_options(given)


PIECES = [
    *"0179-+.,;:= e[]|_x\n\t\0\u2212\u2013\u00a0\u00b2\u0663\uff15\ud800",
    "9" * 30,
    "9" * 400,
    "e400",
    "nan",
    "-co ",
]


def mutations(valid, count):
    chance = random.Random(0)
    for _ in range(count):
        text = chance.choice(valid)
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(["", *PIECES]) + text[at + chance.randint(0, 1) :]
        yield text


def magnitudes(text):
    """The numbers that stand in a text, without their signs."""
    plain = "".join(str(unicodedata.decimal(character, character)) for character in text)
    return {float(found) for found in re.findall(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?", plain)}


@pytest.mark.parametrize(
    ("parse", "valid"),
    [
        (parsing.number, ["12", "-0.5", "1e-3"]),
        (parsing.number_list, ["5,95", "2.5; 97.5", "[0, 30, 100]"]),
        (parsing.intervals, ["1,3,10-12", "-5--1 7"]),
        (parsing.values_by_class, ["1:225.5,3:210", "1-4: 2; 7: -3", "2.5"]),
    ],
)
def test_mutated_numbers_are_refused_or_all_read_as_they_stand(parse, valid):
    def flat(parsed):
        return [one for part in parsed for one in flat(part)] if isinstance(parsed, (list, tuple)) else [parsed]

    taken = 0
    for text in mutations(valid, 4000):
        try:
            parsed = flat(parse("P", text))
        except TerraburnError:
            continue
        taken += 1
        assert {abs(float(one)) for one in parsed} == magnitudes(text.replace("\u2212", "-").replace("\u2013", "-")), (
            text
        )
        assert np.isfinite(np.array(parsed, float)).all()
    assert 400 < taken < 3000


@pytest.mark.parametrize(
    ("parse", "valid"),
    [
        (parse_options, ["COMPRESS=ZSTD|PREDICTOR=2", "-co TILED=YES -co BLOCKSIZE=64", "A=1, B=x y"]),
        (lambda text: parsing.by_name("P", text), ["year=1-22;driver=1,2", "a=1;2\nb=3"]),
    ],
)
def test_mutated_pairs_are_refused_or_read_as_they_stand(parse, valid):
    taken = 0
    for text in mutations(valid, 4000):
        try:
            pairs = parse(text)
        except TerraburnError:
            continue
        taken += 1
        for key, value in pairs.items():
            assert re.search(rf"{re.escape(key)}\s*=", text, re.IGNORECASE), text
            assert value in text or "-co" in text
    assert 400 < taken < 3900


@pytest.mark.parametrize(
    ("keyword", "valid"),
    [
        ("mask_values", "1,3,10-12"),
        ("burn_values", "1:225.5,3:210"),
        ("creation_options", "COMPRESS=LZW|PREDICTOR=2"),
        ("group_values", "mask=1-22,30"),
        ("bins", "mask=0,2,100"),
        ("percentiles", "5,95"),
    ],
)
@pytest.mark.parametrize("count", [15, sweep(80)])
def test_a_job_takes_mutated_text_or_refuses_it(keyword, valid, count):
    dem, mask = raster("dem.tif", [5, 4], "f4", -1), raster("mask.tif", [1, 3], "u1")
    cell_counts = []
    for text in [valid, *mutations([valid], count)]:
        with suppress(TerraburnError):
            if keyword in ("group_values", "bins", "percentiles"):
                cell_counts.append(zonal_statistics(dem, mask, **{keyword: text})["cells"].sum())
            else:
                keywords = {"method": "constant", "burn_values": 1, keyword: text}
                cell_counts.append(burn(dem, mask, "out.tif", **keywords).burned_cells)
    assert max(cell_counts) == 2


@pytest.mark.parametrize("typed", ["2,5 97,5", "2,5, 97,5", "[2,5 50]", "0.5 2,5", "0,5-1,5 3", "1,000\t2,000"])
@pytest.mark.parametrize(
    "parse",
    [
        parsing.number_list,
        parsing.edges,
        parsing.intervals,
        lambda name, text: parsing.band_numbers(name, text, 99),
    ],
)
def test_a_list_whose_commas_may_be_decimal_is_refused(parse, typed):
    with pytest.raises(TerraburnError, match=r"^P: .* is ambiguous"):
        parse("P", typed)


@pytest.mark.parametrize("typed", ["2,5,97", "2, 5, 97", "2 5 97", "2 , 5 ,97", "[ 2,5,97 ]", "2; 5; 97", " 2,5,97, "])
def test_a_list_with_one_kind_of_separator_is_read(typed):
    assert parsing.number_list("P", typed) == [2, 5, 97]


def test_percentiles_with_decimal_commas_are_refused():
    with pytest.raises(TerraburnError, match="PERCENTILES: '2,5 97,5' is ambiguous"):
        zonal_statistics(raster("v.tif", [1, 2]), percentiles="2,5 97,5")
