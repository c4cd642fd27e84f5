"""A trainer on an SSH host, steered through the commands and the browser, with real workers."""

import pytest
from playwright.sync_api import expect

from tests.stack.wait import until
from tests.support.repos import GitRepo
from tests.support.restarting import COMMAND, TRAINER, end_started, is_alive, noted

pytestmark = pytest.mark.e2e


def test_a_trainer_is_pushed_to_restarted_through_a_killed_worker_and_stopped_on_nan(
    make_instance, sshd, launch, make_page, tmp_path, request
):
    def pids(name):
        return [each["pid"] for each in noted(folder, name)]

    def newest():
        return instance.api.get("/actions").json()["items"][0]

    instance, folder, origin = make_instance(), launch.folder, GitRepo(tmp_path / "origin")
    request.addfinalizer(lambda: end_started(folder))
    origin.commit({"config.yaml": "width: 128\n", "tailboard.toml": 'restart = ["width"]\n'})
    launch.write("train.py", TRAINER)
    config = launch.write("config.yaml", "width: 64\n")
    first = launch(COMMAND.format("--stubborn"))
    instance.cli("host", "add", "pod", sshd.line, "--trust", sshd.fingerprint)
    files = ["--config", config, "--repo", origin.folder, "--repo-config", "config.yaml"]
    instance.cli("watch", "run", "--host", "pod", "--pid", first, *files)
    until(lambda: instance.api.get("/runs/run").json()["drift"]["state"] == "drifted")

    # An operator asks for a push and a restart, and an admin approves both with one click.
    operator, admin = make_page(), make_page(viewport={"width": 390, "height": 800})
    operator.goto(instance.sign_in_link("operator"))
    admin.goto(instance.sign_in_link("admin"))
    operator.goto(f"{instance.url}/runs/run/")
    operator.get_by_role("button", name="Push and restart").click()
    operator.get_by_label("Seconds that it has to exit").fill("15")
    operator.get_by_label("Send SIGKILL").check()
    operator.get_by_role("button", name="Request this restart").click()
    until(lambda: any("Restart 1 of run awaits" in m["Subject"] for m in instance.smtp.messages))
    admin.goto(f"{instance.url}/pushes/")
    admin.get_by_role("link", name="Review restart 1").click()
    admin.get_by_role("button", name="Approve and restart on pod").click()

    until(lambda: "has been sent SIGTERM" in newest()["note"])
    instance.child("default").kill()
    sshd.drop_connections()

    until(lambda: newest()["state"] not in ("stopping", "starting", "started"), 180)
    expect(operator.locator("#status")).to_contain_text("It resumed")
    assert (pids("signals"), len(pids("starts")), is_alive(first)) == ([first], 2, False)
    assert config.read_text() == "width: 128\n"
    until(lambda: instance.cli("status", "run", check=False).returncode == 0)

    edit = ["--command", "python -S train.py", "--env", "CUDA_VISIBLE_DEVICES=1"]
    done = instance.cli("restart", "run", *edit, "--wait", 1, "--kill", "--yes")
    assert noted(folder, "starts")[-1]["env"]["CUDA_VISIBLE_DEVICES"] == "1"
    assert "Restart 2 is confirmed" in done.stdout and "cannot know whether" in done.stderr
    instance.cli("restart-after-crash", "run", "--times", 1, "--yes")
    instance.cli("stop-on-nan", "run", "--yes")
    (folder / "nan").touch()
    until(lambda: instance.api.get("/runs/run").json()["activity"] == "finished", 120)
    assert (newest()["kind"], newest()["is_automatic"], len(pids("starts"))) == ("stop", True, 3)
    assert not any(map(is_alive, pids("starts")))
    refused = instance.cli("stop", "run", "--yes", check=False)
    assert refused.returncode == 2 and "nothing to stop" in refused.stderr
