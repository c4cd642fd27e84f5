"""Wherever `ssh` signs in, Tailboard does."""

import getpass
import shutil
import socket
import subprocess
import threading
from contextlib import closing, suppress

import paramiko
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from runs.remote import line, route, signin
from runs.remote.faults import Cause, ConnectError
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.signin import Credentials
from tests.stack.wait import until
from tests.support.ssh_home import address, alias, keygen, needs_ssh, new_key

pytestmark = needs_ssh


@pytest.fixture(autouse=True)
def no_earlier_sign_ins():
    signin._hard_to_reach_keys.clear()


@pytest.fixture
def both_sign_in(dial):
    def check(text, **credentials):
        options = [
            "-oBatchMode=yes",
            "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null",
        ]
        subprocess.run([*route.ssh_command(line.parse(text), *options), "true"], check=True)
        assert dial(text, **credentials).stat("/").is_dir

    return check


def own_key(folder):
    new_key(folder / "own")
    return paramiko.PKey.from_path(folder / "own")


def log_of(sshd):
    return (sshd.folder / "sshd.log").read_text()


class GoLike(paramiko.ServerInterface):
    """Takes one key, or none at all, as Tailscale's server does."""

    def __init__(self, key):
        self.key = key

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_none(self, username):
        return paramiko.AUTH_FAILED if self.key else paramiko.AUTH_SUCCESSFUL

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL if key.get_base64() in self.key else paramiko.AUTH_FAILED


class GoLikeTransport(paramiko.Transport):
    """Hangs up when it is asked for the sign-in service a second time, as Go's library does."""

    services_accepted = 0

    def _send_message(self, data):
        self.services_accepted += data.asbytes()[:1] == paramiko.common.cMSG_SERVICE_ACCEPT
        if self.services_accepted > 1:
            raise EOFError
        super()._send_message(data)


@pytest.mark.parametrize("needs_a_key", [True, False], ids=["the third key", "no key"])
def test_a_server_written_in_go_lets_tailboard_in(home, tmp_path, needs_a_key):
    *_, public = (new_key(tmp_path / name) for name in ("host", "a", "b", "c"))
    servers = []

    def serve():
        with suppress(OSError):
            while True:
                servers.append(GoLikeTransport(listener.accept()[0]))
                servers[-1].add_server_key(paramiko.PKey.from_path(tmp_path / "host"))
                servers[-1].start_server(threading.Event(), GoLike(needs_a_key and public))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        keys = " ".join(f"-i {tmp_path}/{name}" for name in "abc") if needs_a_key else ""
        hops = route.resolve(line.parse(f"ssh {keys} -p {listener.getsockname()[1]} 127.0.0.1"))
        pins = ParamikoLink(hops, Credentials()).scan([])
        with closing(ParamikoLink(hops, Credentials())) as link:
            link.connect(pins)
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)

    # One connection fetched the host key, and one signed in.
    assert [bool(server.auth_handler.authenticated) for server in servers] == [False, True]


def test_a_key_in_both_a_file_and_the_agent_is_offered_once(dial, agent, home, make_sshd):
    sshd = make_sshd("MaxAuthTries 4\nLogLevel VERBOSE")
    for kind in ("rsa", "ecdsa", "ed25519"):
        new_key(home / ".ssh" / f"id_{kind}", kind)
        agent(home / ".ssh" / f"id_{kind}")
    agent(sshd.key)

    assert dial(f"ssh {address(sshd)}").stat("/").is_dir
    assert log_of(sshd).count("Failed publickey") == 3


@pytest.mark.parametrize("tries", [1, 2, 6])
def test_other_keys_do_not_use_up_the_tries_that_ssh_would_have(
    both_sign_in, dial, agent, home, make_sshd, tmp_path, tries
):
    sshd = make_sshd(f"MaxAuthTries {tries}")
    new_key(home / ".ssh" / "id_ed25519")
    for number in range(tries - 1):
        new_key(tmp_path / str(number))
        agent(tmp_path / str(number))
    agent(sshd.key)
    own = own_key(tmp_path)

    both_sign_in(f"ssh {address(sshd)}", own_key=own)
    dial(f"ssh {address(sshd)}", own_key=own)

    # Tools such as fail2ban count these lines, so the second sign-in must add none.
    assert log_of(sshd).count("maximum authentication attempts") == 1


def test_too_many_wrong_keys_end_after_two_connections(dial, agent, make_sshd, tmp_path):
    sshd = make_sshd("MaxAuthTries 1")
    for number in range(5):
        new_key(tmp_path / str(number))
        agent(tmp_path / str(number))

    with pytest.raises(ConnectError, match="allows no more tries") as raised:
        dial(f"ssh {address(sshd)}")

    assert raised.value.cause == Cause.REFUSED_KEY
    until(lambda: log_of(sshd).count("maximum authentication attempts") == 2)


