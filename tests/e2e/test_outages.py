"""The instance says what is wrong with it, recovers by itself, and misses no row."""

import json
import os
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from dashboard.local import reaper
from tests.stack.wait import until

pytestmark = pytest.mark.e2e


class Watched:
    """A run on the instance, and a browser's session."""

    def __init__(self, instance, log):
        self.instance, self.log, self.rows = instance, log, 0
        # A connection kept from a killed web server would break a later request.
        fresh = httpx.Limits(max_keepalive_connections=0)
        self.browser = httpx.Client(
            base_url=instance.url, trust_env=False, timeout=60, limits=fresh
        )
        self.browser.get(instance.sign_in_link("admin"))
        self.append()
        instance.cli("watch", "run", "--host", "local", "--log", log)
        self.assert_catches_up()

    def append(self, **values):
        self.rows += 1
        with self.log.open("a") as log:
            print(json.dumps({"step": self.rows, "loss": 1 / self.rows, **values}), file=log)

    def assert_catches_up(self):
        self.append()
        until(self.instance.is_healthy, 120)
        until(lambda: self.instance.api.get("/runs/run").json().get("rows") == self.rows, 120)

    @contextmanager
    def without(self, name):
        """Kill a child, and keep the supervisor from starting it again for a while."""
        child = self.instance.child(name)
        self.instance.process.suspend()
        try:
            child.kill()
            self.append()
            yield
        finally:
            self.instance.process.resume()
        self.assert_catches_up()
        assert not reaper.is_alive(child)


def test_each_part_that_goes_away_is_named_and_comes_back(make_instance, tmp_path):
    watched = Watched(make_instance(), tmp_path / "log.jsonl")
    instance, browser = watched.instance, watched.browser

    with watched.without("postgres"):
        page = until(lambda: (got := browser.get("/")).status_code == 503 and got)
        assert "Postgres does not answer" in page.text
        assert "Postgres does not answer" in instance.api.get("/runs/run").json()["detail"]
    with watched.without("redis"):
        until(lambda: "Redis does not answer" in browser.get("/runs/run/").text)
        assert not instance.is_healthy()
    with watched.without("follow"):
        until(lambda: "polls hosts (follow) is not running" in browser.get("/").text)
    with watched.without("web"):
        pass

    assert "is not running" not in browser.get("/").text
    assert "Postgres does not answer" in instance.output
    assert "follow was killed by signal 9" in instance.output


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk]
    if os.geteuid() != 0 or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("filling a disk takes the right to mount a small one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_no_row_is_lost(small_disk, make_instance, tmp_path):
    watched = Watched(make_instance(data=small_disk / "data"), tmp_path / "log.jsonl")

    with (small_disk / "filler").open("wb", 0) as filler, pytest.raises(OSError, match="No space"):
        while filler.write(bytes(2**20)):
            pass
    for row in range(200):
        watched.append(**{f"metric_{number}": row / (number + 7) for number in range(100)})

    until(lambda: "The disk is full" in watched.instance.output)
    assert "The disk is full" in watched.browser.get("/").text
    (small_disk / "filler").unlink()
    watched.assert_catches_up()
