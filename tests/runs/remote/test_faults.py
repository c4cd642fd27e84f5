"""Each way in which a host fails is told from the others, and none hangs."""

import socket
import subprocess
import threading
from contextlib import closing, suppress

import paramiko
import pytest

from dashboard.local.ports import free_port
from runs.remote import paramiko_link, sftp
from runs.remote.faults import Cause, ConnectError
from runs.remote.files import FileError, HostError, NoAtomicRename
from runs.remote.hostkeys import Pins
from tests.support.ssh_home import needs_ssh

both_transports = pytest.mark.parametrize(
    "transport", ["paramiko", pytest.param("system", marks=needs_ssh)]
)


def failure(dial, *arguments, **options):
    with pytest.raises(ConnectError) as raised:
        dial(*arguments, **options)
    # Whatever walks an error's causes would never end.
    assert raised.value.__cause__ is not raised.value
    return raised.value


@pytest.fixture
def listener():
    """Serve each connection with a function, and give the port."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def accept(serve):
            with suppress(OSError):
                while True:
                    serve(server.accept()[0])

        def listen(serve):
            threading.Thread(target=accept, args=[serve], daemon=True).start()
            return server.getsockname()[1]

        yield listen
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


def test_an_unknown_name_is_blamed_on_dns(dial, monkeypatch):
    def no_such_name(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)

    assert failure(dial, "ssh pod.invalid").cause == Cause.DNS


@both_transports
def test_a_closed_port(dial, transport):
    assert failure(dial, f"ssh -p {free_port()} 127.0.0.1", transport).cause == Cause.CLOSED_PORT


@both_transports
def test_a_port_that_is_not_ssh(dial, listener, transport):
    def answer_as_a_web_server(connection):
        with connection:
            connection.recv(1024)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    port = listener(answer_as_a_web_server)

    assert failure(dial, f"ssh -p {port} 127.0.0.1", transport).cause == Cause.NOT_SSH


@both_transports
def test_a_refused_key(dial, sshd, transport):
    sshd.authorized_keys.write_text("")

    assert failure(dial, sshd.line, transport).cause == Cause.REFUSED_KEY


def test_a_key_file_that_is_missing_or_no_key_is_named(dial, sshd):
    error = failure(dial, f"ssh -p {sshd.port} -i /absent -i {sshd.key}.pub 127.0.0.1")

    assert "/absent does not exist" in str(error)
    assert f"{sshd.key}.pub is not a readable private key" in str(error)


@both_transports
def test_a_changed_host_key_stops_the_connection_before_signing_in(dial, sshd, transport):
    pins = Pins(sshd.host_key)
    sshd.rekey()

    assert failure(dial, sshd.line, transport, pins=pins).cause == Cause.NEW_KEY
    assert "Accepted" not in (sshd.folder / "sshd.log").read_text()


@both_transports
def test_a_second_factor_points_to_a_control_master(dial, make_sshd, transport):
    sshd = make_sshd("AuthenticationMethods publickey,password\nPermitRootLogin yes")

    assert "ControlMaster" in str(failure(dial, sshd.line, transport))


@both_transports
@pytest.mark.parametrize("setting", ["Subsystem other /bin/true", "Subsystem sftp /absent"])
def test_a_server_without_sftp(dial, make_sshd, home, transport, setting):
    sshd = make_sshd(f"{setting}\nSetEnv HOME={home}")

    assert failure(dial, sshd.line, transport).cause == Cause.NO_SFTP


class TerminalOnly(paramiko.ServerInterface):
    """Takes any key, and refuses SFTP and commands, as RunPod's proxy does."""

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


@both_transports
def test_a_proxy_that_wants_a_terminal_points_to_the_exposed_port(dial, listener, sshd, transport):
    def serve(connection):
        server = paramiko.Transport(connection)
        server.add_server_key(paramiko.PKey.from_path(sshd.folder / "host_key"))
        server.start_server(threading.Event(), TerminalOnly())

    error = failure(dial, f"ssh -i {sshd.key} -p {listener(serve)} pod-1@127.0.0.1", transport)

    assert error.cause == Cause.TERMINAL_ONLY
    assert "exposed TCP" in str(error)


