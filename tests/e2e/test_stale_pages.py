"""A page whose refreshes fail stops looking current, and says why."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browsing import card, traces

pytestmark = pytest.mark.e2e
ROWS = [{"step": n, "loss": 1 / n} for n in range(1, 30)]
STALE = re.compile("Not updated since")


def test_pages_left_open_on_a_renamed_or_deleted_run_say_so(instance, watch, browse, tmp_path):
    output = tmp_path / "train.log"
    output.write_text("started\n")
    watch("left-open", ROWS, output=output)
    paths = ["/runs/left-open/", "/runs/left-open/output/", "/compare/?run=left-open"]
    charts, printed, compared = pages = [browse(path) for path in paths]
    traces(compared, "loss")
    header = charts.locator("[data-live$='/header/']")
    expect(header).to_contain_text("read just now")

    def rename(old, new):
        instance.api.patch(f"/runs/{old}", json={"name": new}).raise_for_status()

    rename("left-open", "moved-away")
    for page in pages:
        expect(page.locator("#server-lost")).to_contain_text(
            "There is no run named 'left-open'. It may have been renamed or deleted."
        )
    for part in (header, printed.locator("#output"), compared.locator("#board")):
        expect(part).to_have_attribute("data-stale", STALE)
    expect(header).not_to_contain_text("just now")
    expect(card(compared, "loss")).to_contain_text("no run named")

    rename("moved-away", "left-open")
    for page in pages:
        expect(page.locator("#server-lost")).to_be_hidden()
        expect(page.locator("[data-stale]")).to_have_count(0)
    expect(card(compared, "loss")).not_to_contain_text("no run named")
    expect(header).to_contain_text("read just now")

    instance.api.delete("/runs/left-open", params={"confirm": "left-open"}).raise_for_status()
    expect(header).to_have_attribute("data-stale", STALE)
    for page in pages:
        page.close()
        page.console_errors[:] = [error for error in page.console_errors if "404" not in error]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"status": 503, "json": {"detail": "Postgres does not answer."}}, "Postgres does not"),
        ({"status": 502, "body": "<h1>Bad gateway</h1>"}, "Tailboard does not answer."),
        ({"status": 403, "body": "{not JSON"}, "status 403"),
        ({"status": 302, "headers": {"Location": "/account/"}}, "redirected"),
    ],
    ids=["outage", "proxy", "refusal", "redirect"],
)
def test_one_failing_part_is_marked_while_the_others_stay_current(browse, answer, cause):
    page = browse("/")
    page.route("**/overview/*", lambda route: route.fulfill(**answer))

    expect(page.locator("#runs")).to_have_attribute("data-stale", STALE)
    with page.expect_response("**/masthead/*") as masthead:
        pass
    masthead.value.finished()

    assert cause in page.locator("#server-lost").inner_text()
    assert page.locator("#server-lost").is_visible()
    assert page.locator("[data-stale]").count() == 1
    page.unroute("**/overview/*")
    expect(page.locator("#server-lost")).to_be_hidden()
    page.console_errors.clear()


def test_a_button_whose_request_is_refused_says_why(watch, browse):
    watch("unsaved-pin", ROWS)
    page = browse("/runs/unsaved-pin/")
    refusal = {"status": 403, "json": {"detail": "This takes another role."}}
    page.route("**/api/v1/runs/unsaved-pin", lambda route: route.fulfill(**refusal))
    page.route("**/hosts/local/test/", lambda route: route.fulfill(**refusal))

    card(page, "loss").get_by_label("Pin").click()
    expect(page.locator("#server-lost")).to_contain_text("The pin was not saved. This takes")
    expect(page.locator("#board h2")).to_have_text(["Metrics"])

    page.goto("/hosts/local/")
    page.get_by_role("button", name="Test the connection").click()
    expect(page.locator("#server-lost")).to_contain_text("This takes another role.")
    page.unroute("**/hosts/local/test/")
    page.get_by_role("button", name="Test the connection").click()
    expect(page.locator("#server-lost")).to_be_hidden()
    page.console_errors.clear()
