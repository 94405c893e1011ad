"""Every screen size and the printout, also with a very wide model that is full of markup."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import nextbest
from tests.cohort import QUICK
from tests.cohorts.panel import panel
from tests.dashboard.page import (
    KEY,
    box,
    choose_model,
    example_plan,
    fits,
    pages,
    press,
    settled,
    upload,
)
from tests.programs import skip_for_lack_of
from tests.service.running import running

pytestmark = pytest.mark.slow

AXE = Path(sys.prefix, "axe", "node_modules", "axe-core", "axe.min.js")
MARKUP = "<img src=x onerror=alert(1)><b>odd</b>"


def wide_model():
    """104 features and eight classes, with markup wherever a spec can hold text."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 10, (400, 103)).round(1)).add_prefix("x")
    table.iloc[:, 24:78] += table.iloc[:, :24].sum(axis=1).to_numpy()[:, None] / 50
    roles = (
        [{"role": "direct", "cost_down": 2, "example": 58}] * 24
        + [{"role": "indirect"}] * 54
        + [{}] * 25
    )
    features = {
        name: role | {"label": f"Measure number {i}", "unit": "mg per day"}
        for i, (name, role) in enumerate(zip(table, roles, strict=True))
    }
    score = pd.qcut(table.iloc[:, :24].sum(axis=1), 8, labels=[*"abcdefg", MARKUP])
    table = table.assign(y=score, **{"a/b": np.where(score == MARKUP, MARKUP, "plain")})
    table.loc[::2, "a/b"] = MARKUP
    features["a/b"] = {"type": "category", "role": "direct", "cost_switch": 0.1, "example": MARKUP}
    features["a/b"] |= {"label": MARKUP, "unit": MARKUP, "price": 0.01}
    spec = {"name": "wide", "title": MARKUP, "limits": [MARKUP], "features": features}
    spec |= {
        "recommend": QUICK
        | {"forest": {"n_estimators": 60}, "interpretation": MARKUP, "effects": "joint"}
    }
    spec |= {"target": {"column": "y", "avoid": MARKUP}, "diagnose": {"currency": MARKUP}}
    return nextbest.train(spec, data=table)


@pytest.fixture(scope="module")
def service(cache, tmp_path_factory):
    home = tmp_path_factory.mktemp("layout")
    wide_model().save(shutil.copytree(cache / "bundled", home / "models") / "wide")
    with running(home, "--models", "models", NEXTBEST_API_KEYS=KEY) as client:
        yield client


@pytest.fixture
def serious_violations():
    if not AXE.exists():
        skip_for_lack_of("axe-core, which `make test` fetches where there is npm")

    def check(page):
        page.evaluate(AXE.read_text(encoding="utf-8"))
        found = page.evaluate("axe.run()")["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        return [(each["id"], each["nodes"][0]["html"]) for each in serious]

    return check


def test_a_wide_model_full_of_markup_shows_as_text_and_prints_compactly(page):
    example_plan(page)
    assert pages(page) == [1, 1]
    choose_model(page, "wide")
    plans = example_plan(page)
    page.get_by_role("slider").fill("12")
    assert len(plans[12]["changes"]) > 10
    expect(page.locator(".plan-changes .what")).to_have_count(len(plans[12]["changes"]))
    expect(page.get_by_text(f"{MARKUP}: change to “plain” (now “{MARKUP}”)").first).to_be_visible()
    expect(page.locator(".statement")).to_contain_text("80% range")
    assert max(pages(page)) <= 2  # Its 104 values take a page of their own.
    with page.expect_response("**/frontier"):
        press(page, "Use this plan")
    settled(page)
    assert (page.locator(".plan-changes .what").count() >= 18, max(pages(page)) <= 2) == (
        True,
        True,
    )
    page.get_by_label("Find a field").fill("number 77")
    expect(page.locator(".fields .field:visible")).to_have_count(1)

    press(page, "Interview")
    choose_model(page, "wide")
    page.get_by_role("form", name="Add a finding").get_by_role("textbox").fill("50")
    press(page, "Add")
    expect(page.locator(".posterior li").last).to_contain_text("2 others")
    expect(page.locator("main img, main b")).to_have_count(0)


@pytest.mark.parametrize(("width", "text"), [(1360, 100), (820, 100), (320, 100), (320, 200)])
def test_every_screen_fits_and_axe_finds_nothing_serious(locked, serious_violations, width, text):
    def check():
        assert (fits(page), serious_violations(page)) == (True, [])

    page = locked
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate(f"document.documentElement.style.fontSize = '{text}%'")
    page.get_by_label("API key").fill(KEY)
    check()
    page.keyboard.press("Enter")
    box(page, "Systolic").fill("195")
    press(page, "Make a plan")
    expect(page.get_by_text("Check Age and Sex.")).to_be_visible()
    check()
    box(page, "Age").fill("60")
    page.get_by_label("Sex").select_option(label="male")
    expect(page.locator(".ask-next")).to_be_visible()
    check()
    example_plan(page)
    expect(page.get_by_role("button", name="Use this plan").first).to_be_visible()
    page.get_by_text("Other steps, and why").click()
    check()
    press(page, "Interview")
    settled(page)
    check()
    while page.locator(".answers").count():
        with page.expect_response("**/diagnose"):
            choices = page.locator(".answers button:not(.primary)")
            choices.first.click()
        settled(page)
    check()
    press(page, "Worklist")
    upload(page, panel(40).assign(name=MARKUP))
    settled(page)
    check()
    assert not page.locator("main img, main b").count()
    press(page, "Plan")
    choose_model(page, "wide")
    example_plan(page)
    check()
