"""A `@cert-authority` line in known_hosts vouches for a host's keys, as it does for `ssh`."""

import shutil

import pytest

from runs.errors import Conflict
from runs.hosts import key_confirmation, registry
from runs.hosts.connections import connect
from runs.remote.faults import Cause, ConnectError
from runs.remote.hostkeys import fingerprint
from tests.support.ssh_home import alias, keygen, needs_ssh, new_key

pytestmark = [needs_ssh, pytest.mark.usefixtures("db")]
both_transports = pytest.mark.parametrize("system_ssh", [False, True], ids=["paramiko", "system"])


class Site:
    """A server, and the authority that signs its keys."""

    def __init__(self, sshd, home):
        self.sshd, self.home = sshd, home
        self.authority = new_key(home / "authority")
        new_key(home / "stranger")
        self.known_hosts = home / ".ssh" / "known_hosts"
        self.known_hosts.write_text(f"@cert-authority 127.0.0.* {self.authority}")
        sshd.extra_config = f"HostCertificate {sshd.folder}/host_key-cert.pub"
        self.restart_with_new_key()

    def restart_with_new_key(self, options="-h -n 127.0.0.1", signer="authority"):
        self.sshd.stop()
        self.sshd.make_host_key()
        public = self.sshd.folder / "host_key.pub"
        keygen("-s", self.home / signer, "-I", "test", *options.split(), public)
        self.sshd.start()

    def revoke(self, key):
        with self.known_hosts.open("a") as file:
            file.write(f"@revoked * {key}\n")


@pytest.fixture
def site(sshd, home):
    return Site(sshd, home)


def is_reached(host):
    host.refresh_from_db()
    try:
        with connect(host) as files:
            return files.stat("/").is_dir
    except ConnectError as error:
        if error.cause != Cause.NEW_KEY:
            raise
        return False


@both_transports
def test_a_certified_key_needs_no_confirmation_even_when_it_changes(site, system_ssh):
    offer = key_confirmation.examine("pod", site.sshd.line, system_ssh=system_ssh)
    assert (offer.standing, offer.fingerprint) == ("known", site.sshd.fingerprint)
    assert fingerprint(site.authority) in offer.text
    host = registry.add("pod", site.sshd.line, system_ssh=system_ssh, actor=None).host

    site.restart_with_new_key()

    assert is_reached(host)
    assert not key_confirmation.examine(
        "pod", site.sshd.line, system_ssh=system_ssh
    ).needs_confirmation


@both_transports
@pytest.mark.parametrize(
    "certificate",
    [
        {"options": "-h -n other.example"},
        {"options": "-h -n 127.0.0.1 -V -2d:-1d"},
        {"options": "-h -n 127.0.0.1 -V +1d:+2d"},
        {"options": "-h -n 127.0.0.1 -O critical:unknown"},
        {"signer": "stranger"},
    ],
    ids=["another name", "expired", "not valid yet", "an unknown option", "another signer"],
)
def test_an_invalid_certificate_vouches_for_nothing(site, system_ssh, certificate):
    host = registry.add("pod", site.sshd.line, system_ssh=system_ssh, actor=None).host

    site.restart_with_new_key(**certificate)

    assert not is_reached(host)
    assert (
        key_confirmation.examine("other", site.sshd.line, system_ssh=system_ssh).standing == "new"
    )
    with pytest.raises(Conflict, match="changed"):
        registry.add("pod", site.sshd.line, system_ssh=system_ssh, actor=None)


@both_transports
@pytest.mark.parametrize("change", ["key revoked", "authority revoked", "authority removed"])
def test_known_hosts_can_withdraw_the_trust(site, system_ssh, change):
    host = registry.add("pod", site.sshd.line, system_ssh=system_ssh, actor=None).host
    site.restart_with_new_key()

    if change == "authority removed":
        site.known_hosts.write_text("")
    else:
        site.revoke(site.sshd.host_key if change == "key revoked" else site.authority)

    assert not is_reached(host)


@both_transports
def test_the_pinned_key_still_counts_once_its_certificate_has_expired(site, system_ssh):
    host = registry.add("pod", site.sshd.line, system_ssh=system_ssh, actor=None).host
    site.sshd.stop()
    public = site.sshd.folder / "host_key.pub"
    keygen("-s", site.home / "authority", "-I", "test", "-h", "-V", "-2d:-1d", public)
    site.sshd.start()

    assert is_reached(host)


@both_transports
def test_a_host_added_without_the_authority_keeps_to_its_one_key(site, system_ssh):
    aside = shutil.move(site.known_hosts, site.home / "aside")
    host = registry.add("pod", site.sshd.line, system_ssh=system_ssh, actor=None).host
    shutil.move(aside, site.known_hosts)

    site.restart_with_new_key()

    assert not is_reached(host)


def test_a_jump_hosts_certified_key_may_change_too(site, home, make_sshd):
    (home / ".ssh" / "config").write_text(alias("gate", site.sshd))
    host = registry.add("pod", f"{make_sshd().line} -J gate", actor=None).host

    site.restart_with_new_key()

    assert is_reached(host)
