import gzip

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.e2e

ROWS = b'{"step": 1, "loss": 2.5}\n'


def start_run(folder, log=ROWS):
    folder.mkdir()
    (folder / "m.jsonl").write_bytes(log)


def test_a_mistyped_pattern_is_corrected_then_finds_later_runs_and_is_deleted(
    instance, sshd, browse, tmp_path
):
    instance.cli("host", "add", "sweeper", sshd.line)
    start_run(tmp_path / "typo-a")
    instance.cli("watch", "typo", "--host", "sweeper", "--log", tmp_path / "*/m.jsnol")
    page = browse("/?group=typo")

    page.get_by_role("link", name="Edit or delete the group typo").click()
    page.get_by_label("Logs").fill(f"{tmp_path}/*/m.jsonl")
    page.get_by_role("button", name="Save the pattern").click()
    expect(page.get_by_role("link", name="typo-a")).to_be_visible()
    start_run(tmp_path / "typo-b", gzip.compress(ROWS))

    expect(page.get_by_role("row", name="typo-b")).to_contain_text("Log cannot be read")

    page.get_by_role("link", name="Edit or delete the group typo").click()
    page.get_by_label("type the group's name").fill("typo")
    page.get_by_role("button", name="Delete the group and its runs").click()

    expect(page.get_by_text("The group typo and its runs are deleted.")).to_be_visible()
    assert instance.api.get("/runs", params={"q": "typo-"}).json()["count"] == 0
    instance.cli("host", "remove", "sweeper")
