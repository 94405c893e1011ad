"""What a clinician does to the page: gaps, slips, records, outages and the next patient."""

import json
import re

import pytest
from playwright.sync_api import expect

import nextbest
from tests.cohorts.panel import panel
from tests.dashboard.page import (
    KEY,
    RELEASED,
    assert_shows,
    box,
    choose_model,
    example_plan,
    focus_is_in_sight,
    frontier,
    pages,
    paste,
    press,
    printed,
    settled,
)
from tests.fhir.records import AS_OF, INSTANCE, PATIENT, bundle, pressure, resources
from tests.service.running import wait_for

pytestmark = pytest.mark.slow


def test_actions_can_be_refused_and_the_printout_says_so(opened, ascvd):
    page, person = opened, ascvd.describe().example
    plan = example_plan(page)[4]
    assert_shows(page, plan, ascvd)
    shares = re.findall(r"(\d+)% of the", page.locator(".plan-changes").inner_text())
    assert (len(shares), sum(map(int, shares))) == (len(plan["actions"]), 100)
    ill, still = (round(100 * plan[key]) for key in ("risk_before", "risk_after"))
    counts = [page.locator(f".people path.{kind}").count() for kind in ("still", "spared", "well")]
    assert counts == [still, ill - still, 100 - ill]

    page.locator('[data-key="impossible statin_high"]').click()
    assert_shows(page, frontier(ascvd, person, actions={"statin_high": {"locked": True}})[4], ascvd)
    for text in ("Name:", "LDL cholesterol: 150 mg/dL", "not possible: Start a high-intensity"):
        assert text in printed(page)
    press(page, "Refuse any statin")
    assert_shows(page, frontier(ascvd, person, actions={"statin": {"locked": True}})[4], ascvd)
    page.get_by_text("Other steps, and why").click()
    expect(page.locator(".left-out")).to_contain_text("Its whole kind is refused.")


def test_someone_outside_the_equation_sees_steps_and_no_figure(opened, ascvd):
    page = opened
    example_plan(page)
    box(page, "Age").fill("95")
    expect(page.locator(".statement")).to_contain_text("gives no risk for this person")
    expect(page.locator(".result .warnings")).to_contain_text("outside ages 30 to 79")
    expect(page.locator(".plan-changes .what").first).to_have_text("Stop smoking")
    assert not re.search("%|NaN|null", page.locator(".result").inner_text() + printed(page))
    box(page, "Age").fill("62")
    assert_shows(page, frontier(ascvd, ascvd.describe().example)[4], ascvd)
    expect(page.locator(".chart svg")).to_be_visible()


def test_a_part_filled_form_gives_a_plan_and_an_empty_one_none(page, cvd):
    press(page, "Make a plan")
    expect(page.get_by_text("there is no risk to show")).to_be_visible()
    box(page, "Age").fill("58")
    box(page, "Cigarettes").fill("15")
    known = {"age": 58, "cigarettes_per_day": 15}
    assert_shows(page, plan := frontier(cvd, known, impute=True)[4], cvd)
    expect(page.locator(".assumed")).to_have_count(len(plan["imputed"]))
    expect(page.get_by_label("Has smoked")).to_have_accessible_description("Assumed: yes")
    expect(page.locator(".ask-next")).to_contain_text(plan["ask_next"][0]["label"])
    press(page, "Not available")
    second = frontier(cvd, known, impute=True, unavailable=[plan["ask_next"][0]["feature"]])[4]
    expect(page.locator(".ask-next")).to_contain_text(second["ask_next"][0]["label"])
    expect(page.locator(".unavailable")).to_contain_text(first := plan["ask_next"][0]["label"])
    press(page, f"Undo: {first}")
    expect(page.locator(".ask-next")).to_contain_text(label := first)
    press(page, "Enter it")
    expect(page.locator(":focus")).to_have_accessible_name(re.compile(label))
    box(page, "Systolic").fill("190")
    expect(page.locator(".urgent")).to_contain_text("needs medical care now")
    expect(box(page, "Systolic")).to_have_accessible_description(re.compile("needs medical care"))


def test_slips_of_unit_are_flagged_and_other_units_converted(page):
    example_plan(page)
    for name, typed in (("Sitting", "10"), ("Waist", "42"), ("Body mass", "98")):
        box(page, name).fill(typed)
        box(page, name).blur()
        expect(box(page, name)).to_have_accessible_description(
            re.compile("Check this and its unit")
        )
    expect(page.get_by_label("Warnings")).to_contain_text("Body mass index, Waist, and Sitting.")
    press(page, "It is in hours per day")
    press(page, "It is in inches")
    page.get_by_label("Unit of HDL").select_option("mmol/L")
    with page.expect_request(
        lambda sent: "frontier" in sent.url and '"hdl":46.404' in sent.post_data
    ) as sent:
        box(page, "HDL").fill("1,2")
    instance = sent.value.post_data_json["instance"]
    assert (instance["sitting_minutes"], instance["waist_cm"]) == (600, 106.68)


