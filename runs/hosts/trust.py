"""What stands behind a pasted ssh line, and whether its host key can be trusted unasked."""

from dataclasses import dataclass
from enum import StrEnum

from runs import keys
from runs.errors import TailboardError
from runs.hosts.connections import link_to
from runs.hosts.models import Host
from runs.remote import hostkeys, known_hosts, route, system_link
from runs.remote.line import parse
from runs.remote.route import Hop


class Standing(StrEnum):
    PINNED = "pinned"
    KNOWN = "known"
    NEW = "new"
    # It differs from the one that Tailboard pinned, or that known_hosts has.
    CHANGED = "changed"


@dataclass(frozen=True, slots=True)
class Offer:
    """A host as it would be saved, with the keys that it shows now."""

    host: Host
    standing: Standing
    # The fingerprint and its standing, in words for whoever must confirm it.
    text: str

    @property
    def fingerprint(self) -> str:
        return self.host.fingerprint

    @property
    def needs_confirmation(self) -> bool:
        return self.standing in (Standing.NEW, Standing.CHANGED)


def examine(
    name: str, line: str, *, passphrase: str = "", system_ssh: bool = False, expected: str = ""
) -> Offer:
    """Fetch the host's key, without signing in. With `expected`, refuse any other key."""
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
        host.sealed_passphrase = keys.encrypt(passphrase.encode(errors="replace"))

    familiar = [saved.key] if saved.key else known_hosts.look_up(target).keys
    pins = link_to(host).scan([hostkeys.type_of(key) for key in familiar])
    if expected:
        pins = _with_fingerprint(host, pins, expected)
    host.key, host.jump_keys = pins.host, pins.jumps
    return _judge(host, saved, hops)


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
        f"{hostkeys.fingerprint(shown.host)}, so check the line and where the fingerprint is from."
    )


def _judge(host: Host, saved: Host, hops: list[Hop]) -> Offer:
    *jumps, target = hops
    standing, remark = _standing(target, host.key, saved.key)
    text = f"The host key of {target} is {host.fingerprint}, {remark}"
    for hop in jumps:
        if key := host.jump_keys.get(hop.known_as):
            theirs, remark = _standing(hop, key, saved.jump_keys.get(hop.known_as, ""))
            text += f"; that of the jump host {hop} is {hostkeys.fingerprint(key)}, {remark}"
            if theirs == Standing.CHANGED:
                standing = theirs
    return Offer(host, standing, text)


def _standing(hop: Hop, key: str, pinned: str) -> tuple[Standing, str]:
    known = known_hosts.look_up(hop)
    if key in known.revoked:
        raise TailboardError(f"The host key of {hop} is marked as revoked in known_hosts.")
    if key == pinned:
        return Standing.PINNED, "as before"
    if pinned:
        return Standing.CHANGED, f"changed from {hostkeys.fingerprint(pinned)}"
    if key in known.keys:
        return Standing.KNOWN, "as in known_hosts"
    if any(hostkeys.type_of(other) in hostkeys.KEY_TYPES for other in known.keys):
        return Standing.CHANGED, "changed from the one in known_hosts"
    return Standing.NEW, "seen for the first time"
