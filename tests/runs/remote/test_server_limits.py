"""Servers that allow few open files or few sessions."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from runs.remote import line, route, system_link
from runs.remote.files import Read, Span
from tests.stack.wait import until
from tests.support.ssh_home import alias, needs_ssh, sftp_server


@pytest.mark.parametrize("options", ["", "-P limits"], ids=["limit stated", "limit not stated"])
def test_every_file_is_read_where_few_may_be_open_at_once(dial, make_sshd, tmp_path, options):
    script = tmp_path / "sftp.sh"
    script.write_text(f"ulimit -n 12; exec {sftp_server()} {options}\n")
    files = dial(make_sshd(f"Subsystem sftp /bin/sh {script}").line)
    names = [str(number) for number in range(60)]
    for name in names:
        (tmp_path / name).write_text(name)
    reads = [Read(str(tmp_path / name), (Span(0, 9),)) for name in [*names, "absent"]]

    for _ in range(2):
        *found, absent = files.read_many(reads)

        assert [getattr(each, "parts", each) for each in found] == [(n.encode(),) for n in names]
        assert "does not exist" in str(absent)
    assert files.entries(str(tmp_path))


@pytest.mark.parametrize("transport", ["paramiko", pytest.param("system", marks=needs_ssh)])
def test_commands_run_where_sftp_takes_the_only_session(dial, make_sshd, transport):
    files = dial(make_sshd("MaxSessions 1").line, transport)

    assert files.run("echo first").output == "first\n"
    assert files.run("exec sleep 5", timeout_seconds=0.3).status == 124
    assert files.run("echo next").output == "next\n"
    assert files.stat("/").is_dir


@pytest.mark.parametrize("sessions", [1, 10])
@pytest.mark.parametrize("transport", ["paramiko", pytest.param("system", marks=needs_ssh)])
def test_a_slow_command_holds_up_no_read_and_no_other_command(
    dial, make_sshd, tmp_path, transport, sessions
):
    files = dial(make_sshd(f"MaxSessions {sessions}").line, transport)
    slow = f"cd {tmp_path}; touch started; until [ -e go ]; do sleep 0.05; done; echo slow"

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(files.run, slow)
        until((tmp_path / "started").exists)

        assert files.read(str(tmp_path / "started"), 9) == b""
        assert files.run(f"touch {tmp_path}/go; echo quick").output == "quick\n"
        assert waiting.result().output == "slow\n"


def test_commands_share_one_more_connection(dial, make_sshd):
    files = dial(make_sshd("MaxSessions 1").line)

    connections = {files.run("echo $SSH_CONNECTION").output for _ in range(20)}

    assert len(connections) == 1
    assert "127.0.0.1" in connections.pop()


def test_a_refused_second_connection_stops_only_commands(dial, make_sshd):
    sshd = make_sshd("MaxSessions 1\nLogLevel VERBOSE")
    files = dial(sshd.line)
    sshd.authorized_keys.write_text("")

    assert [files.run("true").status for _ in range(3)] == [126] * 3
    assert files.stat("/").is_dir
    assert (sshd.folder / "sshd.log").read_text().count("Failed publickey") == 1


@needs_ssh
def test_a_master_with_one_session_refuses_only_commands(dial, home, make_sshd, sockets):
    sshd = make_sshd("MaxSessions 1")
    (home / ".ssh" / "config").write_text(alias("site", sshd, f"ControlPath {sockets}/master"))
    options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-qMN"]
    with subprocess.Popen(route.ssh_command(line.parse("site"), *options)) as master:
        try:
            until(lambda: system_link.has_master(line.parse("site")))
            sshd.authorized_keys.write_text("")
            files = dial("site", "system")

            assert files.run("true").status == 126
            assert files.stat("/").is_dir
        finally:
            master.terminate()
