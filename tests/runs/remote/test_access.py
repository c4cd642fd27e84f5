"""The ways that people reach their hosts."""

import shutil
import subprocess

import pytest

from runs.remote import known_hosts, line, route, system_link
from runs.remote.faults import Cause, ConnectError
from runs.remote.hostkeys import Pins
from tests.stack.wait import until
from tests.support.ssh_home import address, alias, keygen, needs_ssh, new_key

pytestmark = needs_ssh


def test_an_alias_is_resolved_through_included_files(dial, home, sshd):
    (home / "more").write_text(alias("pod", sshd))
    (home / ".ssh" / "config").write_text(f"Include {home}/more\n")

    assert dial("pod").stat("/").is_dir


def test_an_alias_works_where_no_ssh_is_installed(dial, home, sshd, monkeypatch):
    (home / ".ssh" / "config").write_text(alias("pod", sshd))
    monkeypatch.setenv("PATH", str(home))

    assert dial("pod").stat("/").is_dir


def test_a_host_is_reached_through_two_jump_hosts(dial, home, make_sshd):
    outer, inner, node = make_sshd(), make_sshd(), make_sshd()
    config = alias("outer", outer) + alias("inner", inner, "ProxyJump outer")
    (home / ".ssh" / "config").write_text(config)

    files = dial(f"{node.line} -J inner")

    assert files.run("echo $SSH_CONNECTION").output.split()[-1] == str(node.port)
    outer.stop()
    with pytest.raises(ConnectError, match=f"port {outer.port} is closed"):
        dial(f"{node.line} -J inner")


def test_a_jump_hosts_key_is_pinned_too(dial, home, make_sshd):
    gate, node = make_sshd(), make_sshd()
    (home / ".ssh" / "config").write_text(alias("gate", gate))
    pins = Pins(node.host_key, {f"[127.0.0.1]:{gate.port}": gate.host_key})
    assert dial(f"{node.line} -J gate", pins=pins).stat("/").is_dir

    gate.rekey()

    with pytest.raises(ConnectError, match=f"port {gate.port} has changed"):
        dial(f"{node.line} -J gate", pins=pins)


def test_jump_hosts_in_a_loop_are_refused(home):
    (home / ".ssh" / "config").write_text("Host a\n ProxyJump b\nHost b\n ProxyJump a\n")

    with pytest.raises(ConnectError, match="loop"):
        route.resolve(line.parse("a"))


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_an_encrypted_key_needs_its_passphrase(dial, sshd, tmp_path, kind):
    sshd.authorized_keys.write_text(new_key(tmp_path / "key", kind, "open sesame"))
    text = f"ssh -i {tmp_path}/key {address(sshd)}"

    with pytest.raises(ConnectError, match=r"is encrypted.*ssh-add"):
        dial(text)
    with pytest.raises(ConnectError, match="passphrase does not open"):
        dial(text, passphrase="wrong")
    assert dial(text, passphrase="open sesame").stat("/").is_dir


def test_the_agent_signs_for_the_named_key_first_among_many(dial, agent, sshd, tmp_path):
    for number in range(8):
        public = new_key(tmp_path / str(number))
        agent(tmp_path / str(number))
    sshd.authorized_keys.write_text(public)
    keygen("-p", "-a", 1, "-N", "open sesame", "-f", tmp_path / "7")

    assert dial(f"ssh -i {tmp_path}/7 {address(sshd)}").stat("/").is_dir


def test_identities_only_keeps_the_agents_other_keys_back(dial, agent, sshd):
    agent(sshd.key)

    assert dial(f"ssh {address(sshd)}").stat("/").is_dir
    with pytest.raises(ConnectError, match="refused every key"):
        dial(f"ssh -o IdentitiesOnly=yes {address(sshd)}")


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
@pytest.mark.parametrize("place", ["beside the key", "named", "agent"])
def test_a_certificate_signs_in(dial, agent, sshd, tmp_path, kind, place):
    sshd.authorized_keys.write_text(f"cert-authority {new_key(tmp_path / 'authority')}")
    new_key(tmp_path / "key", kind)
    keygen("-s", tmp_path / "authority", "-I", "test", "-n", sshd.user, tmp_path / "key.pub")
    options = f"-i {tmp_path}/key"
    if place == "named":
        options += f" -o CertificateFile={shutil.move(tmp_path / 'key-cert.pub', tmp_path / 'c')}"
    if place == "agent":
        agent(tmp_path / "key")
        options = ""

    assert dial(f"ssh {options} {address(sshd)}").stat("/").is_dir


def test_known_hosts_is_read_as_openssh_writes_it(home):
    (home / ".ssh" / "known_hosts").write_text(
        f"[pod.example]:2222 {(hashed := ' '.join(new_key(home / 'key').split()[:2]))}\n"
    )
    keygen("-H", "-f", home / ".ssh" / "known_hosts")
    with (home / ".ssh" / "known_hosts").open("a") as file:
        file.write(
            "# [pod.example]:2222 ssh-ed25519 COMMENT\n\nbroken\n|1|broken ssh-rsa BROKEN\n"
            "@cert-authority * ssh-ed25519 AUTHORITY\n"
            "@revoked * ssh-rsa REVOKED\n"
            "other,[*.EXAMPLE]:22??\tssh-rsa WILDCARD a comment\r\n"
            "*,![pod.example]:2222 ssh-rsa NEGATED\n"
            "pod.example ssh-rsa PORT22\n"
        )

    known = known_hosts.look_up(route.resolve(line.parse("ssh -p 2222 pod.example"))[-1])

    assert known == known_hosts.Known([hashed, "ssh-rsa WILDCARD"], ["ssh-rsa REVOKED"])


def test_the_systems_ssh_rides_on_a_master_where_no_key_would_do(dial, home, sshd, sockets):
    (home / ".ssh" / "config").write_text(alias("site", sshd, f"ControlPath {sockets}/master"))
    options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-qMN"]
    with subprocess.Popen(route.ssh_command(line.parse("site"), *options)) as master:
        try:
            until(lambda: system_link.has_master(line.parse("site")))
            sshd.authorized_keys.write_text("")

            files = dial("site", "system")
            assert files.run("echo here").output == "here\n"
            files.close()
            assert system_link.has_master(line.parse("site"))
        finally:
            master.terminate()

    with pytest.raises(ConnectError) as refusal:
        dial("site", "system")
    assert refusal.value.cause == Cause.REFUSED_KEY