def test_an_uploaded_bundle_fills_the_form_with_dates(opened, ascvd):
    opened.get_by_text("Paste or upload").click()
    opened.get_by_label("Read the record as of").fill(str(AS_OF))
    content = json.dumps(bundle(resources())).encode()
    opened.get_by_label("Or a file").set_input_files(
        {"name": "a.json", "mimeType": "application/json", "buffer": content}
    )
    assert_shows(opened, frontier(ascvd, INSTANCE)[4], ascvd)
    expect(box(opened, "LDL")).to_have_accessible_description("From the record, 2026-03-02.")
    assert "LDL cholesterol: 150 mg/dL (2026-03-02)" in printed(opened)
    box(opened, "LDL").fill("120")
    expect(box(opened, "LDL")).to_have_accessible_description("")


def test_nothing_wipes_a_patient_without_a_way_back(page):
    box(page, "Age").fill("47")
    for wipe in (
        lambda: press(page, "Clear"),
        lambda: press(page, "Example person"),
        lambda: choose_model(page, "ascvd"),
    ):
        wipe()
        expect(box(page, "Age")).not_to_have_value("47")
        press(page, "Bring them back")
        expect(box(page, "Age")).to_have_value("47")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    expect(box(page, "Age")).to_have_value("47")


def test_a_bad_pasted_value_is_not_offered_for_the_next_person(page):
    paste(page, {"sex": "unknown"})
    press(page, "Clear")
    expect(page.get_by_label("Sex").locator("option")).to_have_text(["", "female", "male"])


def test_a_request_that_hangs_says_so_and_can_be_tried_again(page):
    page.set_viewport_size({"width": 360, "height": 640})
    # The test says when the time is up, so a busy machine cannot change the order of events.
    page.evaluate("_ => { AbortSignal.timeout = _ => (self.clock = new AbortController).signal }")
    held = []
    page.route("**/frontier", held.append, times=1)
    press(page, "Example person")
    expect(page.get_by_text("Waiting for the service")).to_be_in_viewport()
    page.evaluate("clock.abort()")
    expect(page.get_by_text("did not answer within 15 seconds")).to_be_in_viewport()
    press(page, "Try again")
    settled(page)
    held[0].abort()


def test_a_value_stays_in_the_unit_that_it_was_typed_in(opened, ascvd):
    page = opened
    example_plan(page)
    box(page, "LDL").fill("4.2")
    press(page, "Make a plan")
    press(page, "It is in mmol/L")
    plan = frontier(ascvd, ascvd.describe().example | {"ldl": 162.41})[4]
    after = plan["instance_after"]["ldl"] / 38.67
    expect(page.locator(".plan-effects")).to_contain_text(f"about {after:.1f} mmol/L (now 4.2)")
    assert "LDL cholesterol: 4.2 mmol/L" in printed(page)
    press(page, "Clear")
    press(page, "Bring them back")
    expect(box(page, "LDL")).to_have_value("4.2")
    expect(page.get_by_label("Unit of LDL")).to_have_value("mmol/L")


def test_a_critical_rule_stays_in_sight_while_its_value_stands(opened, ascvd):
    page, urgent = opened, opened.locator(".urgent")
    page.set_viewport_size({"width": 360, "height": 560})
    paste(page, ascvd.describe().example | {"systolic_bp": 190})
    expect(page.get_by_role("heading", name="The plan", exact=True)).to_be_focused()
    expect(urgent).to_be_in_viewport(ratio=0.99)
    wait_for(lambda: focus_is_in_sight(page))
    box(page, "Age").fill("old")
    expect(page.get_by_text("Check Age.")).to_be_visible()
    expect(urgent).to_be_in_viewport(ratio=0.99)
    box(page, "Systolic").fill("120")
    expect(urgent).to_be_hidden()


