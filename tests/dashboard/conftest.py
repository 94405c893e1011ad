import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.page import KEY, RELEASED, choose_model, press, settled, unlock
from tests.diagnose.clinic import biopsy_model
from tests.programs import program
from tests.service.running import running

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="session")
def service(cache, tmp_path_factory):
    home = tmp_path_factory.mktemp("dashboard")
    shutil.copytree(cache / "bundled", home / "models")
    shutil.copytree(RELEASED / "cohort", home / "models" / "cohort")
    biopsy_model().save(home / "models" / "clinic")
    with running(home, "--models", "models", NEXTBEST_API_KEYS=KEY) as client:
        yield client


@pytest.fixture(scope="module")
def context(browser):
    """One window with a tab for each test, since a new window costs more than most tests do."""
    context = browser.new_context(viewport={"width": 1360, "height": 900})
    context.new_page()  # The window would close with its last tab.
    return context


@pytest.fixture
def locked(context, service):
    """The page as it opens. Whatever a test does, it must break no rule and leave no trace."""
    faults, asked = [], []
    page, home = context.new_page(), str(service.base_url.join("/"))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.text.startswith("Failed to load") or faults.append(line))
    page.on("request", lambda request: asked.append(request.url))
    policy = page.goto(home).headers["content-security-policy"]
    yield page
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert faults == []
    assert page.url == home
    assert [
        url for url in asked if not url.removeprefix("blob:").startswith(home) or "?" in url
    ] == []
    assert context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
    assert page.evaluate("sessionStorage.length") == 0
    page.close()


@pytest.fixture
def opened(locked):
    unlock(locked)
    return locked


@pytest.fixture
def page(opened):
    choose_model(opened, "cvd")
    return opened


@pytest.fixture
def interview(opened):
    press(opened, "Interview")
    choose_model(opened, "heart")
    settled(opened)
    return opened
