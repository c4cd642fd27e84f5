import os
import pty
import signal

import orjson
import pytest
from playwright.sync_api import expect

from tests.stack.wait import until
from tests.stack.workers import start_worker

pytestmark = pytest.mark.e2e


def append(log, steps):
    with log.open("a") as file:
        file.writelines(f'{{"step": {step}, "loss": 0.5}}\n' for step in steps)


def exported_steps(instance, run):
    export = instance.api.get(f"/runs/{run}/export", params={"format": "jsonl"})
    return [orjson.loads(line)["step"] for line in export.iter_lines()]


def typing(instance, answer, *arguments):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(answer)
        return instance.cli(*arguments, stdin=stdin, check=False)


def test_a_script_and_a_terminal_each_get_their_way_to_trust_a_key(instance, sshd):
    relative = sshd.line.replace(str(sshd.key), sshd.key.name)
    first = instance.cli("host", "add", "scripted", relative, cwd=sshd.folder)
    assert sshd.fingerprint in first.stdout
    sshd.rekey()

    refused = instance.cli("host", "add", "scripted", sshd.line, check=False)
    doctor = instance.cli("doctor", "scripted", check=False)
    declined = typing(instance, b"n\n", "host", "add", "scripted", sshd.line)
    confirmed = typing(instance, b"y\n", "host", "add", "scripted", sshd.line)

    assert refused.returncode == 2
    assert f"--trust {sshd.fingerprint}" in refused.stderr
    assert doctor.returncode == 1
    assert "failed   Host key" in doctor.stdout
    assert (declined.returncode, confirmed.returncode) == (2, 0)
    assert sshd.fingerprint in declined.stderr
    until(lambda: instance.api.get("/hosts/scripted").json()["connection"] == "connected")
    instance.cli("host", "remove", "scripted")


def test_a_restarted_pod_is_fixed_in_the_browser_and_its_run_goes_on(
    instance, sshd, page, tmp_path
):
    log = tmp_path / "log.jsonl"
    append(log, range(3))
    page.goto(instance.sign_in_link("admin"))
    page.goto(f"{instance.url}/add-host/")
    page.get_by_label("SSH line").fill(sshd.line)
    page.get_by_label("Name").fill("restarted")
    page.get_by_role("button", name="Test and connect").click()
    page.get_by_role("button", name="Trust this key").click()
    page.wait_for_url("**/hosts/restarted/")
    instance.api.post("/runs", json={"name": "restarted", "host": "restarted", "logs": [str(log)]})
    until(lambda: exported_steps(instance, "restarted") == [0, 1, 2])

    page.goto(f"{instance.url}/hosts/restarted/")
    sshd.rekey(new_port=True)
    append(log, range(3, 6))
    expect(page.locator("#trouble")).to_contain_text("connection refused")
    page.get_by_role("button", name="Test the connection").click()
    expect(page.locator("#checks")).to_contain_text("paste its new ssh line")
    page.get_by_label("SSH line").fill(sshd.line)
    page.get_by_role("button", name="Test and connect").click()
    expect(page.get_by_text(f"{sshd.fingerprint}, changed from")).to_be_visible()
    page.get_by_role("button", name="Trust this key").click()

    expect(page.locator("#facts")).to_contain_text("Connected")
    expect(page.locator("#gaps")).to_contain_text("The host was unreachable")
    until(lambda: exported_steps(instance, "restarted") == list(range(6)))
    instance.api.post("/hosts/restarted/pause")


def test_a_new_worker_takes_a_share_and_a_killed_one_s_moves_back_with_each_row_once(
    instance, children, sshd, tmp_path
):
    def follower(name):
        host = instance.api.get(f"/hosts/{name}").json()
        return host["connection"] == "connected" and int(host["follower"].rpartition(":")[2] or 0)

    first, names = instance.child("follow"), [f"shared-{number}" for number in range(8)]
    for name in names:
        append(tmp_path / name, [0])
        instance.api.post("/hosts", json={"name": name, "line": sshd.line})
        run = {"name": name, "host": name, "logs": [str(tmp_path / name)]}
        instance.api.post("/runs", json=run)
    until(lambda: all(follower(name) == first.pid for name in names))
    written = 1

    def write_and_count(worker):
        nonlocal written
        for name in names:
            append(tmp_path / name, [written])
        written += 1
        return sum(follower(name) == worker.pid for name in names)

    second = start_worker(children, instance, "follow")
    try:
        until(lambda: write_and_count(second) >= 2)
    finally:
        os.kill(second.pid, signal.SIGKILL)

    until(lambda: write_and_count(first) == len(names))

    for name in names:
        until(lambda name=name: exported_steps(instance, name) == list(range(written)))
        instance.api.post(f"/hosts/{name}/pause")
