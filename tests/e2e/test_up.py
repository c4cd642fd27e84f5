import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dashboard.data_folder import DataFolder
from dashboard.local import reaper
from tests.conftest import CHECKOUT
from tests.stack.wait import until

pytestmark = pytest.mark.e2e


def refusal(instance, *arguments, **options):
    done = instance.cli(*arguments, check=False, timeout=120, **options)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    return done.stderr


def test_the_first_start_prints_a_link_that_signs_the_owner_in(instance, page):
    link = re.search(r"one-time link: (\S+)", instance.output)[1]

    page.goto(link)

    assert link.startswith(instance.url)
    assert "/welcome/" in page.url


def test_only_the_web_server_has_a_port_and_nothing_of_postgres_is_root(instance):
    listening = {
        connection.laddr
        for process in instance.process.children(recursive=True)
        if reaper.is_alive(process) and process.name() != "postgres"
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    folder = DataFolder(instance.data)

    assert listening == {("127.0.0.1", instance.port)}
    assert 0 not in instance.child("postgres").uids()
    for server in ("postgres", "redis"):
        assert stat.S_IMODE(folder.sockets(server).stat().st_mode) == 0o700


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root has any")
def test_postgres_keeps_a_capability_only_to_reach_a_closed_folder(instance):
    postgres = instance.child("postgres")
    folders = [*Path(postgres.exe()).parents, *instance.data.parents]
    is_open = all(folder.stat().st_mode & stat.S_IXOTH for folder in folders)

    held = re.search(r"CapEff:\s+(\w+)", Path(f"/proc/{postgres.pid}/status").read_text())[1]

    dac_override = 2
    assert int(held, 16) == (0 if is_open else dac_override)


def test_a_second_up_on_the_same_folder_is_refused(instance):
    assert f"at {instance.url}" in refusal(instance, "up", "--port", "0")
    assert instance.is_healthy()


def test_a_port_in_use_is_named(instance, make_instance):
    other = make_instance(start=False, mail=False)

    assert f"Port {instance.port} is in use" in refusal(other, "up", "--port", instance.port)


def test_a_configured_server_that_does_not_answer_is_named(make_instance, tmp_path):
    nowhere = {
        "TAILBOARD_DATABASE_URL": f"postgres:///tailboard?host={tmp_path}",
        "TAILBOARD_REDIS_URL": f"redis+socket://{tmp_path}/redis.sock",
        "TAILBOARD_SECRET_KEY": "a key",
    }
    other = make_instance(start=False, mail=False, env=nowhere)

    assert "Cannot use Redis" in refusal(other, "up", "--port", "0")
    assert "Cannot use Postgres" in refusal(other, "token", "owner")


def test_manage_py_works_on_the_running_instance(instance):
    command = [sys.executable, CHECKOUT / "manage.py", "showmigrations", "dashboard"]

    shown = subprocess.run(command, env=instance.env, capture_output=True, text=True)

    assert "[X] 0001_initial" in shown.stdout
    assert instance.cli("manage", "showmigrations", "dashboard").stdout == shown.stdout


def test_a_deep_private_folder_survives_kill_9_and_stops_cleanly(make_instance, tmp_path):
    private = tmp_path / "private"
    private.mkdir(0o700)
    instance = make_instance(mail=False, data=private / ("deep é, 100% " * 10) / "data")
    token = instance.token("viewer")
    everything = instance.process.children(recursive=True)

    # With the reaper gone too, only the next start can clear up.
    next(one for one in instance.process.children() if reaper.__file__ in one.cmdline()).kill()
    instance.process.kill()
    instance.stop()
    assert "is not running" in refusal(instance, "export", "run")
    instance.start()

    until(lambda: not any(map(reaper.is_alive, everything)))
    assert instance.api.get("/system", headers={"Authorization": f"Bearer {token}"}).is_success
    assert "one-time link" in instance.output
    everything = instance.process.children(recursive=True)
    assert instance.stop() == 0
    assert not any(map(reaper.is_alive, everything))
    assert stat.S_IMODE(private.stat().st_mode) == 0o700

    # A command starts the servers for itself, and another key does not open the data.
    assert "viewer" in instance.cli("user", "list").stdout
    other_key = instance.env | {"TAILBOARD_SECRET_KEY": "another key"}
    assert "secret key is not the one" in refusal(instance, "up", "--port", "0", env=other_key)
