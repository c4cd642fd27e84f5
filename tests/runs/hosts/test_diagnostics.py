import os
import shutil

import pytest

from runs.hosts import diagnostics
from runs.hosts.models import Host

IS_ROOT = os.getuid() == 0
pytestmark = pytest.mark.usefixtures("db", "home")


def outcome(checks):
    return [(check.step, check.result, check.cause) for check in checks if check.result != "ok"]


def test_the_steps_before_a_failure_pass(pod, sshd):
    assert outcome(diagnostics.of_host(pod)) == []
    sshd.authorized_keys.write_text("")

    checks = diagnostics.of_host(pod)

    assert [check.step for check in checks] == ["Address", "Port", "Host key", "Sign-in"]
    assert outcome(checks) == [("Sign-in", "failed", "refused_key")]


def test_a_line_can_be_tested_without_adding_it(sshd):
    assert outcome(diagnostics.of_line(sshd.line)) == []
    sshd.stop()

    assert outcome(diagnostics.of_line(sshd.line)) == [("Port", "failed", "closed_port")]
    assert not Host.objects.exists()


def test_a_noisy_shell_is_a_warning_that_quotes_it(noisy):
    checks = diagnostics.of_line(noisy.line)

    assert outcome(checks) == [("Shell", "warning", "noisy_shell")]
    assert '"env ready"' in checks[-1].text
    assert ".bashrc" in checks[-1].text


def test_missing_and_unreadable_paths_are_told_apart(pod, tmp_path):
    (tmp_path / "log").touch()
    os.mkfifo(tmp_path / "pipe")
    paths = [str(tmp_path / name) for name in ("log", "", "absent", "pipe")]

    checks = diagnostics.of_host(pod, read=paths)

    assert outcome(checks) == [("Read", "failed", "missing"), ("Read", "failed", "unreadable")]


def test_a_config_is_writable_where_its_folder_is(tmp_path):
    (tmp_path / "config").touch(0o444)

    checks = diagnostics.of_host(Host.objects.local(), write=[str(tmp_path / "config")])

    assert [(check.step, check.result) for check in checks] == [("Write", "ok")]


@pytest.mark.skipif(IS_ROOT and not shutil.which("setpriv"), reason="Modes do not bind root.")
def test_modes_that_shut_the_account_out_are_named(sshd_after, tmp_path):
    bound = "setpriv --inh-caps=-all --bounding-set=-dac_override,-dac_read_search"
    line = sshd_after(wrapper=bound if IS_ROOT else "").line
    folder = tmp_path / "shut"
    folder.mkdir()
    (folder / "config").touch()
    (folder / "log").touch(0)
    folder.chmod(0o555)

    checks = diagnostics.of_line(line, read=[f"{folder}/log"], write=[f"{folder}/config"])

    assert outcome(checks) == [("Write", "failed", "unwritable"), ("Read", "failed", "unreadable")]