def test_a_plan_with_little_or_nothing_in_it_says_so_plainly(opened, ascvd):
    page, statement = opened, opened.locator(".statement")
    paste(page, {"age": 52, "sex": "female"})
    expect(statement).to_contain_text("Too little is known to advise a change.")
    assert "The plan may be incomplete" in printed(page)
    assert "Start a" not in printed(page)
    page.get_by_label("Smokes").select_option(label="yes")
    expect(statement).to_contain_text("If the assumed values are right")
    expect(page.locator(".plan-effects")).to_be_empty()
    page.get_by_role("slider").fill("0")
    expect(statement).to_contain_text("This much effort covers no change.")

    young = {"age": 32, "sex": "female", "systolic_bp": 131, "smoker": False}
    paste(page, ascvd.describe().example | young)
    expect(statement).to_contain_text("today, and about the same with this plan.")
    expect(page.locator(".people")).to_contain_text("Fewer than 1 spared")


def test_another_way_is_the_one_chosen_even_if_a_third_is_as_good(opened, ascvd):
    page = opened
    paste(page, ascvd.describe().example | {"systolic_bp": 138})
    way = page.locator(".alternatives > li").last
    expect(way).to_contain_text("It leaves out the step “Start a moderate-intensity statin”.")
    steps = way.locator("li").all_inner_texts()
    way.get_by_role("button").click()
    expect(page.locator(".plan-changes .what")).to_have_text(steps)
    assert "a way that leaves out: Start a moderate-intensity statin" in printed(page)


def test_a_model_with_no_benefit_says_that_its_figure_is_its_own(opened):
    model = nextbest.load(RELEASED / "cohort")
    plan = model.recommend(model.describe().example)
    choose_model(opened, "cohort")
    example_plan(opened)
    assert plan.risk_after < 0.0005  # Rounded to 0.0%, it would promise that nothing can happen.
    shown = [f"{plan.risk_before:.1%}", "under 0.1%"]
    expect(opened.locator(".statement strong")).to_have_text(shown)
    expect(opened.locator(".statement")).to_contain_text("the model's own figure")


def test_only_a_habit_is_cut_down_or_stopped(opened):
    cases = [
        ({"type": "integer", "unit": "per day"}, 15, 4, "cut down to 4 per day (now 15 per day)"),
        ({"type": "integer", "unit": "per day"}, 15, 0, "stop altogether (now 15 per day)"),
        ({"type": "number", "unit": "kg"}, 90, 85, "lower to 85 kg (now 90 kg)"),
        ({"type": "ordinal", "unit": None}, 2, 0, "lower to 0 (now 2)"),
        ({"type": "category", "unit": None}, 1, 3, "change to 3 (now 1)"),
    ]
    script = """async (cases) => {
        const { advice } = await import("./dashboard/words.js");
        return cases.map(([feature, before, after]) =>
            advice({ ...feature, label: "X" }, { before, after }));
    }"""
    assert opened.evaluate(script, cases) == [f"X: {case[-1]}" for case in cases]


def test_gain_harms_years_and_drivers_are_the_services_own(opened, ascvd):
    page, person = opened, ascvd.describe().example
    plan, (gain, harms, years) = example_plan(page)[4], page.locator(".tile").all()
    counts = "{:.0f} instead of {:.0f}".format
    expect(gain).to_contain_text(counts(100 * plan["risk_after"], 100 * plan["risk_before"]))
    diabetes = next(each for each in plan["outcomes"] if each["outcome"] == "new_diabetes")
    expect(harms).to_contain_text(counts(100 * diabetes["after"], 100 * diabetes["before"]))
    expect(years).to_contain_text(f"About {plan['years_gained']['estimate']:.1f} years more")
    first = ascvd.predict(person, explain=True).drivers[0]
    expect(page.locator(".drivers li").first).to_have_text(
        re.compile(rf"{first.label}.*\+{100 * first.contribution:.1f}")
    )
    box(page, "Systolic").fill("190")
    expect(page.locator(".statement")).to_contain_text("Care is needed now.")
    assert not re.search("%|instead of|NaN", page.locator(".result").inner_text() + printed(page))


def test_every_plan_prints_on_one_page(opened, ascvd):
    people = panel(400).query("systolic_bp > 140 and smoker").to_dict("records")[:8]
    worst = {"age": 74, "egfr": 25, "total_cholesterol": 318, "hdl": 21, "ldl": 195, "bmi": None}
    for person in [*people, people[0] | worst | {"diabetes": True, "systolic_bp": 176}]:
        paste(opened, person)
        settled(opened)
        opened.get_by_role("slider").fill("12")
        assert pages(opened) == [1, 1]


