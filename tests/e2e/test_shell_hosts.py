"""The whole job on hosts that have no SFTP: discovery, rows, drift, a push and a restart."""

import json
from contextlib import suppress

import psutil
import pytest

from tests.stack.wait import until
from tests.support.pushing import CAP
from tests.support.repos import GitRepo
from tests.support.restarting import is_alive
from tests.support.shell_hosts import shell_servers  # noqa: F401

pytestmark = pytest.mark.e2e

TRAINER = """\
import json, os, time
with open("metrics.jsonl", "a") as log:
    for step in range(3000):
        cap = int(open("config.yaml").read().split()[-1])
        print(json.dumps({"step": step, "avg_turns": cap - 1 - step % 3}), file=log, flush=True)
        if step == 2 and "STARTED" in os.environ:
            os.symlink(str(os.getpid()), os.path.join(os.environ["STARTED"], str(os.getpid())))
        time.sleep(0.2)
"""


def restart_and_stop(instance, run, pid):
    instance.cli("restart", run, "--yes")

    restarted = psutil.Process(instance.api.get(f"/runs/{run}").json()["trainer"]["pid"])
    try:
        assert (is_alive(pid), restarted.terminal()) == (False, None)
        instance.cli("stop", run, "--yes")
        assert not is_alive(restarted.pid)
    finally:
        with suppress(psutil.NoSuchProcess):
            restarted.kill()


@pytest.mark.parametrize("kind", ["no-sftp", "terminal"])
def test_a_trainer_is_found_read_and_corrected(instance, shell_servers, launch, tmp_path, kind):  # noqa: F811
    origin = GitRepo(tmp_path / "origin")
    rules = f'hot = ["max_turns"]\n{CAP}'
    origin.commit({"train.py": TRAINER, "config.yaml": "max_turns: 70\n", "tailboard.toml": rules})
    (launch.folder / "train.py").unlink()
    origin.git("clone", "--quiet", origin.url, str(launch.folder))
    origin.commit({"config.yaml": "max_turns: 30\n"})
    pid = launch("python train.py --config config.yaml >train.log 2>&1")
    server, api = shell_servers(kind), instance.api
    api.post("/hosts", json={"name": kind, "line": server.line}).raise_for_status()

    trainers = json.loads(instance.cli("scan", kind, "--json").stdout)["trainers"]
    (found,) = (each for each in trainers if each["pid"] == pid)
    assert (found["logs"], found["config"]) == (
        [f"{launch.folder}/metrics.jsonl"],
        f"{launch.folder}/config.yaml",
    )
    assert found["commit"]
    instance.cli("watch", kind, "--host", kind, "--pid", pid, "--repo", origin.url)

    until(lambda: api.get(f"/runs/{kind}").json()["drift"]["state"] == "drifted")
    rows = until(lambda: api.get(f"/runs/{kind}").json()["rows"])
    until(lambda: api.get(f"/runs/{kind}").json()["rows"] > rows + 5)
    until(lambda: api.get(f"/runs/{kind}").json()["trainer"]["state"] == "running")
    push = api.post(f"/runs/{kind}/pushes", json={}).raise_for_status().json()

    until(lambda: api.get(f"/pushes/{push['id']}").json()["state"] == "confirmed")
    assert (launch.folder / "config.yaml").read_text() == "max_turns: 30\n"
    assert api.get(f"/runs/{kind}").json()["drift"]["state"] == "in_sync"
    if kind == "terminal":
        restart_and_stop(instance, kind, pid)
    assert not (server.home / ".bash_history").exists()
    api.post(f"/hosts/{kind}/pause")
