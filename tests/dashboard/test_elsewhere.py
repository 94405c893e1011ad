"""The main flows in Firefox, and behind the shipped nginx."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.firefox import ENTER, firefox
from tests.dashboard.page import KEY, assert_shows, box, frontier, press, settled, unlock, verdict
from tests.deploy.peers import proxy_before
from tests.service.running import wait_for

pytestmark = pytest.mark.slow

REFUSAL = {"impute": "likely", "actions": {"stop_smoking": {"locked": True}}}
PATIENT = {"age": 63, "sex": "female", "chest_pain": "typical angina", "egfr": 80}
BACKSPACE, END = "\ue003", "\ue010"


def interview_of(chest_pain):
    """Each question with its answer, and then the verdict."""
    observed = {}
    while (step := chest_pain.diagnose(observed)).question:
        value = observed[step.feature] = PATIENT.get(step.feature, False)
        yield step.question.label, "no" if value is False else value
    yield verdict(step)


def test_in_firefox(service, tmp_path, ascvd, chest_pain):
    def shows(plan):
        before = plan["risk_before"]
        figures = [f"{before:.1%}", f"{before - plan['benefit']['estimate']:.1%}"]
        wait_for(lambda: page.texts(".statement strong") == figures)
        assert sorted(page.texts(".what")) == sorted(each["label"] for each in plan["actions"])

    person = ascvd.describe().example
    with firefox(tmp_path) as page:
        page.goto(str(service.base_url))
        page.click("#key")
        page.type(KEY + ENTER)
        page.click("button", "Example person")
        shows(frontier(ascvd, person)[4])
        page.click('[data-key="impossible stop_smoking"]')
        shows(frontier(ascvd, person, **REFUSAL)[4])
        page.click("label", "LDL cholesterol")
        page.type(END + 3 * BACKSPACE)
        shows(frontier(ascvd, person | {"ldl": None}, **REFUSAL)[4])
        assert "LDL cholesterol" in page.texts(".ask-next")[0]

        page.click("button", "Interview")
        *questions, diagnosis = interview_of(chest_pain)
        for label, answer in questions:
            wait_for(lambda label=label: page.texts(".step[aria-busy=false] h2") == [label])
            if isinstance(answer, int):
                page.type(f"{answer}{ENTER}")
            else:
                page.click(".answers button", answer)
        assert wait_for(lambda: page.texts(".verdict")) == [diagnosis]
        assert len(page.texts(".finding")) == len(questions)
        assert page.texts(".posterior li")


def test_behind_nginx(browser, service, tmp_path, ascvd, chest_pain):
    page, person = browser.new_page(), ascvd.describe().example
    with proxy_before(["127.0.0.1"], service.base_url.port, tmp_path) as proxy:
        page.goto(str(proxy.base_url))
        unlock(page)
        press(page, "Example person")
        assert_shows(page, frontier(ascvd, person)[4], ascvd)
        page.locator('[data-key="impossible stop_smoking"]').click()
        box(page, "LDL").fill("")
        assert_shows(page, frontier(ascvd, person | {"ldl": None}, **REFUSAL)[4], ascvd)
        expect(page.locator(".ask-next")).to_contain_text("LDL cholesterol")

        press(page, "Interview")
        *questions, diagnosis = interview_of(chest_pain)
        for label, answer in questions:
            expect(page.locator(".step h2")).to_have_text(label)
            settled(page)
            page.keyboard.type(f"{answer}\n") if isinstance(answer, int) else press(page, answer)
        expect(page.locator(".verdict")).to_have_text(diagnosis)
        expect(page.locator(".finding")).to_have_count(len(questions))
        expect(page.locator(".posterior li").first).to_be_visible()
