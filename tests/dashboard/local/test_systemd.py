import os
import shutil
import subprocess

import pytest

from dashboard.local import systemd
from runs.errors import TailboardError
from tests.stack.instance import TAILBOARD


def printed(tmp_path, *options, **settings):
    variables = os.environ | {"TAILBOARD_DATA": str(tmp_path / "my data")} | settings
    command = [TAILBOARD, "up", "--print-systemd-unit", *options]
    return subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)


def test_the_unit_repeats_the_command_holds_no_password_and_starts_nothing(tmp_path):
    done = printed(
        tmp_path, "--port", "9000", "--logdir", "runs", TAILBOARD_EMAIL_URL="smtp://me:hush@mail"
    )

    lines = done.stdout.splitlines()
    assert (
        f"ExecStart={TAILBOARD} up --port 9000 --bind 127.0.0.1 --logdir {tmp_path}/runs" in lines
    )
    assert f'Environment="TAILBOARD_DATA={tmp_path}/my data"' in lines
    assert "EnvironmentFile=/etc/tailboard.env" in lines
    assert "hush" not in done.stdout + done.stderr and "TAILBOARD_EMAIL_URL" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit_and_reads_each_path_as_text(tmp_path):
    folder = """/runs/50% "done" it's \\n"""
    path = tmp_path / "tailboard.service"
    command = [str(TAILBOARD), "up", "--logdir", folder]
    path.write_text(systemd.unit(command, "root", {"TAILBOARD_DATA": folder}))

    def verify(level):
        command = ["systemd-analyze", "verify", path]
        variables = os.environ | {"SYSTEMD_LOG_LEVEL": level}
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    assert "tailboard.service" not in verify("info")
    assert f"Environment: TAILBOARD_DATA={folder}\n" in verify("debug")


def test_an_argument_names_no_variable_and_adds_no_line():
    assert "ExecStart=/t /runs/$$HOME\n" in systemd.unit(["/t", "/runs/$HOME"], "me", {})
    with pytest.raises(TailboardError, match="control character"):
        systemd.unit(["/t", "/runs\nUser=root"], "me", {})
