"""Things that a user does on the page."""

from playwright.sync_api import expect

KEY, MARKUP = "ward-key", "<img src=x onerror=alert(1)><b>odd</b>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()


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


def tab_to(page, target):
    for _ in range(200):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
