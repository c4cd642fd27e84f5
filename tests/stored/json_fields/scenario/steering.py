"""Real trainers on a rented machine: their code and vitals, gates, trials, stops and restarts."""

import time

from tests.stack.providers import API_KEY
from tests.stack.sshd import Sshd
from tests.support.gpus import H100, NvidiaSmi
from tests.support.launching import Launcher
from tests.support.repos import GitRepo
from tests.support.restarting import COMMAND, TRAINER, end_started

CONFIG = "lr: 0.1\nlevel: 1\nbatch: 8\nwidth: {}\n"
RULES = """
hot = ["lr", "level", "batch"]
restart = ["width"]

[[gate]]
name = "fails its trial"
when = 'config["lr"] == 0.3 and metric["loss"] < 1'
set = { level = 2 }

[gate.trial]
abort = [{ when = 'metric["loss"] < 2 * before(highest(metric["loss"], 5))', rows = 2 }]
revert = true

[[gate]]
name = "never holds"
when = 'metric["loss"] < 0'
compute = { batch = 'config["batch"] * 2' }
"""


def fill(recording):
    folder = recording.folder / "rented"
    folder.mkdir()
    gpus = NvidiaSmi(folder / "bin")
    gpus.prints(H100)
    sshd = Sshd(recording.children, folder / "sshd", f"SetEnv PATH={gpus.folder}:{recording.path}")
    sshd.authorized_keys.write_text(recording.get("/ssh/key")["public_key"])
    recording.runpod.start("a", sshd)
    recording.send("POST", "/provider-accounts", provider="runpod", api_key=API_KEY)
    machine = {"machine": "a", "name": "rented", "trust": sshd.fingerprint}
    recording.send("POST", "/provider-accounts/runpod/hosts", **machine)

    _crash_in_a_watched_folder(recording, folder / "crashed")
    _stop_on_another_config(recording, folder / "stopped")
    _steer(recording, folder / "steered")
    recording.until("/hosts/rented/vitals", lambda v: v["gpus"] and v["trainers"] and v["disks"])


def _launcher(recording, folder):
    folder.mkdir()
    launcher = Launcher(folder)
    launcher.write("train.py", TRAINER)
    recording.callback(end_started, launcher.folder)
    recording.callback(launcher.stop)
    return launcher.folder, lambda flags="": launcher(
        f"PATH={recording.path} {COMMAND.format(flags)}"
    )


def _crash_in_a_watched_folder(recording, folder):
    project, launch = _launcher(recording, folder)
    options = {"project": "automatic", "tags": ["found"]}
    recording.send("POST", "/hosts/rented/watched-folders", path=str(project), **options)
    launch()
    [run] = recording.until("/runs?project=automatic", lambda runs: runs["items"])["items"]
    recording.send("PATCH", f"/runs/{run['name']}", name="crashed")
    recording.until("/runs/crashed", lambda run: run["trainer"]["state"] == "running")
    (project / "crash").touch()
    recording.until("/runs/crashed", lambda run: run["trainer"]["state"] == "crashed")


def _stop_on_another_config(recording, folder):
    project, launch = _launcher(recording, folder)
    for name in ("config.yaml", "other.yaml"):
        (project / name).write_text(CONFIG.format(64))
    new = {"pid": launch("--config other.yaml"), "config": str(project / "config.yaml")}
    recording.send("POST", "/runs", name="stopped", host="rented", **new)
    recording.until("/incidents?run=stopped", lambda incidents: incidents["items"])
    stop = recording.send("POST", "/runs/stopped/stop", reason="It has the wrong config")
    recording.until(f"/actions/{stop['id']}", lambda action: action["state"] == "stopped")


def _steer(recording, folder):
    send, until = recording.send, recording.until
    project, launch = _launcher(recording, folder)
    (project / "train.py").unlink()
    project.rmdir()
    origin = GitRepo(folder / "origin")
    files = {"train.py": TRAINER, "model.py": "depth = 1\n", "data.py": "size = 1\n"}
    origin.commit(files | {"config.yaml": CONFIG.format(64), "tailboard.toml": RULES})
    origin.git("clone", "--quiet", ".", project)
    origin.commit({"config.yaml": CONFIG.format(128), "test.py": ""}, "Widen the model")
    (project / "model.py").write_text("depth = 2\n")
    pid = launch()
    # What this file held at the start is then not known.
    time.sleep(10)
    (project / "data.py").write_text("size = 2\n")
    new = {"pid": pid, "config": str(project / "config.yaml"), "repo_configs": ["config.yaml"]}
    send("POST", "/runs", name="steered", host="rented", repo=origin.url, **new)
    until("/runs/steered", lambda run: run["drift"]["state"] == "drifted" and run["code"])
    send("PUT", "/runs/steered/push-settings", command="true")

    def arm_gate(name, **limits):
        gates = recording.get("/runs/steered/gates")
        [digest] = [gate["digest"] for gate in gates if gate["name"] == name]
        send("POST", "/runs/steered/gates/arm", gate=name, digest=digest, **limits)

    trial = {"rows": 5, "succeed": 'mean(metric["loss"], 3) < 1'}
    push = send("POST", "/runs/steered/pushes", values={"lr": "0.2"}, trial=trial)
    until(f"/pushes/{push['id']}", lambda push: push["trial"]["state"] == "passed")
    arm_gate("fails its trial")
    send("POST", "/runs/steered/pushes", values={"lr": "0.3"})
    until("/runs/steered/gates", lambda gates: gates[0]["state"] == "paused")
    until("/runs/steered/pushes", lambda pushes: len(pushes["items"]) == 4)
    until("/runs/steered/pushes", lambda pushes: pushes["items"][0]["state"] == "written")

    restart = send("POST", "/runs/steered/restart", push={"keys": ["width"]})
    until(f"/actions/{restart['id']}", lambda action: action["resumed"])
    arm_gate("never holds", max_firings=3, bounds={"batch": [8, 64]})
    for action in ("stop-on-nan", "restart-after-crash"):
        route = f"/runs/steered/{action}"
        send("POST", f"{route}/arm", digest=recording.get(route)["digest"])
    until("/runs/steered", lambda run: run["code"] and run["code"]["commits_behind"])
    (project / "model.py").write_text("depth = 3\n")
    until("/runs/steered", lambda run: run["code"]["changed"])

    (project / "saved").mkdir()
    (project / "saved" / "step_5.pt").write_text("weights")
    send("PUT", "/runs/steered/checkpoints/folder", path=str(project / "saved"))
    send("POST", "/runs/steered/notes", text="Keep-the-checkpoint-é", step=5)
    send("POST", "/runs/steered/restart", recording.operator, push={"values": {"width": "256"}})