def test_a_proxy_that_answers_every_request_with_text_is_quoted(dial, make_sshd, home):
    sshd = make_sshd(f"SetEnv HOME={home}\nForceCommand echo Your client has no PTY")

    error = failure(dial, sshd.line)

    assert error.cause == Cause.TERMINAL_ONLY
    assert "Your client has no PTY" in str(error)


@both_transports
def test_text_from_a_shells_start_up_reaches_no_file_or_output(dial, noisy, tmp_path, transport):
    (tmp_path / "config").write_bytes(b"lr: 1\n")

    files = dial(noisy.line, transport)

    assert files.session.greeting == "env ready\n"
    assert files.read(str(tmp_path / "config"), 100) == b"lr: 1\n"
    assert files.run("echo only this").output == "only this\n"


def test_text_inside_a_reply_is_never_taken_for_the_files(dial, noisy, tmp_path):
    (tmp_path / "config").write_bytes(b"lr: 0.001\n")
    files = dial(noisy.line)
    receive = files.session._stream.recv
    files.session._stream.recv = lambda size: receive(size).replace(b"lr: ", b"lr: job done\n")

    with pytest.raises(ConnectError) as raised:
        files.read(str(tmp_path / "config"), 100)

    assert raised.value.cause == Cause.NOISY_SHELL


@both_transports
def test_a_frozen_host_ends_a_call_at_its_deadline(dial, sshd, monkeypatch, transport):
    files = dial(sshd.line, transport)
    monkeypatch.setattr(sftp, "SILENCE_SECONDS", 0.2)
    sshd.freeze()

    with pytest.raises(HostError, match="stopped answering"):
        files.stat("/")
    with pytest.raises(HostError):
        files.run("true")
    sshd.thaw()


def test_a_frozen_host_ends_a_connection_attempt(dial, sshd, monkeypatch):
    monkeypatch.setattr(paramiko_link, "CONNECT_SECONDS", 0.5)
    sshd.freeze()

    assert failure(dial, sshd.line).cause == Cause.NO_ANSWER
    sshd.thaw()


@both_transports
def test_a_cut_connection_is_no_fault_of_a_file(dial, sshd, transport):
    files = dial(sshd.line, transport)
    sshd.drop_connections()

    with pytest.raises(HostError, match="was lost"):
        files.stat("/")


def test_a_server_without_atomic_rename_leaves_both_files(dial, make_sshd, tmp_path):
    files = dial(make_sshd("Subsystem sftp internal-sftp -P posix-rename").line)
    for name in ("new", "old"):
        (tmp_path / name).write_text(name)

    with pytest.raises(NoAtomicRename):
        files.replace(str(tmp_path / "new"), str(tmp_path / "old"))

    assert [(tmp_path / name).read_text() for name in ("new", "old")] == ["new", "old"]


def test_a_write_that_the_disk_cuts_short_leaves_no_file(dial, sshd_after, tmp_path):
    files = dial(sshd_after("trap '' XFSZ; ulimit -f 8").line)

    with pytest.raises(FileError, match="disk or quota may be full"):
        files.create(str(tmp_path / "new"), bytes(100_000))

    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("option", "cause"), [("size=64k", "disk is full"), ("ro", "read-only")])
def test_a_full_or_read_only_disk_is_named(dial, sshd_after, tmp_path, option, cause):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o {option} tmpfs {disk}"
    if subprocess.run(f"unshare -rm {mount}", shell=True, capture_output=True).returncode:
        pytest.skip("This system allows no private mounts.")
    files = dial(sshd_after(mount, wrapper="unshare -rm").line)

    with pytest.raises(FileError, match=cause):
        files.create(str(disk / "new"), bytes(100_000))

    assert files.entries(str(disk)) == []


def test_a_server_that_answers_reads_short_still_gives_every_byte(dial, sshd, tmp_path):
    data = bytes(range(256)) * 5000
    (tmp_path / "log").write_bytes(data)
    with closing(dial(sshd.line)) as files:
        files.session.read_bytes = 400_000

        assert files.read(str(tmp_path / "log"), 1 << 30) == data
