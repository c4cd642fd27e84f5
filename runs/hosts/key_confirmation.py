"""Fetching the host key for an ssh line, and deciding whether a user must confirm it."""

from dataclasses import dataclass
from enum import StrEnum

from runs import crypto
from runs.errors import TailboardError
from runs.hosts.connections import link_to
from runs.hosts.models import Host
from runs.remote import container_link, containers, hostkeys, known_hosts, route, system_link
from runs.remote.line import parse
from runs.remote.route import Hop


class HostKeyStatus(StrEnum):
    PINNED = "pinned"
    KNOWN = "known"
    NEW = "new"
    # It differs from the one that Tailboard pinned, or that known_hosts has.
    CHANGED = "changed"


@dataclass(frozen=True, slots=True)
class PresentedKey:
    """A host as it would be saved, with the keys that it shows now."""

    host: Host
    standing: HostKeyStatus
    # The fingerprint and its status, in words for whoever must confirm it.
    text: str

    @property
    def fingerprint(self) -> str:
        return self.host.fingerprint

    @property
    def needs_confirmation(self) -> bool:
        return self.standing in (HostKeyStatus.NEW, HostKeyStatus.CHANGED)


def examine(
    name: str, line: str, *, passphrase: str = "", system_ssh: bool = False, expected: str = ""
) -> PresentedKey:
    """Fetch the host's key, without signing in. With `expected`, refuse any other key."""
    if containers.program_of(line):
        return _container(name, line, has_ssh_options=bool(passphrase or system_ssh or expected))
    parsed = parse(line)
    hops = route.resolve(parsed)
    target = hops[-1]
    saved = Host.objects.filter(name=name).first() or Host()
    host = Host(name=name, line=str(parsed), sealed_passphrase=saved.sealed_passphrase)
    host.destination = f"{target.user}@{target.address}:{target.port}"
    host.system_ssh = (
        system_ssh
        or any(hop.has_proxy_command for hop in hops)
        or any(hop.has_control_path and system_link.has_master(hop.line) for hop in hops)
    )
    if passphrase:
        host.sealed_passphrase = crypto.encrypt(passphrase.encode(errors="replace"))

    familiar = [saved.key] if saved.key else known_hosts.look_up(target).keys
    pins = link_to(host).scan([hostkeys.type_of(key) for key in familiar])
    if expected:
        pins = _with_fingerprint(host, pins, expected)
    host.key, host.jump_keys, host.authorities = pins.host, pins.jumps, pins.authorities
    return _presented_key(host, saved, hops)


def _container(name: str, line: str, *, has_ssh_options: bool) -> PresentedKey:
    parsed = containers.parse(line)
    if has_ssh_options:
        raise TailboardError(
            f"A {parsed.program} line does not use SSH: leave out the fingerprint, the passphrase "
            "and the choice of the system's ssh."
        )
    pinned = str(container_link.with_defaults(parsed))
    text = f"A container has no host key. This one is reached with {pinned}"
    return PresentedKey(Host(name=name, line=pinned, destination=pinned), HostKeyStatus.KNOWN, text)


def _with_fingerprint(host: Host, shown: hostkeys.Pins, expected: str) -> hostkeys.Pins:
    wanted = f"SHA256:{expected.strip().removeprefix('SHA256:').rstrip('=')}"
    if hostkeys.fingerprint(shown.host) == wanted:
        return shown
    # A host has a key of each type, and the fingerprint may be that of another.
    for key_type in ("ssh-ed25519", "ecdsa-sha2-nistp256", "ssh-rsa"):
        if key_type != hostkeys.type_of(shown.host):
            other = link_to(host).scan([key_type])
            if hostkeys.fingerprint(other.host) == wanted:
                return other
    raise TailboardError(
        f"The host key of {host.destination} does not match the fingerprint to trust: it is "
        f"{hostkeys.fingerprint(shown.host)}, so check the ssh line and the fingerprint."
    )


def _presented_key(host: Host, saved: Host, hops: list[Hop]) -> PresentedKey:
    *jumps, target = hops
    status, remark = _key_status(target, host.key, saved.key, host, saved)
    text = f"The host key of {target} is {host.fingerprint}, {remark}"
    for hop in jumps:
        if key := host.jump_keys.get(hop.known_as):
            theirs, remark = _key_status(
                hop, key, saved.jump_keys.get(hop.known_as, ""), host, saved
            )
            text += f"; that of the jump host {hop} is {hostkeys.fingerprint(key)}, {remark}"
            if theirs == HostKeyStatus.CHANGED:
                status = theirs
    return PresentedKey(host, status, text)


def _key_status(
    hop: Hop, key: str, pinned: str, host: Host, saved: Host
) -> tuple[HostKeyStatus, str]:
    known = known_hosts.look_up(hop)
    if key in known.revoked:
        raise TailboardError(f"The host key of {hop} is marked as revoked in known_hosts.")
    authority = host.authorities.get(hop.known_as, "")
    signed = (
        authority and f"signed by the authority {hostkeys.fingerprint(authority)} in known_hosts"
    )
    also_signed = signed and f", and {signed}"
    if key == saved.key and not saved.is_key_confirmed:
        return HostKeyStatus.CHANGED, "new since the host restarted"
    if key == pinned:
        return HostKeyStatus.PINNED, f"as before{also_signed}"
    if authority and authority == saved.authorities.get(hop.known_as):
        return HostKeyStatus.PINNED, f"{signed}, as before"
    if pinned:
        return HostKeyStatus.CHANGED, f"changed from {hostkeys.fingerprint(pinned)}{also_signed}"
    if authority:
        return HostKeyStatus.KNOWN, signed
    if key in known.keys:
        return HostKeyStatus.KNOWN, "as in known_hosts"
    if any(hostkeys.type_of(other) in hostkeys.KEY_TYPES for other in known.keys):
        return HostKeyStatus.CHANGED, "changed from the one in known_hosts"
    return HostKeyStatus.NEW, "seen for the first time"
