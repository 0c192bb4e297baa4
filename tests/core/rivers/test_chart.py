import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from terraburn.core.rivers.chart import ChartFacts, Cut, _deepest_first, chart_page

FACTS = ChartFacts(
    title="Rivers in dem.tif",
    height_unit="m",
    crs_name="WGS 84 / UTM zone 17N",
    to_outlet_m=np.array([400.0, 300, 200, 100, 0]),
    before=np.array([50, 42, 47, np.nan, 30]),
    after=np.array([50.0, 42, 42, 42, 30]),
    totals=[("Cut", "4,500 m³")],
    deepest=[Cut(500015.5, 4000045.25, 47, 42, 7)],
)


class Page(HTMLParser):
    def __init__(self, **changes):
        super().__init__()
        self.tags, self.texts = [], []
        self.source = chart_page(replace(FACTS, **changes))
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((data, self.tags[-1][1]))

    def path(self, name):
        return next(attributes["d"] for _, attributes in self.tags if attributes.get("id") == name)

    def read_off(self, name):
        """The distances and heights of a line's points, as a reader would take them from the labels of the axes."""
        labels = [(text.replace(",", ""), tag) for text, tag in self.texts if re.fullmatch(r"[-\d.,]+", text)]
        across = [(float(tag["x"]), float(text)) for text, tag in labels if tag.get("text-anchor") == "middle"]
        # A label's baseline lies a little below its tick.
        up = [(float(tag["y"]) - 4, float(text)) for text, tag in labels if tag.get("text-anchor") == "end"]
        points = np.array(re.findall(r"L(\S+) ([\d.]+)", self.path(name)), float).T
        return [np.polyval(np.polyfit(*zip(*ticks), 1), places) for ticks, places in zip((across, up), points)]


def test_the_lines_agree_with_the_axes_and_break_at_a_void():
    page = Page()
    np.testing.assert_allclose(page.read_off("after"), [FACTS.to_outlet_m, FACTS.after], atol=0.1)
    np.testing.assert_allclose(page.read_off("before"), [[400, 300, 200, 0], [50, 42, 47, 30]], atol=0.1)
    assert (page.path("before").count("M"), page.path("after").count("M")) == (2, 1)


def test_the_tables():
    texts = [text for text, _ in Page().texts]
    assert texts[texts.index("Totals") + 1 :][:2] == ["Cut", "4,500 m³"]
    assert texts[texts.index("Region") + 1 :][:6] == ["5.00", "47.00", "42.00", "500015.50", "4000045.25", "7"]
    page = Page(deepest=[Cut(-78.123456, 35.654321, 47, 42, 7)] * 10)
    assert page.source.count("<td>-78.123456</td><td>35.654321</td>") == 10


def test_a_long_river_is_thinned_but_keeps_every_spike():
    count = 200_000
    after = np.linspace(900, 100, count)
    before = after.copy()
    spikes = np.arange(1, 20) * 10_003
    before[spikes] += np.where(spikes % 2, 60, -60)
    before[1::10][np.isin(np.arange(1, count, 10), spikes, invert=True)] = np.nan
    to_outlet = np.arange(count)[::-1] * 10.0
    page = Page(to_outlet_m=to_outlet, before=before, after=after)
    assert len(page.source) < 300_000
    kilometres, heights = page.read_off("before")
    is_spike = np.abs(heights - (100 + 0.4 * kilometres)) > 30
    found = np.column_stack([kilometres, heights])[is_spike]
    np.testing.assert_allclose(found, np.column_stack([to_outlet / 1000, before])[spikes], atol=0.5)


def test_texts_stay_texts_and_nothing_is_fetched():
    text = '<script src="x">&amp;'
    page = Page(title=text, height_unit=text, crs_name=text, totals=[(text, text)])
    assert [tag for tag, _ in page.tags] == [tag for tag, _ in Page().tags]
    assert sum(shown.count(text) for shown, _ in page.texts) == 7
    assert not re.search(r"href|src=|url\(|@import|http", Page().source)


@pytest.mark.parametrize("heights", [[], [np.nan], [0], [5, 5], [-3.4e38, 1], [np.inf, 1], [1e-9, 0]])
def test_odd_rivers_give_a_sound_page(heights):
    heights = np.array(heights, "f4")
    page = Page(to_outlet_m=np.zeros(len(heights)), before=heights, after=heights, deepest=[])
    assert not re.search("nan|inf", page.source)
    assert ("<svg" in page.source) == np.isfinite(heights).any()
    assert "No cell was lowered." in page.source


def test_the_deepest_cells_come_first_and_equal_ones_keep_their_order():
    depths = np.array([1, np.nan, 3, 2, -5, 2, 0, 3, 2])
    assert _deepest_first(depths, 4).tolist() == [2, 7, 3, 5]
    assert _deepest_first(depths, 9).tolist() == [2, 7, 3, 5, 8, 0]
