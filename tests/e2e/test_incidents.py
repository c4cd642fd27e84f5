"""Nine things that go wrong on pods, and four that are fine, with only an ssh line and a click.

The trainers run side by side, each in a clone of its own. `pytest -s` prints how long each
incident took to be caught.
"""

import os
import signal
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.stack.wait import until
from tests.support.alerting import body_of
from tests.support.launching import launch  # noqa: F401
from tests.support.repos import GitRepo
from tests.support.tracking import stop

pytestmark = [
    pytest.mark.e2e,
    pytest.mark.skipif(not Path("/proc/uptime").exists(), reason="this system has no /proc"),
]

CONFIG = "lr: 0.001\nbatch_size: 32\nmax_steps: 5000\n"
# It opens its log only to append. The files `crash` and `finish` tell it to do so.
TRAINER = """\
import argparse, json, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--config")
parser.add_argument("--lr", type=float)
args = parser.parse_args()
def read():
    return {key: float(value) for key, value in (line.split(":") for line in open(args.config))}
config, name = read(), os.path.basename(os.getcwd())
os.makedirs("out", exist_ok=True)
for step in range(1, int(config["max_steps"]) + 1):
    config = config if name == "ignored" else read() or config
    lr = args.lr or config["lr"]
    if name == "schedule":
        lr *= min(step / 5, 1, 0.98 ** (step - 60))
    with open("out/metrics.jsonl", "a") as log:
        print(json.dumps({"step": step, "loss": 1 / step, "lr": lr}), file=log)
    print(f"step {step}", flush=True)
    if step == 12:
        os.symlink("x", os.path.join(os.environ["STARTED"], str(os.getpid())))
    if os.path.exists("crash"):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB. token=swordfish123")
    time.sleep(0 if step < 12 or os.path.exists("finish") else 0.3)
"""
# What each run's email must say. A launch flag and changed code are shown, and never mailed.
MAILED = {
    "unsynced": "Config drift: lr",
    "edited": "Config drift: batch_size",
    "ignored": "Push 2 was written, and is contradicted by the trainer",
    "misdirected": "The trainer was started on another config file",
    "doubled": "Two trainers are running at once",
    "crashed": "The trainer crashed: out of GPU memory",
    "killed": "The trainer has ended",
}
CALM = ("healthy", "obeyed", "schedule", "finished")
NAMES = (*MAILED, "flagged", "recoded", *CALM)


class Pod:
    def __init__(self, instance, launcher, folder):
        self.api, self.smtp, self.launcher = instance.api, instance.smtp, launcher
        self.origin = GitRepo(folder / "origin")
        configs = {f"configs/{name}.yaml": CONFIG for name in (*NAMES, "old")}
        self.origin.commit({"train.py": TRAINER, ".gitignore": "out\n*.log\n", **configs})
        for name in NAMES:
            self.origin.git("clone", "--quiet", self.origin.url, self.path(name))
        self.pids = {name: self.start(name) for name in NAMES}

    def path(self, name, file=""):
        return self.launcher.folder / name / file

    def start(self, name, config=""):
        flag = "--lr 0.05" if name == "flagged" else ""
        command = f"python train.py --config configs/{config or name}.yaml {flag}"
        return self.launcher(f"cd {name}; nohup {command} >> train.log 2>&1")

    def run(self, name):
        return self.api.get(f"/runs/{name}").json()

    def commit(self, name):
        """Tailboard fetches once a minute by itself. This stands for that fetch."""
        self.origin.commit({f"configs/{name}.yaml": CONFIG.replace("0.001", "0.0003")})
        self.api.post(f"/runs/{name}/drift/refresh").raise_for_status()

    def push(self, name):
        self.commit(name)
        return self.api.post(f"/runs/{name}/pushes", json={}).raise_for_status().json()["id"]

    def push_state(self, push_id):
        return self.api.get(f"/pushes/{push_id}").json()["state"]

    def restart(self, name, config):
        stop(self.pids[name])
        self.start(name, config)

    def mail(self):
        return "\n".join(body_of(each) for each in self.smtp.messages)

    def is_caught(self, name):
        if name == "flagged":
            return "cannot take effect" in " ".join(self.run(name)["problems"])
        if name == "recoded":
            return self.run(name)["code"]["changed"] == ["train.py"]
        title = "The trainer has completed" if name == "finished" else MAILED[name]
        return f"{name}: {title}" in self.mail()

    def incidents(self, name):
        """All that it has had, open or not."""
        return self.api.get("/incidents", params={"run": name}).json()["items"]


