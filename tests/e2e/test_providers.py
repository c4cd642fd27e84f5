"""A pod restarts on a new port with a new host key, and a mock of RunPod reports it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browsing import append
from tests.stack.providers import API_KEY, RunPod
from tests.stack.wait import until
from tests.support.alerting import body_of

pytestmark = pytest.mark.e2e


@pytest.fixture
def runpod():
    with RunPod() as mock:
        yield mock


def test_a_pods_restart_costs_at_most_one_click_and_no_row(
    runpod, make_instance, sshd, page, tmp_path
):
    instance = make_instance(env={"TAILBOARD_RUNPOD_URL": runpod.url})
    api, log, written = instance.api, tmp_path / "log.jsonl", []

    def train():
        steps = range(len(written), len(written) + 5)
        append(log, [{"step": step, "loss": 0.5} for step in steps])
        written.extend(steps)

    def has_every_row():
        export = api.get("/runs/run/export", params={"format": "jsonl"})
        return [json.loads(line)["step"] for line in export.iter_lines()] == written

    def restart():
        train()
        sshd.rekey(new_port=True)
        runpod.start("a", sshd)
        train()

    def alert_about_the_key():
        return next((m for m in instance.smtp.messages if "new key" in m["Subject"]), None)

    sshd.authorized_keys.write_text(api.get("/ssh/key").json()["public_key"])
    runpod.page_size = 1
    runpod.start("other", status="EXITED")
    runpod.start("a", sshd)
    train()
    page.goto(instance.sign_in_link("admin"))
    page.goto(f"{instance.url}/providers/")
    page.get_by_label("API key").fill(API_KEY)
    page.get_by_role("button", name="Add the account").click()
    page.get_by_role("button", name="Add Pod a as a host").click()
    expect(page.get_by_label("Dollars an hour")).to_have_value("2.5")
    instance.cli("watch", "run", "--host", "pod-a", "--log", log, "--project", "a b", "--tag", "t")
    assert [run["tags"] for run in api.get("/runs?project=a+b").json()["items"]] == [["t"]]
    until(has_every_row)

    runpod.stop("a")
    sshd.stop()
    until(lambda: api.get("/runs/run").json()["connection"] == "stopped")
    runpod.faults = [runpod.rate_limit(1)]
    restart()
    alert = body_of(until(alert_about_the_key))
    assert sshd.fingerprint in alert
    assert not has_every_row()
    page.goto(re.search(r"http://\S+", alert)[0])
    page.get_by_role("button", name="Trust the new key").click()
    until(has_every_row)

    instance.cli("provider", "set", "runpod", "--read-after-restart")
    restart()
    until(has_every_row)
    assert not api.get("/hosts/pod-a").json()["is_key_confirmed"]
    unasked = instance.cli("host", "confirm", "pod-a", check=False)
    assert (unasked.returncode, f"--trust {sshd.fingerprint}" in unasked.stderr) == (2, True)
    instance.cli("host", "confirm", "pod-a", "--trust", sshd.fingerprint)
    assert api.get("/hosts/pod-a").json()["is_key_confirmed"]
    assert re.search(r"a +Pod a +running .* \$2.50 +pod-a", instance.cli("provider", "list").stdout)
