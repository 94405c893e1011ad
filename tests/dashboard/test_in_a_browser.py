"""Both flows in Chromium. The library, called directly, says what the page should show."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.page import (
    KEY,
    add_finding,
    assert_shows,
    box,
    example_plan,
    frontier,
    press,
    settled,
    tab_to,
    verdict,
)


def test_a_wrong_key_is_asked_for_again(locked):
    locked.get_by_label("API key").fill("wrong")
    locked.keyboard.press("Enter")
    expect(locked.get_by_text("That key was not accepted.")).to_be_visible()
    locked.keyboard.press("Escape")
    locked.get_by_label("API key").fill(f"Bearer {KEY}")
    locked.keyboard.press("Enter")
    expect(locked.get_by_role("heading", level=1)).to_contain_text("Ten-year risk")


@pytest.mark.slow
def test_a_plan_by_keyboard_alone(page, cvd):
    plans = frontier(cvd, cvd.describe().example)
    tab_to(page, page.get_by_role("button", name="Example person"))
    page.keyboard.press("Enter")
    assert_shows(page, plans[4], cvd)
    expect(page.locator(".limits").first).to_contain_text("Refuse a change")
    expect(page.get_by_label("Warnings")).to_contain_text("Stop smoking completely")

    tab_to(page, page.get_by_role("slider"))
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    assert_shows(page, plans[1], cvd)
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", re.compile("A small"))

    name = max(plans[1]["changes"], key=lambda change: change["contribution"])["feature"]
    impossible = page.locator(f'[data-key="impossible {name}"]')
    tab_to(page, impossible)
    page.keyboard.press("Space")
    without = frontier(cvd, cvd.describe().example, features={name: {"locked": True}})
    assert_shows(page, without[1], cvd)
    expect(impossible).to_be_focused()
    page.keyboard.press("Space")
    assert_shows(page, plans[1], cvd)


def test_marks_limits_and_alternatives(page, cvd):
    example_plan(page)
    with page.expect_request("**/frontier") as sent:
        page.locator('[data-key="harder cigarettes_per_day"]').click()
    harder = {"cigarettes_per_day": {"cost_down": 0.4}}
    assert sent.value.post_data_json["features"] == harder
    page.get_by_label("Changes allowed").select_option("1")
    fields = {"features": harder, "max_changes": 1}
    assert_shows(page, frontier(cvd, cvd.describe().example, **fields)[4], cvd)
    press(page, "Use this plan")
    best = cvd.recommend(cvd.describe().example, max_alternatives=2, **fields)
    assert_shows(page, chosen := best.alternatives[0].model_dump(), cvd)

    # The chart and the marks now belong to the plan that was chosen.
    first, name = best.changes[0].feature, chosen["changes"][0]["feature"]
    plans = frontier(
        cvd, cvd.describe().example, max_changes=1, features=harder | {first: {"locked": True}}
    )
    most = plans[12]["risk_before"] - plans[12]["benefit"]["estimate"]
    expect(page.locator(".chart svg")).to_have_attribute(
        "aria-label", re.compile(f"{most:.1%} with the most")
    )
    with page.expect_response("**/frontier") as reply:
        page.locator(f'[data-key="easier {name}"]').click()
    assert reply.value.json()["plans"][4]["changes"][0]["feature"] == name
    press(page, "Back to the first plan")
    expect(page.locator('[data-key="harder cigarettes_per_day"]')).to_have_attribute(
        "aria-pressed", "true"
    )
    expect(page.get_by_text("You chose a way")).to_have_count(0)


@pytest.mark.slow
def test_pasted_json_and_errors_beside_their_fields(page, cvd):
    person = cvd.describe().example | {"sex": "FEMALE", "diabetes": "yes"}
    page.get_by_text("Paste or upload").click()
    for text, message in (("{", "not valid JSON"), ('{"shoe": 9}', "no feature “shoe”")):
        page.get_by_label("Values by feature name").fill(text)
        press(page, "Fill in the form")
        expect(page.get_by_text(message)).to_be_visible()
    wrong = person | {"age": 400, "education": "none", "hdl": "low"}
    page.get_by_label("Values by feature name").fill(json.dumps({"instance": wrong}))
    press(page, "Fill in the form")
    age, hdl = box(page, "Age years"), box(page, "HDL cholesterol")
    expect(age).to_have_accessible_description(
        re.compile(r"^Must be at most 120 \(years\), not 400")
    )
    expect(age).to_be_focused()
    expect(hdl).to_have_accessible_description(re.compile("Must be a number"))
    expect(page.get_by_label("Education")).to_have_accessible_description(re.compile("one of"))

    age.fill("95")
    hdl.fill("41,5")
    page.get_by_label("Education").select_option(label="high school")
    assert_shows(page, frontier(cvd, person | {"age": 95, "hdl": 41.5})[4], cvd)
    expect(page.get_by_label("Warnings")).to_contain_text("may be misjudged: Age.")
    age.fill("old")
    expect(page.locator(".result")).to_be_hidden()


@pytest.mark.slow
def test_a_late_reply_never_replaces_a_newer_one(page, cvd):
    # Even if aborting a request did nothing.
    page.evaluate("real => { real = fetch; fetch = (u, o) => real(u, {...o, signal: null}) }")
    example_plan(page)
    held = []
    page.route("**/frontier", held.append, times=1)
    with page.expect_request("**/frontier") as older:
        page.get_by_label("Age years").fill("30")
    expect(page.locator(".result")).to_have_attribute("aria-busy", "true")
    page.get_by_label("Age years").fill("75")
    newer = frontier(cvd, cvd.describe().example | {"age": 75})[4]
    assert_shows(page, newer, cvd)
    held[0].continue_()
    older.value.response().finished()
    page.evaluate("new Promise(done => setTimeout(done, 100))")
    assert f"{newer['risk_before']:.1%} today" in page.locator(".statement .value").inner_text()


@pytest.mark.parametrize(
    ("status", "way_out"), [(409, "Go on with the new model"), (503, "Try again")]
)
@pytest.mark.slow
def test_a_failure_hides_the_plan_and_loses_nothing(page, cvd, status, way_out):
    example_plan(page)
    refuse = lambda route: route.fulfill(status=status, json={"detail": "busy"})  # noqa: E731
    page.route("**/frontier", refuse, times=1)
    page.get_by_role("slider").fill("2")
    page.get_by_label("Age years").fill("75")
    expect(page.locator(".result")).to_be_hidden()
    press(page, way_out)
    assert_shows(page, frontier(cvd, cvd.describe().example | {"age": 75})[2], cvd)


def test_an_interview_to_its_end(interview, heart):
    page, patient, observed, spent = interview, heart.describe().example, {"age": 63}, 1
    add_finding(page, "Age", "630")
    expect(page.locator(".editor .error")).to_contain_text("at most 120")
    page.keyboard.press("Control+a")
    page.keyboard.type("63\n")
    asked = page.locator(".step h2")
    first = heart.diagnose(observed)
    expect(asked).to_have_text(first.question.label)
    settled(page)
    page.get_by_role("button", name="Not available").dblclick(delay=100)
    expect(asked).to_have_text(heart.diagnose(observed, unavailable=[first.feature]).question.label)
    press(page, "Undo")

    while (step := heart.diagnose(observed)).question:
        expect(asked).to_have_text(step.question.label)
        settled(page)
        expect(page.locator(".step")).to_contain_text(step.reason)
        expect(page.locator("thead")).to_contain_text("Chance of “disease”")
        expect(page.locator(".posterior strong").first).to_have_text(
            f"{step.posterior['disease']:.0%}"
        )
        value = observed[step.feature] = patient[step.feature]
        if step.question.answers[0].value is None:
            page.keyboard.type(f"{value}\n")
        else:
            (label,) = (answer.label for answer in step.question.answers if answer.value == value)
            tab_to(page, page.locator(".answers").get_by_role("button", name=label, exact=True))
            page.keyboard.press("Enter")
        spent += step.price
    expect(asked).to_have_text(verdict(step))
    assert float(page.locator(".spent strong").inner_text().split()[0]) == pytest.approx(spent)
    for side, evidence in ((".for", step.evidence_for), (".against", step.evidence_against)):
        expect(page.locator(f"div{side} li")).to_contain_text([each.label for each in evidence])
    press(page, "Start again")
    expect(page.locator(".spent strong")).to_have_text("0 CAD")


def test_nothing_of_one_person_stays_for_the_next(page, cvd):
    example_plan(page)
    expect(page.locator(".plan-foot .print-only")).to_contain_text("This person is made up")
    page.locator('[data-key="impossible cigarettes_per_day"]').dblclick()
    expect(page.locator(".aside")).to_contain_text("cigarettes")
    page.get_by_role("slider").fill("12")
    page.get_by_label("Changes allowed").select_option("1")
    page.get_by_text("Paste or upload").click()
    page.get_by_label("Values by feature name").fill('{"instance": {}, "features": {}}')
    press(page, "Fill in the form")
    expect(page.get_by_text("Remove “features”")).to_be_visible()
    press(page, "Clear")
    expect(page.get_by_label("Values by feature name")).to_have_value("")
    example_plan(page)
    assert_shows(page, frontier(cvd, cvd.describe().example)[4], cvd)


@pytest.mark.slow
def test_a_retrained_model_keeps_every_finding(interview):
    page = interview
    add_finding(page, "Age", "75")
    settled(page)
    page.route("**/diagnose", lambda route: route.fulfill(status=409, json={}), times=1)
    label = page.locator(".step h2").inner_text()
    page.locator(".answers .choice").first.click()
    press(page, "Go on with the new model")
    settled(page)
    expect(page.locator(".finding")).to_have_text(["Age: 75 years", re.compile(label)])
