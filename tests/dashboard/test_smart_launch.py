"""A launch from a record system, in a real browser."""

from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from tests.dashboard.page import KEY, unlock
from tests.fhir.records import PATIENT, pressure, resources
from tests.fhir.server import CODE, TOKEN, fetching, fhir_server
from tests.service.running import running

pytestmark = pytest.mark.slow

NAMED = PATIENT | {"name": [{"given": ["<b>Test</b>"], "family": "Patient"}]}


@pytest.fixture(scope="module")
def ehr():
    with fhir_server() as server:
        yield server


@pytest.fixture(scope="module")
def client(cache, ehr, tmp_path_factory):
    home = tmp_path_factory.mktemp("smart")
    settings = {"API_KEYS": KEY, "FHIR_SERVERS": ehr.base, "AUDIT_FILE": str(home / "trail")}
    environment = {f"NEXTBEST_{name}": value for name, value in settings.items()}
    with running(home, "--models", cache / "bundled", **environment) as client:
        yield client
        written = client.log() + (home / "trail").read_text()
        assert (TOKEN in written, CODE in written) == (False, False)


def test_it_opens_on_the_patient_with_dated_values(browser, client, ehr):
    day = date.today() - timedelta(3)
    fetching(ehr, resources(NAMED, pressure(163, when=str(day))))
    page = browser.new_page()
    page.goto(str(client.base_url.join(f"/smart/launch?iss={ehr.base}&launch=x1")))
    unlock(page)
    expect(page.locator(".patient").first).to_have_text("<b>Test</b> Patient, born 1964-02-10")
    expect(page.get_by_label("Systolic blood pressure")).to_have_value("163")
    expect(page.get_by_text(f"From the record, {day}")).to_be_visible()
    assert (ehr.asked["launch"], ehr.asked["aud"]) == ("x1", ehr.base)
    assert (page.url, page.context.cookies()) == (str(client.base_url.join("/")), [])
    page.get_by_role("button", name="Example person").click()
    expect(page.locator(".patient").first).to_be_hidden()
    page.close()


def test_a_launch_that_this_browser_did_not_start_shows_no_form(browser, client):
    page = browser.new_page()
    page.goto(str(client.base_url.join(f"/smart/callback?state=x&code={CODE}")))
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_text("open it again from the record system")).to_be_visible()
    expect(page.locator("form.person")).to_have_count(0)
    page.close()


def test_only_a_listed_issuer_is_asked_anything(client):
    with fhir_server() as other:
        assert (
            client.get("/smart/launch", params={"iss": other.base, "launch": "x"}).status_code
            == 403
        )
        forged = {"Cookie": f"nextbest-launch-s=iss={other.base}&verifier=v"}
        reply = client.post("/smart/record", json={"state": "s", "code": "c"}, headers=forged)
        assert (reply.status_code, other.seen) == (403, [])
