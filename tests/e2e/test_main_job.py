"""The whole job in a browser: add a host, watch a run, see drift, get mail, approve the push."""

import json
import re
import threading

import pytest
import yaml
from playwright.sync_api import expect

from tests.e2e.browsing import traces
from tests.stack.wait import until
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e

LIVE = b"# Phase 0\r\nprovince_supply: 3 # to buy\r\nmax_turns: 70\r\nhf_token: planted\r\nseed: 42"
PUSHED = LIVE.replace(b": 3 ", b": 1 ").replace(b"70", b"30")
RULES = """hot = ["max_turns", "province_supply"]

[[evidence]]
name = "games end within the cap"
expect = 'metric["avg_turns"] <= config["max_turns"]'
"""


@pytest.fixture
def pod(tmp_path):
    """A folder in which a trainer re-reads its config before each row."""
    folder, stop = tmp_path / "selfplay", threading.Event()
    folder.mkdir()
    (folder / "config.yaml").write_bytes(LIVE)

    def train():
        for iteration in range(1, 10**6):
            cap = yaml.safe_load((folder / "config.yaml").read_bytes())["max_turns"]
            row = {
                "iteration": iteration,
                "total": 1 / iteration,
                "avg_turns": cap * 0.8 - iteration % 3,
            }
            with (folder / "losses.jsonl").open("a") as log:
                log.write(json.dumps(row) + "\n")
            if stop.wait(1):
                return

    trainer = threading.Thread(target=train)
    trainer.start()
    yield folder
    stop.set()
    trainer.join()


def welcome(page, instance, smtp):
    page.goto(re.search(r"http\S+/sign-in/\S+", instance.output)[0])
    page.get_by_label("Password", exact=True).fill("a long enough phrase")
    page.get_by_label("Email address").fill("owner@example.test")
    page.get_by_label("SMTP server").fill("127.0.0.1")
    page.get_by_label("Security").select_option("none")
    page.get_by_label("Port").fill(str(smtp.port))
    page.get_by_role("button", name="Save and continue").click()


def add_host(page, sshd):
    page.get_by_label("The ssh line").fill(sshd.line)
    page.get_by_role("button", name="Continue").click()
    page.locator("#id_name").fill("pod")
    page.get_by_role("button", name="Test and connect").click()
    expect(page.get_by_text(sshd.fingerprint)).to_be_visible()
    page.get_by_role("button", name="Trust this key").click()


def pick_files(page, pod, repo):
    page.get_by_role("link", name="Watch a run", exact=True).last.click()
    page.get_by_label("Folder or file on the host").fill(str(pod))
    page.get_by_role("button", name="Open", exact=True).click()
    # Until this folder is shown, the home folder's own suggestions are.
    page.locator(f'button[data-use="config"][value="{pod}/config.yaml"]').click()
    page.get_by_role("button", name="losses.jsonl").first.click()
    expect(page.get_by_text("JSON lines: 2 metrics by iteration")).to_be_visible()
    page.get_by_role("button", name="Use as the log").click()
    page.get_by_label("Repo", exact=True).fill(repo.url)
    page.get_by_label("Config in the repo").fill("train.yaml")
    page.get_by_role("button", name="Start watching").click()


def drawn(page, metric):
    return traces(page, metric)[metric]["y"]


def test_from_an_empty_instance_to_a_confirmed_push(
    make_instance, make_page, smtp, sshd, pod, tmp_path
):
    instance, repo = make_instance(start=False, mail=False).start(), GitRepo(tmp_path / "repo")
    repo.commit({"train.yaml": PUSHED, "tailboard.toml": RULES}, "Shorten the games")
    owner, operator, viewer, nobody = (make_page(base_url=instance.url) for _ in range(4))

    def mail(words):
        ours = [message for message in smtp.messages if "owner@example.test" in message.recipients]
        return [m.get_body(["plain"]).get_content() for m in ours if re.search(words, m["Subject"])]

    welcome(owner, instance, smtp)
    assert len(mail("(?i)test")) == 1
    add_host(owner, sshd)
    pick_files(owner, pod, repo)

    owner.wait_for_url("/runs/selfplay/")
    first = len(drawn(owner, "avg_turns"))
    until(lambda: len(drawn(owner, "avg_turns")) > first)
    assert drawn(owner, "total")[0] == 1
    owner.goto("/")
    expect(owner.get_by_role("row", name="selfplay")).to_contain_text("Drifted")

    [told] = until(lambda: mail("max_turns"))
    assert "max_turns: repo 30, host 70" in told and "province_supply: repo 1, host 3" in told
    link = re.search(r"http\S+/runs/selfplay/\S*", told)[0]
    nobody.goto(link)
    assert "/sign-in/" in nobody.url and "max_turns" not in nobody.content()
    for role, page in (("viewer", viewer), ("operator", operator)):
        page.goto(instance.sign_in_link(role))
        page.goto(link)
        for row in (
            r"max_turns\s+30\s+70.*No restart needed",
            r"province_supply\s+1\s+3.*No restart needed",
        ):
            expect(page.get_by_role("row").filter(has_text=re.compile(row, re.S))).to_have_count(1)
    expect(viewer.get_by_role("button", name="Request a push")).to_have_count(0)
    assert instance.api_as("viewer").post("/runs/selfplay/pushes", json={}).status_code == 403
    assert instance.cli("status", "selfplay", check=False).returncode == 1
    viewer.close()

    inode = (pod / "config.yaml").stat().st_ino
    operator.get_by_role("button", name="Request a push").click()
    [asked] = until(lambda: mail("awaits your approval"))
    push = instance.api.get("/pushes/1").json()
    expect(operator.get_by_role("button", name="Approve")).to_have_count(0)
    refused = instance.api_as("operator").post("/pushes/1/approve", json={"digest": push["digest"]})
    assert refused.status_code == 403
    operator.close()

    owner.goto(re.search(r"http\S+/pushes/1/", asked)[0])
    assert (pod / "config.yaml").read_bytes() == LIVE
    owner.get_by_role("button", name="Approve and write").click()
    until(lambda: instance.api.get("/pushes/1").json()["state"] == "confirmed")
    assert (pod / "config.yaml").read_bytes() == PUSHED
    assert (pod / "config.yaml").stat().st_ino != inode
    until(lambda: len(mail("max_turns")) == 2)
    assert instance.cli("status", "selfplay").stdout.startswith("selfplay: in sync")

    owner.goto("/runs/selfplay/")
    turns, [marker] = (
        drawn(owner, "avg_turns"),
        instance.api.get("/runs/selfplay/annotations").json()["markers"],
    )
    assert abs(marker["x"] - sum(value > 30 for value in turns)) <= 2
    chart = owner.locator('.chart[data-metric="avg_turns"]')
    expect(chart).to_contain_text("max_turns 30")
    chart.locator(".annotation", has_text="province_supply 3 → 1").click()
    moves = owner.get_by_role("dialog", name="Before and after")
    expect(moves.get_by_role("row").nth(2)).to_contain_text(re.compile(r"avg_turns55\s*2\d"))
    assert "because" not in moves.inner_text()
    assert len(mail("max_turns")) == 2
    assert "planted" not in instance.output + "".join(m.as_string() for m in smtp.messages)
