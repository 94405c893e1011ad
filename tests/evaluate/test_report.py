import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from nextbest.report import Chart, Section, Series, figure, page

SVG = "{http://www.w3.org/2000/svg}"


def chart(label="risk"):
    series = Series(label, [0, 1, 2], [0.1, 0.3, 0.2], band=([0, 0.2, 0.1], [0.2, 0.4, 0.3]))
    return Chart(label, label, label, [series])


def texts(svg):
    return list(ElementTree.fromstring(svg).iter(f"{SVG}text"))


@pytest.mark.parametrize(
    "label", ["$5 to $10", r"\$ $\frac$", "<b>&amp;", '<g id="a">', "_hidden", "血圧 रक्त ضغط"]
)
def test_a_label_is_shown_as_it_was_written(label):
    assert [text.text for text in texts(figure([chart(label)]))].count(label) == 4


def test_control_characters_become_spaces():
    assert [text.text for text in texts(figure([chart("a\0b\x1bc\nd")]))].count("a b c d") == 4


def test_points_lie_where_the_percent_axis_says():
    root = ElementTree.fromstring(figure([chart()]))
    ticks = {
        float(text.text[:-1]): float(group.find(f"{SVG}g/{SVG}g/{SVG}use").get("y"))
        for group in root.iter(f"{SVG}g")
        if (text := group.find(f"{SVG}g/{SVG}text")) is not None and text.text.endswith("%")
    }
    markers = root.findall(f".//{SVG}use[@style='fill: #0072b2; stroke: #0072b2']")
    expected = np.interp([10, 30, 20], list(ticks), list(ticks.values()))
    assert [float(marker.get("y")) for marker in markers[:3]] == pytest.approx(expected)


def test_a_figure_neither_depends_on_matplotlibs_settings_nor_changes_them():
    expected = figure([chart()])
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        settings = matplotlib.rcParams.copy()
        assert figure([chart()]) == expected
        assert dict.items(matplotlib.rcParams) == dict.items(settings)


def test_the_figures_of_a_page_share_no_id_and_refer_to_nothing_outside():
    empty = Chart("no changes", "x", "y", [])
    figures = [figure([chart("a"), empty, chart("b")]), figure([chart("c")])]
    html = page("Report", [Section("Part", "", svg=svg) for svg in figures])
    ids = re.findall(r' id="(.*?)"', html)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()([^")]*)', html)) == {f"#{name}" for name in ids}
    assert "http" not in re.sub(r'xmlns(:\w+)?=".*?"', "", html)
