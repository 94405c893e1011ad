"""What a clinician does to an interview: outages, corrections, panels and local settings."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.page import add_finding, box, choose_model, paste, press, settled, verdict
from tests.service.running import wait_for

pytestmark = pytest.mark.slow


def test_an_outage_loses_nothing_that_was_entered_or_typed(interview):
    page = interview
    page.route("**/diagnose", lambda route: route.abort())
    page.locator(".answers .choice").first.click()
    expect(page.locator(".step")).to_contain_text("Every finding is kept.")
    add_finding(page, "Age", "76")
    press(page, "Edit Age")
    page.locator(".editor input").fill("46")
    press(page, "Save")
    expect(page.locator(".editor")).to_have_count(0)
    form = page.get_by_role("form", name="Add a finding")
    form.get_by_label("Finding", exact=True).select_option(label="Serum cholesterol")
    form.get_by_role("textbox").fill("250")
    add_finding(page, "Sex", "male")
    page.unroute("**/diagnose")
    press(page, "Try again")
    settled(page)
    press(page, "Enter it")
    expect(page.locator(".finding")).to_contain_text(
        ["Chest", "Age: 46", "male", "cholesterol: 250"]
    )


def test_a_finding_is_shown_parsed_and_can_be_edited_or_removed(interview):
    page, findings = interview, interview.locator(".finding")
    form = page.get_by_role("form", name="Add a finding")
    form.get_by_role("textbox").fill("6.7e1")
    form.get_by_role("button", name="Add").dblclick(delay=200)
    expect(findings).to_have_text(["Age: 67 years"])
    expect(form.get_by_role("option", name="Age", exact=True)).to_have_count(0)
    for leave in (lambda: page.keyboard.press("Escape"), lambda: press(page, "Cancel")):
        press(page, "Edit Age")
        page.keyboard.type("0")
        leave()
        expect(page.get_by_role("button", name="Edit Age")).to_be_focused()
        expect(findings).to_have_text(["Age: 67 years"])
    press(page, "Edit Age")
    page.locator(".editor input").fill("57")
    page.keyboard.press("Enter")
    expect(findings).to_have_text(["Age: 57 years"])
    press(page, "Remove Age")
    expect(findings).to_have_count(0)
    for age in (57, 67):
        press(page, "Undo")
        expect(findings).to_have_text([f"Age: {age} years"])
    press(page, "Start again")
    press(page, "Bring them back")
    expect(findings).to_have_text(["Age: 67 years"])


def test_each_test_has_its_chances_and_the_total_follows_the_findings(opened, chest_pain):
    page, total, label = opened, opened.locator(".spent strong"), "CT coronary angiogram"
    history = chest_pain.describe().example | {"known_coronary_disease": False, "egfr": 80}
    history = {
        k: v
        for k, v in history.items()
        if k not in ("calcium", "ct", "stress_echo", "spect", "stress_mri")
    }
    press(page, "Interview")
    paste(page, history)
    settled(page)
    expect(total).to_have_text("0 USD")
    add_finding(page, label, "yes")
    before, after = chest_pain.diagnose(history), chest_pain.diagnose(history | {"ct": True})
    chances = (f"{step.posterior['disease']:.0%}" for step in (before, after))
    expect(page.locator(".move").last).to_contain_text("{} before, {} after".format(*chances))
    expect(page.locator(".step")).to_contain_text(after.reason)
    expect(total).to_have_text("326 USD")
    press(page, f"Remove {label}")
    expect(page.locator(".step h2")).to_have_text(label)
    settled(page)
    press(page, "Not available")
    expect(total).to_have_text("0 USD")
    press(page, f"Edit {label}")
    page.locator(".editor select").select_option(label="no")
    press(page, "Save")
    expect(total).to_have_text("326 USD")
    expect(page.locator(".step")).to_contain_text(
        chest_pain.diagnose(history | {"ct": False}).advice
    )


def test_a_bad_setting_holds_up_no_answer_and_a_good_one_stays(interview, heart):
    page = interview
    page.get_by_text("Your clinic").click()
    box(page, "How common").fill("10%")
    box(page, "Cost of referring").fill("lots")
    page.get_by_text("Your clinic:").click()
    add_finding(page, "Chest pain", "atypical angina")
    expect(page.get_by_label("Warnings")).to_contain_text("“Cost of referring a case” is not used")
    box(page, "Cost of referring").fill("1,000")
    page.keyboard.press("Tab")
    page.get_by_label("The class to follow").select_option("healthy")
    step = heart.diagnose(
        {"chest_pain": "atypical angina"}, prior={"disease": 0.1}, refer_cost=1000
    )
    expect(page.locator(".posterior strong").first).to_have_text(f"{step.posterior['disease']:.0%}")
    expect(page.locator(".side")).to_contain_text("to be 10%.It takes a referral to cost 1,000 CAD")
    expect(page.locator(".step")).to_contain_text(step.reason)


def test_prevalence_red_flags_and_referral(interview, heart):
    page = interview
    add_finding(page, "Resting systolic blood pressure", "190")
    expect(page.locator(".urgent")).to_be_in_viewport()
    page.get_by_text("Your clinic").click()
    box(page, "How common").fill("5")
    page.keyboard.press("Tab")
    chance = heart.diagnose({"resting_bp": 190}, prior={"disease": 0.05}).posterior["disease"]
    expect(page.locator(".posterior strong").first).to_have_text(f"{chance:.0%}")
    expect(page.locator(".side")).to_contain_text("prevalence of “disease” to be 5%")
    press(page, "atypical angina")
    for question in ("Sex", "Age", "Resting ECG"):
        expect(page.locator(".step h2")).to_have_text(question)
        press(page, "Not available")
    expect(page.locator(".verdict")).to_have_text("Refer this case")
    expect(page.locator(".step")).to_contain_text("cannot be shown to be safe")


def test_no_class_is_named_from_nothing(interview):
    page = interview
    choose_model(page, "clinic")
    page.get_by_text("Your clinic").click()
    box(page, "Cost of referring").fill("2")
    page.keyboard.press("Tab")
    expect(page.locator(".verdict")).to_have_text("Not enough to go on")
    expect(page.locator(".posterior")).to_have_count(0)


def test_no_chance_is_shown_where_the_model_does_not_apply(interview):
    page = interview
    expect(page.get_by_role("row", name="asymptomatic")).to_contain_text("does not apply")
    press(page, "asymptomatic")
    expect(page.locator(".verdict")).to_have_text("Refer this case: the model does not apply")
    expect(page.locator(".step")).to_contain_text("only for people with chest pain")
    expect(page.locator(".posterior")).to_have_count(0)
    press(page, "Undo")
    expect(page.locator(".step h2")).to_have_text("Chest pain")


def test_a_panel_is_one_form_and_one_price(interview):
    page = interview
    choose_model(page, "clinic")
    expect(page.locator(".step h2")).to_have_text("Skin biopsy")
    expect(page.locator(".panel")).to_contain_text("Hm.")
    for result in page.locator(".panel select").all()[1:]:
        result.select_option(label="yes")
    press(page, "Enter")
    expect(page.locator(".verdict")).to_contain_text("chance of “1”")
    expect(page.locator(".spent strong")).to_have_text("22 EUR")
    expect(page.locator(".finding").first).to_have_text("slide0: not available")
    press(page, "Remove slide1")
    expect(page.locator(".findings")).not_to_contain_text("slide1:")
    settled(page)
    expect(page.locator(".spent strong")).to_have_text("22 EUR")


def test_no_stale_question_can_be_answered_while_the_service_is_slow(interview):
    page, held = interview, []
    page.route("**/diagnose", lambda route: held.append(route), times=1)
    page.locator(".answers .choice").first.click()
    expect(page.locator(".step")).to_have_attribute("inert", "")
    age = page.get_by_role("form", name="Add a finding").get_by_role("textbox")
    age.fill("46")
    # Playwright hands over a held request only during one of its own calls.
    wait_for(lambda: page.title() and held)
    held[0].continue_()
    settled(page)
    expect(age).to_have_value("46")
    expect(age).to_be_focused()


def test_a_result_of_healthy_says_how_likely_the_disease_still_is(interview, heart):
    page, observed = interview, {}
    patient, unavailable = {"sex": "female", "chest_pain": "non-anginal"}, []
    while (step := heart.diagnose(observed, unavailable=unavailable)).question:
        expect(page.locator(".step h2")).to_have_text(step.question.label)
        settled(page)
        if step.feature in patient:
            press(page, patient[step.feature])
            observed[step.feature] = patient[step.feature]
        else:
            press(page, "Not available")
            unavailable.append(step.feature)
    assert step.diagnosis == "healthy"
    expect(page.locator(".verdict")).to_have_text(verdict(step))
    expect(page.locator(".step strong")).to_contain_text(
        f"“disease” is {step.posterior['disease']:.0%}"
    )
