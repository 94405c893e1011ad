"""A panel in the browser. The library, called directly, says what the page should show."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.cohorts.panel import panel
from tests.dashboard.page import assert_shows, box, fits, press, settled, tab_to, upload

pytestmark = pytest.mark.slow


@pytest.fixture
def page(opened):
    press(opened, "Worklist")
    return opened


def test_a_thousand_people_from_upload_to_download(page, ascvd):
    table = panel(1000).assign(name=lambda t: "=Person " + t.index.astype(str))
    table = table.astype({"hdl": object})
    table.loc[3, "hdl"], table.loc[5, "age"] = "<5", 300
    found = ascvd.worklist(table, capacity=40, limits={"statin": 10}, impute=True)
    page.set_viewport_size({"width": 360, "height": 640})
    upload(page, table.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"))
    box(page, "Capacity").fill("40")
    page.get_by_text("Limits on treatments").click()
    box(page, "Any statin").fill("10")
    expect(page.locator(".statement")).to_contain_text(f"prevent {found.total:.1f} events")
    settled(page)
    assert fits(page)
    names = [f"{at + 1}. =Person {c.index}, row {c.index + 2}" for at, c in enumerate(found.chosen)]
    urgent = sum(each.urgent for each in found.chosen)
    expect(page.locator("[data-status=urgent] .what")).to_have_text(names[:urgent])
    expect(page.locator("[data-status=chosen] .what")).to_have_text(names[urgent : urgent + 25])
    expect(page.locator("[data-status=error] .reason")).to_contain_text(["<5", "at most 110"])

    with page.expect_download() as download:
        press(page, "Download the list")
    saved = pd.read_csv(download.value.path())
    assert saved.row[:40].tolist() == [each.index + 2 for each in found.chosen]
    assert saved.name.str.startswith("'=").all()
    assert len(saved) == 40 + len(found.unranked) + len(found.left_out)

    limited = next(c for c in found.chosen if c.limited_by and not c.urgent)
    page.get_by_label("Find a person").fill(f"Person {limited.index},")
    tab_to(page, page.get_by_role("button", name="Open plan"))
    page.keyboard.press("Enter")
    assert_shows(page, limited.plan.model_dump(), ascvd)
    expect(page.locator(".patient:visible")).to_contain_text(f"=Person {limited.index}")
    expect(page.locator(".aside")).to_contain_text("limits leave out: Any statin")
    press(page, "Refuse")
    press(page, "Worklist")
    page.get_by_role("button", name="Open plan").click()
    expect(page.get_by_text("Marked, and not in this plan")).to_be_visible()
    expect(page.get_by_text("Set aside").locator("visible=true")).to_have_count(0)


def test_a_bad_file_or_limit_leaves_no_list_standing(page):
    table, workbook = panel(20).assign(name="Zoë"), io.BytesIO()
    table.to_excel(workbook, index=False)
    upload(page, workbook.getvalue(), "panel.xlsx")
    settled(page)
    box(page, "Capacity").fill("-1")
    expect(box(page, "Capacity")).to_have_accessible_description(
        "Must be a whole number, and not below 0."
    )
    expect(page.locator(".result:visible")).to_have_count(0)
    box(page, "Capacity").fill("5")
    for content, words in (
        (panel(1001), "over 1,000 people"),
        (table.to_csv().encode("cp1252"), "not utf-8"),
    ):
        upload(page, content)
        expect(page.locator("form:visible > .error")).to_contain_text(words)
        expect(page.locator(".result:visible")).to_have_count(0)
    page.get_by_label("Encoding").select_option("cp1252")
    expect(page.locator(".listed .what").first).to_contain_text("Zoë")
