"""A log that gives no rows, put right on the Logs tab."""

import pytest
from playwright.sync_api import expect

from tests.stack.wait import until

pytestmark = pytest.mark.e2e


def test_a_pattern_is_previewed_as_it_is_typed_and_then_reads_the_log(instance, browse, tmp_path):
    log = tmp_path / "unnamed.log"
    log.write_text("starting up\n" + "".join(f">> {n} ~ 0.{n}5\n" for n in range(1, 8)))
    new = {"name": "unnamed", "host": "local", "logs": [str(log)]}
    instance.api.post("/runs", json=new).raise_for_status()
    until(lambda: instance.api.get("/runs/unnamed").json()["log_errors"])
    page = browse("/runs/unnamed/logs/")
    line = page.locator(".samples tr", has_text=">> 3 ~ 0.35")
    expect(line).to_contain_text("Nothing")

    page.get_by_label("Line pattern").fill(r">> (?P<step>\d+")
    expect(page.get_by_text("is not a regular expression")).to_be_visible()
    page.get_by_label("Line pattern").fill(r">> (?P<step>\d+) ~ (?P<loss>\S+)")
    expect(line).to_contain_text("loss 0.35")
    page.get_by_role("button", name="Read the file again").click()

    until(lambda: instance.api.get("/runs/unnamed").json()["rows"] == 7)
    assert instance.api.get("/runs/unnamed").json()["log_errors"] == []
