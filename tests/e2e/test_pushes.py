"""Pushes through a running instance: its workers, its mail, the command and a phone."""

import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.stack.wait import until
from tests.support.alerting import body_of
from tests.support.pushing import CAP, LABELS, LIVE, PUSHED, REPO
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e

PHONE = {"viewport": {"width": 390, "height": 844}}


class Watched:
    def __init__(self, instance, folder, name):
        self.name, self.step = name, 0
        self.config, self.log = folder / "config.yaml", folder / "log.jsonl"
        self.config.write_text(LIVE)
        self.train(54)
        repo = GitRepo(folder / "repo")
        repo.commit({"config.yaml": REPO, "tailboard.toml": LABELS + CAP})
        files = ["--log", str(self.log), "--config", str(self.config)]
        in_repo = ["--repo", str(repo.folder), "--repo-config", "config.yaml"]
        instance.cli("watch", name, "--host", "local", *files, *in_repo)

    def train(self, avg_turns):
        with self.log.open("a") as log:
            for _ in range(5):
                self.step += 1
                log.write(json.dumps({"step": self.step, "avg_turns": avg_turns}) + "\n")


def assert_usable(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    found = Axe().run(page).response["violations"]
    assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []


def test_the_command_shows_the_plan_and_writes_only_when_told_to(instance, tmp_path):
    run = Watched(instance, tmp_path, "pushed-by-command")

    unsure = instance.cli("push", run.name, check=False)
    assert (unsure.returncode, run.config.read_text()) == (2, LIVE)
    assert "- max_turns: 70\n+ max_turns: 30" in unsure.stdout
    assert "--yes" in unsure.stderr

    assert "is written" in instance.cli("push", run.name, "--key", "max_turns", "--yes").stdout
    assert run.config.read_text() == LIVE.replace("70", "30")

    again = instance.cli("push", run.name, "--key", "max_turns", "--yes", check=False)
    assert (again.returncode, "nothing to push" in again.stderr) == (2, True)


def test_the_command_fails_when_the_reload_step_does(instance, tmp_path):
    run = Watched(instance, tmp_path, "reload-fails")
    instance.api.put(f"/runs/{run.name}/push-settings", json={"command": "sleep 1; exit 3"})

    pushed = instance.cli("push", run.name, "--yes", check=False)

    assert (pushed.returncode, run.config.read_text()) == (2, PUSHED)
    assert "reload step failed" in pushed.stderr and "status 3" in pushed.stderr


def test_a_push_is_approved_on_a_phone_from_its_email(instance, tmp_path, make_page):
    run = Watched(instance, tmp_path, "pushed-by-phone")
    operator, admin = make_page(**PHONE), make_page(**PHONE, color_scheme="dark")
    admin.goto(instance.sign_in_link("admin"))
    operator.goto(instance.sign_in_link("operator"))
    until(lambda: instance.api.get(f"/runs/{run.name}").json()["drift"]["state"] == "drifted")

    operator.goto(f"{instance.url}/runs/{run.name}/push/")
    operator.get_by_label("Reason").fill("The cap was never synced")
    operator.get_by_role("checkbox", name="supply").uncheck()
    expect(operator.locator("#plan ins")).to_have_count(1)
    operator.get_by_role("checkbox", name="supply").check()
    expect(operator.locator("#plan ins")).to_have_count(2)
    assert_usable(operator)
    operator.get_by_role("button", name="Request this push").click()

    def asked():
        mine = [each for each in instance.smtp.messages if "admin@example.test" in each.recipients]
        return [each for each in mine if f"{run.name} awaits" in each["Subject"]]

    until(asked)
    admin.goto(re.search(r"http\S+/pushes/\d+/", body_of(asked()[0]))[0])
    expect(admin.locator("#what")).to_contain_text("The cap was never synced")
    assert run.config.read_text() == LIVE
    assert_usable(admin)
    admin.get_by_role("button", name="Approve").click()
    expect(admin.locator("#status")).to_contain_text("Written, and waiting for evidence")
    assert run.config.read_text() == PUSHED

    run.train(28)
    expect(operator.locator("#status")).to_contain_text("which confirms max_turns: 30")
    assert_usable(operator)
