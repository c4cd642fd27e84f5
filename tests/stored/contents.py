"""A little of everything that an instance stores, and how it reads from outside."""

import json

from tests.stack.wait import until
from tests.support.repos import GitRepo

CONFIG = "max_turns: {}\nseed: {}\nhub_token: {}\n"
RULES = """
hot = ["max_turns"]

[[evidence]]
name = "games end within the cap"
expect = 'metric["avg_turns"] <= config["max_turns"]'
"""


def fill(instance, folder):
    """Leave a finished run that still drifts, with rows, a resume, a NaN, pushes and a note."""
    api = instance.api
    log, live = folder / "losses.jsonl", folder / "live.yaml"
    repo = GitRepo(folder / "repo")
    repo.commit({"run.yaml": CONFIG.format(30, 1, "one"), "tailboard.toml": RULES})
    live.write_text(CONFIG.format(70, 2, "two"))
    # Enough rows at once to be stored as chunks.
    _append(log, [*range(1, 701), *range(651, 1101)], avg_turns=55)
    spec = {"logs": [str(log)], "config": str(live), "repo": str(repo.folder)}
    new = {"name": "stored", "host": "local", "repo_configs": ["run.yaml"], **spec}
    api.post("/runs", json=new).raise_for_status()
    until(lambda: _run(api)["drift"]["state"] == "drifted" and _run(api)["rows"] == 1150)

    refused = instance.api_as("operator").post("/runs/stored/pushes", json={"keys": ["seed"]})
    api.post(
        f"/pushes/{refused.json()['id']}/reject", json={"reason": "Keep it"}
    ).raise_for_status()
    push = api.post("/runs/stored/pushes", json={"keys": ["max_turns"]}).json()
    until(lambda: api.get(f"/pushes/{push['id']}").json()["state"] == "written")
    _append(log, range(1101, 1111), avg_turns=25, gradient=float("nan"))
    until(lambda: api.get(f"/pushes/{push['id']}").json()["state"] == "confirmed")
    until(lambda: len(_run(api)["drift"]["changes"]) == 2 and _run(api)["rows"] == 1160)
    api.post("/runs/stored/notes", json={"text": "Shorter games", "step": 1100}).raise_for_status()
    api.patch("/runs/stored", json={"finished": True, "tags": ["é"]}).raise_for_status()


def read(instance):
    """What must be the same wherever, and by whichever version, the data is opened."""
    api = instance.api
    run = _run(api)
    pushes = [api.get(f"/pushes/{one['id']}").json() for one in api.get("/pushes").json()["items"]]
    audit = api.get("/audit").json()["items"]
    return {
        "export": instance.cli("export", "stored", "--format", "csv").stdout,
        "run": _only(run, "rows", "bad_rows", "tags", "activity", "project"),
        "notes": api.get("/runs/stored/notes").json(),
        "drift": run["drift"]["state"],
        "changes": [_only(one, "key", "kind", "repo", "live") for one in run["drift"]["changes"]],
        "pushes": [_only(push, "id", "state", "digest", "changes") for push in pushes],
        # Each new data folder gets an owner's token of its own.
        "audit": [event for event in audit if event["action"] != "token.created"],
        "users": [
            _only(user, "name", "role", "email") for user in api.get("/users").json()["items"]
        ],
    }


def without_additions(found, expected):
    """A later version may add fields to a reply."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: without_additions(found.get(key), value) for key, value in expected.items()}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(without_additions, found, expected))
    return found


def _run(api):
    return api.get("/runs/stored").json()


def _only(record, *names):
    return {name: record[name] for name in names}


def _append(log, steps, **values):
    with log.open("a") as file:
        for step in steps:
            print(json.dumps({"step": step, "loss": 1 / step, **values}), file=file)
