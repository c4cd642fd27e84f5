"""Opening a connection to a host's files, over SSH, in a container or on this computer."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import cast

import paramiko
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django import db
from django.conf import settings
from django.db import transaction

from runs import crypto
from runs.audit.events import record
from runs.hosts.models import Host
from runs.remote import containers, line, route
from runs.remote.container_link import ContainerLink, find_pod
from runs.remote.faults import Cause, ConnectError
from runs.remote.files import Files, HostError
from runs.remote.hostkeys import Pins
from runs.remote.local import LocalFiles
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.read_only import ReadOnlyFiles
from runs.remote.shell.files import ShellFiles
from runs.remote.signin import Credentials
from runs.remote.ssh import SshFiles
from runs.remote.system_link import SystemLink


@contextmanager
def connect(host: Host) -> Iterator[Files]:
    """A connection of the caller's own. Raises `HostError`, which names the cause."""
    if host.is_paused:
        raise HostError(f"The host {host.name} is paused: resume it first.")
    known = host.container
    with closing(open_files(host)) as files:
        # What the caller has checked, such as an approval, was about the container before this one.
        if host.container != known:
            raise HostError(f"The container of {host.name} has just restarted or been replaced.")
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
    """By SFTP where the host has it, or else through a shell, in a terminal only if it must be."""
    try:
        return SshFiles(_connected_link(host))
    except ConnectError as error:
        if error.cause not in (Cause.NO_SFTP, Cause.TERMINAL_ONLY):
            raise
        terminal = error.cause == Cause.TERMINAL_ONLY
    return ShellFiles(partial(_connected_link, host), terminal=terminal)


def _open_container(host: Host) -> Files:
    release_database()
    found = find_pod(containers.parse(host.line))
    files = ShellFiles(partial(ContainerLink, found))
    try:
        _note_container(host, f"{found.name} {files.machine}")
    except BaseException:
        files.close()
        raise
    return files


# By `Host.kind`: the function that connects to such a host.
TRANSPORTS: dict[str, Callable[[Host], Files]] = {
    "local": _open_local,
    "ssh": _open_ssh,
    "container": _open_container,
}


def _note_container(host: Host, container: str) -> None:
    if container == host.container:
        return
    host.container = container
    outdated = Host.objects.filter(name=host.name, line=host.line).exclude(container=container)
    with transaction.atomic():
        if outdated.update(container=container):
            detail = f"{host.container_name} has restarted, or has replaced the container before it"
            record("host.changed", actor=None, subject=f"host {host.name}", detail=detail)


def _connected_link(host: Host) -> ParamikoLink | SystemLink:
    link = link_to(host)
    link.connect(Pins(host.key, host.jump_keys, host.authorities))
    return link


def link_to(host: Host) -> ParamikoLink | SystemLink:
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