def watch_all(pod, page):
    """The first click also confirms the remote, which the other clones share."""
    page.goto("/hosts/pod/")
    card = page.locator(f"article:has(input[name=pid][value='{pod.pids['healthy']}'])")
    card.get_by_role("button", name="Watch, and fetch").click()
    page.wait_for_url("**/runs/healthy/")
    for name in sorted(pod.pids.keys() - {"healthy"}):
        new = {"name": name, "host": "pod", "pid": pod.pids[name]}
        pod.api.post("/runs", json=new).raise_for_status()

    def is_ready(run):
        is_linked = run["trainer"]["state"] == "running" and run["code"]["commit"]
        return is_linked and run["rows"] > 20 and run["drift"]["state"] == "in_sync"

    for name in NAMES:
        until(lambda name=name: is_ready(pod.run(name)), message=f"{name} being ready")


def test_nine_incidents_are_caught_and_four_good_runs_stay_calm(
    make_instance,
    sshd,
    launch,  # noqa: F811
    make_page,
    tmp_path,
):
    instance = make_instance()
    pod, page = Pod(instance, launch, tmp_path), make_page(base_url=instance.url)
    page.goto(instance.sign_in_link("admin"))
    instance.cli("host", "add", "pod", sshd.line)
    watch_all(pod, page)
    assert instance.cli("status", "--strict").returncode == 0
    assert pod.run("flagged")["trainer"]["flags"] == {"lr": "0.05"}

    pushes, began_at, seconds = {}, {}, {}
    edited = CONFIG.replace("32", "64")
    acts = {
        "obeyed": lambda: pushes.update(obeyed=pod.push("obeyed")),
        "ignored": lambda: pushes.update(ignored=pod.push("ignored")),
        "flagged": lambda: pod.push("flagged"),
        "unsynced": lambda: pod.commit("unsynced"),
        "edited": lambda: pod.path("edited", "configs/edited.yaml").write_text(edited),
        "misdirected": lambda: pod.restart("misdirected", "old"),
        "doubled": lambda: pod.start("doubled"),
        "crashed": lambda: pod.path("crashed", "crash").touch(),
        "killed": lambda: os.kill(pod.pids["killed"], signal.SIGKILL),
        "recoded": lambda: pod.path("recoded", "train.py").write_text(f"{TRAINER}print()\n"),
        "finished": lambda: pod.path("finished", "finish").touch(),
    }
    for name, act in acts.items():
        began_at[name] = time.monotonic()
        act()

    del began_at["obeyed"]

    def are_all_caught():
        for name in began_at.keys() - seconds.keys():
            if pod.is_caught(name):
                seconds[name] = round(time.monotonic() - began_at[name], 1)
        assert seconds.keys() == began_at.keys(), pod.mail()
        return True

    until(are_all_caught, 120)
    print(f"Seconds until each was caught: {seconds}")

    assert "RuntimeError: CUDA out of memory." in pod.mail() and "swordfish" not in pod.mail()
    until(lambda: pod.push_state(pushes["obeyed"]) == "confirmed")
    assert pod.push_state(pushes["ignored"]) == "contradicted"

    def exit_code(*arguments):
        return instance.cli("status", *arguments, check=False).returncode

    gone = ("crashed", "killed")
    for name in (*MAILED, "flagged"):
        assert exit_code(name) == (0 if name in gone else 1), name
    assert [exit_code(name, "--strict") for name in gone] == [1, 1]
    for name in (*CALM, "recoded"):
        # Between a commit and its push, the config has truly drifted.
        allowed = {"drift"} if name == "obeyed" else set()
        assert {each["kind"] for each in pod.incidents(name)} <= allowed, name
        assert exit_code(name, "--strict") == 0, name

    page.goto("/")
    for name, word in {"crashed": "Crashed", "killed": "Ended", "finished": "Completed"}.items():
        expect(page.locator(f"tr:has(a[href='/runs/{name}/'])")).to_contain_text(word)
    page.goto("/runs/crashed/")
    expect(page.locator("#ending")).to_contain_text("RuntimeError: CUDA out of memory.")
