import json

import pytest
from playwright.sync_api import expect

from dashboard.local import reaper
from tests.stack.wait import until
from tests.support.folders import write_checkpoint
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e


def test_a_line_and_a_click_watch_a_trainer_and_later_ones_are_watched_by_themselves(
    instance, sshd, browse, launch, tmp_path
):
    origin, script = GitRepo(tmp_path / "origin"), launch.folder / "train.py"
    origin.commit({"train.py": script.read_text(), "configs/clicked.yaml": "lr: 0.1\n"})
    script.unlink()
    origin.git("clone", "--quiet", origin.url, str(launch.folder))
    origin.commit({"configs/clicked.yaml": "lr: 0.2\n"})
    pid = launch("python train.py --config configs/clicked.yaml --append 2>&1 | tee train.log")

    page = browse("/add-host/")
    page.get_by_label("SSH line").fill(sshd.line)
    page.get_by_label("Name").fill("scanned")
    page.get_by_role("button", name="Test and connect").click()
    page.get_by_role("button", name="Trust this key").click()
    card = page.locator("article", has_text=f"Process {pid},")
    expect(card).to_contain_text(f"{launch.folder}/train.log")
    card.get_by_role("button", name=f"Watch, and fetch {origin.url}").click()

    page.wait_for_url("**/runs/clicked/")
    until(lambda: instance.api.get("/runs/clicked").json()["drift"]["state"] == "drifted")
    trainers = json.loads(instance.cli("scan", "scanned", "--json").stdout)["trainers"]
    assert [each["run"] for each in trainers if each["pid"] == pid] == ["clicked"]

    page.goto("/hosts/scanned/")
    page.get_by_label("Folder", exact=True).fill(str(launch.folder))
    page.get_by_role("button", name="Add the folder").click()
    expect(page.locator("#watched-folders")).to_contain_text(str(launch.folder))
    launch("LOG=unasked/metrics.jsonl python train.py")

    until(lambda: instance.api.get("/runs/unasked").json().get("rows"))
    assert reaper.__file__ not in instance.cli("scan", "local").stdout

    # A trainer that has written nothing is watched by its folder, and its first log is found later.
    (launch.folder / "later").mkdir()
    pid = launch("LOG=/dev/null python train.py --output_dir later")
    instance.cli("watch", "later", "--host", "scanned", "--pid", pid)
    write_checkpoint(launch.folder / "later", 30)
    until(lambda: instance.api.get("/runs/later").json()["rows"] == 3)
    instance.api.post("/hosts/scanned/pause")