def test_a_step_outside_the_plan_has_its_reason_and_can_be_marked(opened, ascvd):
    page, person = opened, ascvd.describe().example
    example_plan(page)
    page.get_by_role("slider").fill("3")
    page.get_by_text("Other steps, and why").click()
    expect(page.locator(".left-out")).to_contain_text("takes more effort")
    page.locator('[data-key="easier exercise"]').click()
    page.locator('[data-key="easier statin_high"]').click()
    easier = {"exercise": {"cost": 0.5}, "statin_high": {"cost": 0.5}}
    assert_shows(page, frontier(ascvd, person, actions=easier)[3], ascvd)
    expect(page.locator(".plan-changes")).to_contain_text("aerobic exercise")
    page.get_by_label("Cirrhosis").select_option(label="yes")
    expect(page.locator(".other-steps")).to_contain_text("Not advised for this person.")
    page.get_by_label("Frail").select_option(label="yes")
    expect(page.locator(".other-steps")).to_contain_text("A rule bars it when: “frail”.")


def test_a_slip_in_one_field_hides_no_emergency_in_another(opened):
    paste(opened, {"age": "6o", "systolic_bp": 230})
    expect(opened.locator(".urgent")).to_contain_text("needs medical care now")


def test_steps_that_cannot_be_judged_always_say_what_they_wait_for(opened, ascvd):
    paste(opened, ascvd.describe().example | {"ldl": None})
    expect(opened.locator(".ask-next")).to_contain_text("LDL")
    press(opened, "Not available")
    expect(opened.locator(".held summary")).to_contain_text("are known: LDL cholesterol")
    press(opened, "Fill in: LDL cholesterol")
    expect(box(opened, "LDL")).to_be_focused()


def test_a_failed_upload_leaves_no_plan_and_loses_nobody(opened, ascvd):
    page = opened
    paste(page, ascvd.describe().example | {"age": 47})
    settled(page)
    paste(page, {"resourceType": "Observation"})
    expect(page.locator(".paste .error")).to_contain_text("Bundle")
    expect(page.locator(".result")).to_be_hidden()
    expect(box(page, "Age")).to_have_value("")
    press(page, "Dismiss")
    assert focus_is_in_sight(page)
    box(page, "Age").fill("58")
    for model in ("cvd", "cohort", "ascvd"):
        choose_model(page, model)
    box(page, "Age").fill("69")
    expect(page.get_by_role("button", name="Bring them back")).to_be_hidden()
    page.get_by_text("Set aside earlier (2)").click()
    for age in ("47", "58", "69"):
        page.get_by_role("button", name=f"Open Age {age}").click()
        expect(box(page, "Age")).to_have_value(age)


def test_one_of_two_patients_is_chosen_by_name_and_values_are_rounded(opened):
    other = PATIENT | {"id": "other", "birthDate": "1980-01-01", "name": [{"text": "Other"}]}
    found = resources(PATIENT | {"name": [{"text": "Ours"}]}, pressure(154.3355949206478))
    opened.get_by_text("Paste or upload").click()
    opened.get_by_label("Read the record as of").fill(str(AS_OF))
    opened.get_by_label("A bundle").fill(json.dumps(bundle([other, *found])))
    press(opened, "Fill in the form")
    opened.get_by_role("button", name="Ours, born").click()
    expect(opened.locator(".patient:visible")).to_have_text("Ours, born 1964-02-10")
    expect(box(opened, "Systolic")).to_have_value("154.3")


def test_errors_assumptions_and_rules_are_in_the_chosen_unit(opened):
    page, total = opened, box(opened, "Total cholesterol")
    example_plan(page)
    page.get_by_label("Unit of Total").select_option("mmol/L")
    for typed, said in {
        "62": r"at most 25\.9 mmol/L, not 62\.",
        "": r"Assumed: \d\.\d+ mmol/L",
        "9,5": r"of 3\.36 to 8\.28 mmol/L",
    }.items():
        total.fill(typed)
        expect(total).to_have_accessible_description(re.compile(said))


def test_numbers_are_read_as_people_type_them(opened):
    script = """async (texts) => {
        const { valueOf } = await import("./dashboard/values.js");
        const units = new Map([["g", [1000, 0]]]);
        return texts.map((given) => valueOf({ type: "number", unit: "mg", units }, { given }));
    }"""
    cases = {"1,000": 1000, "1,5": 1.5, "0,125": 0.125, "1,234.5": 1234.5, "12 mg": 12, "2 G": 2000}
    cases |= {"1,234": "1,234", "1,2,3": "1,2,3", " ": None}
    assert opened.evaluate(script, list(cases)) == list(cases.values())


def test_a_reload_keeps_the_tab_and_the_model(interview):
    interview.reload()
    interview.get_by_label("API key").fill(KEY)
    interview.keyboard.press("Enter")
    expect(interview.get_by_text("Model heart, version")).to_be_visible()
