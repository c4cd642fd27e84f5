import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from dashboard.demo.host import EARLIER_RUNS
from dashboard.local import reaper
from tests.conftest import CHECKOUT
from tests.stack.wait import until

pytestmark = pytest.mark.e2e


@pytest.fixture
def wheel(tmp_path):
    """The built wheel, unpacked as an installer would."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as files:
        files.extractall(tmp_path / "installed")
    return tmp_path / "installed"


def signed_in(demo, who, first_page):
    client = httpx.Client(base_url=demo.url, trust_env=False, timeout=60, follow_redirects=True)
    link = re.search(rf"Sign in as {who}: +(\S+)", demo.output)[1]
    assert client.get(link).raise_for_status().url.path == first_page
    client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
    return client


def test_the_wheel_plays_the_incident_from_another_folder(wheel, make_instance, tmp_path):
    for name in ("runs.py", "dashboard.py"):
        (tmp_path / name).write_text("raise SystemExit('the user has a file of this name')")
    demo = make_instance(start=False, mail=False, env={"PYTHONPATH": str(wheel)})
    demo.start("demo", cwd=tmp_path)
    owner, operator = signed_in(demo, "the owner", "/hosts/pod/"), signed_in(demo, "operator", "/")

    def turns():
        return owner.get("/api/v1/runs/selfplay/series?metric=avg_turns").json().get("y")

    scanned = owner.get("/api/v1/hosts/pod/scan").json()["trainers"]
    data = Path(re.search(r"TAILBOARD_DATA=(\S+)", demo.output)[1])
    workspace = str(data.parent / "workspace")
    (unwatched,) = (each for each in scanned if each["folder"] == workspace and not each["run"])
    click = {"name": unwatched["name"], "pid": unwatched["pid"]}
    assert owner.post("/hosts/pod/trainers/watch/", data=click).url.path == "/runs/baseline/"
    until(lambda: owner.get("/api/v1/runs/baseline").json()["drift"]["state"] == "in_sync")

    until(lambda: owner.get("/api/v1/runs/selfplay").json()["drift"]["state"] == "drifted")
    assert min(until(turns)) > 30
    until(lambda: "max_turns" in owner.get("/mailbox/").text)
    assert "max_turns" not in operator.get("/mailbox/").text
    assert httpx.get(f"{demo.url}/mailbox/", trust_env=False).status_code == 302

    push = operator.post("/api/v1/runs/selfplay/pushes", json={}).json()
    assert sorted(change["key"] for change in push["changes"]) == ["max_turns", "province_supply"]
    address = f"/api/v1/pushes/{push['id']}"
    owner.post(f"{address}/approve", json={"digest": push["digest"]}).raise_for_status()
    until(lambda: owner.get(address).json()["state"] == "confirmed")
    until(lambda: turns()[-1] <= 30)

    until(lambda: "ZeroDivisionError" in owner.get("/mailbox/").text)
    assert owner.get("/api/v1/runs/cooling").json()["trainer"]["state"] == "crashed"

    def curriculum():
        pushes = owner.get("/api/v1/runs/curriculum/pushes").json()["items"][::-1]
        return [
            (p["changes"][0]["new"], p["state"], (p["trial"] or {}).get("state")) for p in pushes
        ]

    played = [("3", "confirmed", "passed"), ("9", "confirmed", "failed"), ("3", "confirmed", None)]
    until(lambda: curriculum() == played, 180)
    phases = owner.get("/api/v1/runs/curriculum/annotations").json()["phases"]
    assert [phase["number"] for phase in phases] == [1, 2, 3, 2]
    until(lambda: "failed its trial" in owner.get("/mailbox/").text)

    for name in EARLIER_RUNS:
        until(lambda name=name: owner.get(f"/api/v1/runs/{name}").json().get("rows", 0) >= 60)
    assert "diverged" not in owner.get("/mailbox/").text
    assert owner.get("/api/v1/system").json()["errors"] == []

    opened = {
        "pod": owner.get("/api/v1/hosts/pod/files").json()["path"],
        "local": owner.get("/api/v1/hosts/local/files").json()["path"],
        "repos": owner.post("/api/v1/repos/files", json={"path": "~"}).json()["path"],
        "granted": operator.get("/api/v1/hosts/pod/files").json()["entries"][0]["path"],
    }
    own = str(data.parent)
    assert opened == {"pod": workspace, "local": own, "repos": own, "granted": workspace}
    everything = demo.process.children(recursive=True)
    assert demo.stop() == 0
    assert not any(map(reaper.is_alive, everything))
    assert not data.parent.exists()
    assert not demo.data.exists()