def test_a_key_that_the_agent_declines_is_passed_over(both_sign_in, agent, sshd, tmp_path):
    sshd.authorized_keys.write_text(new_key(tmp_path / "declined") + new_key(tmp_path / "good"))
    agent("-c", tmp_path / "declined")
    agent(tmp_path / "good")

    both_sign_in(f"ssh {address(sshd)}")


def test_the_agent_is_blamed_only_for_a_key_that_the_host_would_take(dial, agent, sshd, tmp_path):
    new_key(tmp_path / "other")
    agent("-c", tmp_path / "other")
    with pytest.raises(ConnectError, match="refused every key"):
        dial(f"ssh {address(sshd)}")

    agent("-c", sshd.key)
    with pytest.raises(ConnectError, match="agent declined"):
        dial(f"ssh {address(sshd)}")


def test_a_key_that_the_agent_keeps_for_this_host_signs_in(both_sign_in, agent, sshd, tmp_path):
    (tmp_path / "known").write_text(f"pod {sshd.host_key}\n")
    agent("-H", tmp_path / "known", "-h", "pod", sshd.key)

    both_sign_in(f"ssh {address(sshd)}")


@pytest.mark.parametrize("named", ["key.pub", "key"])
def test_identities_only_finds_the_agents_key_from_either_half(
    both_sign_in, agent, sshd, tmp_path, named
):
    sshd.authorized_keys.write_text(new_key(tmp_path / "key"))
    agent(tmp_path / "key")
    keygen("-p", "-a", 1, "-N", "open sesame", "-f", tmp_path / "key")
    (tmp_path / ({"key", "key.pub"} - {named}).pop()).unlink()

    both_sign_in(f"ssh -o IdentitiesOnly=yes -i {tmp_path / named} {address(sshd)}")


def test_a_host_that_wants_two_keys_gets_both(both_sign_in, make_sshd, tmp_path):
    sshd = make_sshd("AuthenticationMethods publickey,publickey")
    with sshd.authorized_keys.open("a") as file:
        file.write(new_key(tmp_path / "second"))

    both_sign_in(f"{sshd.line} -i {tmp_path}/second")


@pytest.mark.parametrize("passphrase", ["", "open sesame"])
@pytest.mark.parametrize("form", ["PKCS8", "PEM"])
@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_a_key_in_another_format_signs_in(dial, sshd, tmp_path, kind, form, passphrase):
    sshd.authorized_keys.write_text(new_key(tmp_path / "key", kind))
    keygen("-p", "-m", form, "-N", passphrase, "-f", tmp_path / "key")

    assert dial(f"ssh -i {tmp_path}/key {address(sshd)}", passphrase=passphrase).stat("/").is_dir


def test_an_ed25519_key_in_pkcs8_signs_in(dial, sshd, tmp_path):
    key = ed25519.Ed25519PrivateKey.generate()
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    (tmp_path / "key").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    form = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    sshd.authorized_keys.write_bytes(key.public_key().public_bytes(*form))

    assert dial(f"ssh -i {tmp_path}/key {address(sshd)}").stat("/").is_dir


@pytest.mark.parametrize(
    "name", ["%u-%n", "%i-%k", "%l-%L", "%h-%p-%r", "100%%h", "%C", "${KEY_NAME}"]
)
def test_tokens_in_a_key_path_mean_what_they_mean_to_ssh(
    both_sign_in, home, sshd, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("KEY_NAME", "from-the-environment")
    config = alias("pod", sshd).replace(str(sshd.key), f"{tmp_path}/{name}")
    (home / ".ssh" / "config").write_text(config)
    (path,) = route.resolve(line.parse("pod"))[-1].key_files
    shutil.copy(sshd.key, path)

    both_sign_in("pod")


def test_the_local_user_token_ignores_a_changed_environment(home, monkeypatch):
    monkeypatch.setenv("LOGNAME", "someone-else")
    (home / ".ssh" / "config").write_text("IdentityFile /keys/%u\n")

    (path,) = route.resolve(line.parse("pod"))[-1].key_files

    assert path.name == home.owner() != getpass.getuser()


def test_tokens_in_a_jump_host_are_filled_in(home):
    (home / ".ssh" / "config").write_text("Host node\n User me\n ProxyJump %r@%n.gate.example\n")

    gate, _ = route.resolve(line.parse("node"))

    assert (gate.user, gate.address) == ("me", "node.gate.example")
