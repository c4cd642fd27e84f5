"""A run that drifts and is pushed to, a pattern, and the messages about them."""

import json
import time

from tests.stack.wait import until
from tests.support.repos import GitRepo

CONFIG = "max_turns: {}\nseed: {}\nlr: 0.1\nwidth: 64\nhub:\n  login: {}\n"
RULES = """
hot = ["max_turns", "lr"]
restart = ["width"]
secret = ["hub.login"]

[[validate]]
name = "games have turns"
require = 'config["max_turns"] > 0'

[[evidence]]
name = "games end within the cap"
expect = 'metric["avg_turns"] <= config["max_turns"]'

[[alert]]
name = "games are long"
when = 'metric["avg_turns"] > 50'
rows = 3
"""
# A second machine would be needed to store these two through the API.
ADD_JUMP_HOST = """
from runs.hosts.connections import public_key
from runs.hosts.models import Host
key = public_key().removesuffix(" tailboard")
Host.objects.create(
    name="pod", line="ssh -J localhost:1 root@localhost", key=key, connection="paused",
    jump_keys={"[localhost]:1": key}, watcher_errors={"0": "LogWatcher failed with ValueError"},
)
"""


def fill(recording):
    instance, folder, send = recording.instance, recording.folder / "drift", recording.send
    api = instance.api

    def push_state(push):
        return api.get(f"/pushes/{push['id']}").json()["state"]

    def run():
        return api.get("/runs/live").json()

    log, live, output = folder / "losses.jsonl", folder / "live.yaml", folder / "train.log"
    repo = GitRepo(folder / "repo")
    repo.commit({"run.yaml": CONFIG.format(70, 1, "one"), "tailboard.toml": RULES})
    live.write_text(CONFIG.format(70, 1, "one"))
    output.write_text("Starting\n")
    # A process for the run's process pattern to find.
    recording.run_process(["sleep", "4321"], folder)
    _train(log, range(1, 21))
    source = {"repo": str(repo.folder), "repo_configs": ["run.yaml"]}
    files = {"logs": [str(log)], "config": str(live), "output": str(output)}
    send("POST", "/runs", name="live", host="local", **files, **source)
    until(lambda: run()["drift"]["state"] == "in_sync" and run()["rows"] == 20)

    hook = f"json://127.0.0.1:{recording.closed_port}/hook"
    send("POST", "/channels", name="chat", url=hook, kinds=["drift", "push"])
    send("PUT", "/me/alerts", scope="all", kinds=["drift", "push", "rule", "non_finite"])
    send("PATCH", "/runs/live", tags=["é"], pinned_metrics=["loss"])
    send("PUT", "/runs/live/process", pattern="^sleep 4321")
    send("POST", "/runs/live/restarts")
    instance.cli("manage", "shell", "--command", ADD_JUMP_HOST)

    for name in ("a", "b"):
        (folder / name).mkdir()
        (folder / name / "metrics.csv").write_text("epoch;loss\n1;0,5\n2;0,25\n")
        (folder / name / "run.yaml").write_text(CONFIG.format(70, 1, "one"))
    pattern = {"logs": [f"{folder}/*/metrics.csv"], "config": "run.yaml"}
    send("POST", "/runs", name="sweep", host="local", **pattern, **source)

    # An edit during a pause is dated between two steps.
    send("POST", "/hosts/local/pause")
    _train(log, range(21, 31))
    live.write_text(CONFIG.format(70, 2, "two"))
    time.sleep(2)
    send("POST", "/hosts/local/resume")
    until(lambda: len(run()["drift"]["changes"]) == 2)

    override = send("POST", "/runs/live/pushes", values={"lr": "0.2"})
    until(lambda: push_state(override) == "written")
    with output.open("a") as file:
        file.write("Config reload: lr 0.1 → 0.2\n")
    _train(log, range(31, 41))
    until(lambda: push_state(override) == "confirmed")

    repo.commit({"run.yaml": CONFIG.format(30, 1, "one") + "warmup: 5\n"}, "Shorten the games")
    until(lambda: len(run()["drift"]["changes"]) == 5)
    ignored = send("POST", "/runs/live/pushes", keys=["max_turns"])
    until(lambda: push_state(ignored) == "written")
    _train(log, range(41, 51), loss=float("nan"))
    until(lambda: push_state(ignored) == "contradicted")
    repo.commit({"run.yaml": CONFIG.format(20, 1, "one") + "warmup: 5\n"}, "Shorten them again")
    until(lambda: "20" in [change["repo"] for change in run()["drift"]["changes"]])
    send("POST", "/runs/live/pushes", recording.operator, keys=["seed", "warmup"])

    def mailed():
        return " ".join(each["subject"] for each in api.get("/messages").json()["items"])

    until(lambda: all(words in mailed() for words in ("drift", "NaN", "contradicted")))


def _train(log, steps, **values):
    with log.open("a") as file:
        for step in steps:
            row = {"step": step, "timestamp": time.time(), "loss": 1 / step, "avg_turns": 55}
            print(json.dumps(row | values), file=file)
