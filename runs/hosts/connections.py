"""Opening a connection to a host's files, over SSH or on this computer."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import cast

import paramiko
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django import db
from django.conf import settings

from runs import crypto
from runs.hosts.models import Host
from runs.remote import line, route
from runs.remote.files import Files, HostError
from runs.remote.hostkeys import Pins
from runs.remote.link import Link
from runs.remote.local import LocalFiles
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.read_only import ReadOnlyFiles
from runs.remote.signin import Credentials
from runs.remote.ssh import SshFiles
from runs.remote.system_link import SystemLink


@contextmanager
def connect(host: Host) -> Iterator[Files]:
    """A connection of the caller's own. Raises `HostError`, which names the cause."""
    if host.is_paused:
        raise HostError(f"The host {host.name} is paused: resume it first.")
    with closing(open_files(host)) as files:
        yield files


def connect_to_change(host: Host) -> AbstractContextManager[Files]:
    """As `connect`, but a host that may only be read is refused before any work has begun."""
    if host.why_read_only:
        raise HostError(host.why_read_only)
    return connect(host)


def open_files(host: Host) -> Files:
    files = TRANSPORTS[host.kind](host)
    return cast(Files, ReadOnlyFiles(files, host.why_read_only)) if host.why_read_only else files


def _open_local(host: Host) -> Files:
    return LocalFiles(data_folder=settings.DATA_DIR)


def _open_ssh(host: Host) -> Files:
    link = link_to(host)
    link.connect(Pins(host.key, host.jump_keys, host.authorities))
    return SshFiles(link)


# By `Host.kind`: the function that connects to such a host.
TRANSPORTS: dict[str, Callable[[Host], Files]] = {"local": _open_local, "ssh": _open_ssh}


def link_to(host: Host) -> Link:
    release_database()
    parsed = line.parse(host.line)
    hops = route.resolve(parsed)
    if host.system_ssh:
        return SystemLink(parsed, hops[-1])
    passphrase = crypto.decrypt(host.sealed_passphrase).decode() if host.sealed_passphrase else ""
    return ParamikoLink(hops, Credentials(_own_key(), passphrase))


def public_key() -> str:
    """The instance's own key, as a line for `authorized_keys`."""
    key = _own_key()
    return f"{key.get_name()} {key.get_base64()} tailboard"


def release_database() -> None:
    """Give this thread's connection back before a wait, or slow hosts would use up the pool."""
    if not db.connection.in_atomic_block:
        db.connection.close()


def _own_key() -> paramiko.PKey:
    # Derived from the secret, so that every worker has it, and a restored backup too.
    seed = crypto.derive("ssh")
    text = Ed25519PrivateKey.from_private_bytes(seed).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    return paramiko.Ed25519Key.from_private_key(io.StringIO(text.decode()))
