import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from paramiko import HostKeys

from runs.audit.models import AuditEvent
from runs.errors import Conflict, TailboardError
from runs.hosts import key_confirmation, registry
from runs.hosts.connections import connect, public_key
from runs.hosts.models import Host
from runs.remote.files import HostError
from runs.remote.hostkeys import fingerprint
from tests.support.factories import make_run

pytestmark = pytest.mark.usefixtures("db", "home")


def known(home, sshd, key, marker=""):
    name = HostKeys.hash_host(f"[127.0.0.1]:{sshd.port}")
    (home / ".ssh" / "known_hosts").write_text(f"{marker} {name} {key}\n")


def test_a_first_key_is_pinned_and_told(sshd):
    assert key_confirmation.examine("pod", sshd.line).needs_confirmation

    added = registry.add("pod", sshd.line, actor=None)

    assert added.host.fingerprint == sshd.fingerprint
    assert sshd.fingerprint in added.pinned
    assert sshd.fingerprint in AuditEvent.objects.get(action="host.added").detail
    assert not key_confirmation.examine("pod", sshd.line).needs_confirmation


def test_a_key_in_known_hosts_needs_no_confirmation(home, sshd):
    known(home, sshd, sshd.host_key)

    assert key_confirmation.examine("pod", sshd.line).standing == "known"


def test_a_key_that_contradicts_known_hosts_needs_trust(home, sshd):
    known(home, sshd, public_key())

    with pytest.raises(Conflict, match="known_hosts"):
        registry.add("pod", sshd.line, actor=None)

    assert registry.add("pod", sshd.line, trust=sshd.fingerprint, actor=None).created


def test_a_revoked_key_is_refused_even_with_trust(home, sshd):
    known(home, sshd, sshd.host_key, "@revoked")

    with pytest.raises(TailboardError, match="revoked"):
        registry.add("pod", sshd.line, trust=sshd.fingerprint, actor=None)


def test_another_fingerprint_is_refused_before_signing_in(sshd):
    with pytest.raises(TailboardError, match="does not match") as refusal:
        registry.add("pod", sshd.line, trust=fingerprint(public_key()), actor=None)

    assert sshd.fingerprint in str(refusal.value)
    assert not Host.objects.filter(name="pod").exists()
    assert "Accepted" not in (sshd.folder / "sshd.log").read_text()


def test_the_fingerprint_of_any_of_a_hosts_keys_is_accepted(make_sshd, tmp_path):
    key, path = ec.generate_private_key(ec.SECP256R1()), tmp_path / "ecdsa"
    formats = (serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH)
    path.touch(0o600)
    path.write_bytes(key.private_bytes(*formats, serialization.NoEncryption()))
    formats = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    wanted = fingerprint(key.public_key().public_bytes(*formats).decode())
    sshd = make_sshd(f"HostKey {path}")

    host = registry.add("pod", sshd.line, trust=wanted, actor=None).host

    assert host.fingerprint == wanted
    with connect(host) as files:
        assert files.stat("/").is_dir


def test_a_pod_with_a_new_port_and_key_keeps_its_runs_once_trusted(pod, sshd):
    run, identity = make_run(host=pod), pod.identity
    sshd.rekey(new_port=True)

    with pytest.raises(Conflict, match="--trust"):
        registry.add("pod", sshd.line, actor=None)
    assert registry.named("pod").identity == identity
    added = registry.add("pod", sshd.line, trust=sshd.fingerprint, actor=None)

    assert not added.created
    assert added.host.identity != identity
    assert list(added.host.runs.all()) == [run]


def test_the_instances_own_key_signs_in_once_it_is_authorized(sshd):
    line = f"ssh -p {sshd.port} {sshd.user}@127.0.0.1"
    with pytest.raises(HostError, match="refused every key"):
        registry.add("pod", line, actor=None)
    assert not Host.objects.filter(name="pod").exists()

    sshd.authorized_keys.write_text(public_key())

    assert registry.add("pod", line, actor=None).created


@pytest.mark.parametrize("name", ["local", "", "a/b", "..", "a b", "x" * 101, "nul\0"])
def test_a_name_that_cannot_be_a_hosts_is_refused(name):
    with pytest.raises(TailboardError, match="name"):
        registry.add(name, "ssh -p 1 127.0.0.1", actor=None)


def test_a_paused_host_is_not_connected_to(pod):
    registry.pause(pod, actor=None)

    with pytest.raises(HostError, match="paused"), connect(pod):
        pass

    registry.resume(pod, actor=None)
    assert [gap.cause for gap in pod.gaps.all()] == ["paused"]


@pytest.mark.parametrize("seconds", [0, -1, 601, float("nan"), float("inf")])
def test_an_interval_out_of_range_is_refused(seconds):
    with pytest.raises(TailboardError, match="from 1 to 600"):
        registry.set_interval(Host.objects.local(), seconds, actor=None)


def test_a_host_can_be_removed_only_without_runs(pod):
    run = make_run(host=pod)
    with pytest.raises(Conflict):
        registry.remove(pod, actor=None)

    run.delete()
    registry.remove(pod, actor=None)

    assert [host.name for host in Host.objects.listed()] == ["local"]
