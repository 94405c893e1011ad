"""Things that a user does on the page."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

KEY = "ward-key"
RELEASED = Path(__file__).parents[1] / "released" / "format-1" / "trained"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()


def unlock(page):
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Example person")).to_be_visible()


def box(page, name):
    return page.get_by_role("textbox", name=name).locator("visible=true").first


def settled(page):
    expect(
        page.locator(".result[aria-busy=false], .step[aria-busy=false]").locator("visible=true")
    ).to_be_visible()


def choose_model(page, name):
    page.get_by_label("Model", exact=True).locator("visible=true").select_option(name)
    expect(page.get_by_text(f"Model {name}, version").locator("visible=true")).to_be_visible()


def example_plan(page):
    """Returns the frontier as the service sent it."""
    with page.expect_response("**/frontier") as reply:
        press(page, "Example person")
    settled(page)
    return reply.value.json()["plans"]


def paste(page, content):
    page.get_by_text("Paste or upload").locator("visible=true").click()
    page.get_by_label("values by feature name").locator("visible=true").fill(json.dumps(content))
    press(page, "Fill in the form")


def add_finding(page, label, typed):
    form = page.get_by_role("form", name="Add a finding")
    form.get_by_label("Finding", exact=True).select_option(label=label)
    if form.get_by_role("textbox").count():
        form.get_by_role("textbox").fill(typed)
    else:
        form.get_by_label(label, exact=True).select_option(label=typed)
    form.get_by_role("button", name="Add", exact=True).click()


def upload(page, table, name="panel.csv"):
    content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    page.get_by_label("A table of").set_input_files(file)


def pages(page):
    """How many it prints on, in A4 and in Letter."""
    return [len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=f))) for f in ("A4", "Letter")]


def printed(page):
    page.emulate_media(media="print")
    text = page.locator("main").inner_text()
    page.emulate_media(media="null")
    return text


def verdict(step):
    if step.action == "refer":
        return "Refer this case"
    chance = step.posterior[step.diagnosis]
    figure = "Over 99%" if chance >= 0.995 else f"{chance:.0%}"
    return f"{figure} chance of “{step.diagnosis}”"


def focus_is_in_sight(page):
    """Whether the middle of the focused element is on the screen, with nothing over it."""
    return page.evaluate("""() => {
        const focused = document.activeElement, box = focused.getBoundingClientRect();
        const above = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
        return focused !== document.body && focused.contains(above);
    }""")


def tab_to(page, target):
    for _ in range(200):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def assert_shows(page, plan, model):
    """Each step in the order of its share, and the statement that leads the plan."""
    features = {feature.name: feature for feature in model.describe().features}
    lines = []
    for step in sorted(plan["changes"] + plan["actions"], key=lambda step: -step["contribution"]):
        if "action" in step:
            lines.append(step["label"])
        elif step["after"] is True:
            lines.append(f"{features[step['feature']].label}: aim for “yes” (now “no”)")
        else:
            feature = features[step["feature"]]
            verb = "raise" if step["after"] > step["before"] else "cut down"
            aim = (
                f"{verb} to {step['after']} {feature.unit}" if step["after"] else "stop altogether"
            )
            lines.append(f"{feature.label}: {aim} (now {step['before']} {feature.unit})")
    expect(page.locator(".plan-changes .what")).to_have_text(lines)
    before, benefit = plan["risk_before"], plan["benefit"]
    figures = [f"{before:.1%}", f"{before - benefit['estimate']:.1%}"]
    expect(page.locator(".statement strong:visible")).to_have_text(figures)
    expect(page.locator(".statement:visible")).to_contain_text(
        f"between {before - benefit['high']:.1%} and"
    )


def frontier(model, person, **fields):
    budgets = [model.describe().recommend.budget * stop / 4 for stop in range(13)]
    return model.frontier(person, budgets=budgets, **fields).model_dump()["plans"]
