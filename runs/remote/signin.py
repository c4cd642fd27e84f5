"""Signing in to a host: key files, certificates, the instance's own key, then the agent."""

import base64
import os
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import SSHCertificate
from paramiko.agent import AgentSSH
from paramiko.pkey import PKey, PublicBlob, UnknownKeyType

from runs.remote.faults import Cause, ConnectError
from runs.remote.route import Hop

_UNUSABLE = (OSError, ValueError, UnknownKeyType, UnsupportedAlgorithm, paramiko.SSHException)
_AGENT_TIMEOUT_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Credentials:
    own_key: PKey | None = None
    passphrase: str = field(default="", repr=False)


class _Agent(AgentSSH):
    """paramiko's own agent has no timeout, and no way to name its socket."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_AGENT_TIMEOUT_SECONDS)
        if path:
            with suppress(OSError, paramiko.SSHException):
                self._socket.connect(path)
                self._connect(self._socket)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._socket.close()


class _Keyring:
    """Loads each key only when the ones before it were refused."""

    def __init__(self, hop: Hop, credentials: Credentials) -> None:
        self._hop = hop
        self._credentials = credentials
        self.locked: list[str] = []
        self.unusable: list[str] = []

    def offers(self) -> Iterator[tuple[str, PKey]]:
        for path in self._hop.key_files:
            if key := self._load(path):
                yield str(path), key
        # Servers allow few attempts, and an agent may hold many keys.
        if self._credentials.own_key:
            yield "Tailboard's own key", self._credentials.own_key
        with closing(_Agent(self._hop.agent_socket)) as agent:
            named = {_public_half(Path(f"{path}.pub")) for path in self._hop.key_files}
            for held in sorted(agent.get_keys(), key=lambda held: held.asbytes() not in named):
                if held.asbytes() in named or not self._hop.identities_only:
                    if "-cert-" in held.name:
                        # paramiko would offer the bare key under the certificate's type.
                        held.inner_key = None  # type: ignore[attr-defined]
                    yield "the agent's keys", held

    def certificates(self, key: PKey) -> list[PublicBlob]:
        beside = [Path(f"{path}-cert.pub") for path in self._hop.key_files]
        return [
            PublicBlob.from_file(str(path))
            for path in (*self._hop.certificate_files, *beside)
            if _public_half(path) == key.asbytes()
        ]

    def _load(self, path: Path) -> PKey | None:
        if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a closed folder)
            if path.parent != Path.home() / ".ssh" or not path.name.startswith("id_"):
                self.unusable.append(f"{path} does not exist on Tailboard's machine")
            return None
        try:
            return PKey.from_path(path)
        except TypeError:
            # How `cryptography` says that a key is encrypted.
            return self._unlock(path)
        except _UNUSABLE:
            self.unusable.append(f"{path} is not a readable private key")
            return None

    def _unlock(self, path: Path) -> PKey | None:
        if not self._credentials.passphrase:
            self.locked.append(f"The key {path} is encrypted")
            return None
        try:
            return PKey.from_path(path, self._credentials.passphrase.encode())  # type: ignore[arg-type]
        except _UNUSABLE:
            self.locked.append(f"The passphrase does not open the key {path}")
            return None


def sign_in(transport: paramiko.Transport, hop: Hop, credentials: Credentials) -> None:
    keyring = _Keyring(hop, credentials)
    refused = {}
    for source, key in keyring.offers():
        for certificate in (*keyring.certificates(key), None):
            key.public_blob = certificate
            if transport.is_active() and _is_accepted(transport, hop, key):
                return
            if transport.is_active():
                refused[source] = True
    # After a refusal, hanging up is how a server says that there were too many tries.
    if not refused and not transport.is_active():
        raise ConnectError(Cause.NO_ANSWER, f"{hop} hung up during the sign-in")
    if keyring.locked:
        raise ConnectError(Cause.LOCKED_KEY, f"{keyring.locked[0]}, and {hop} took no other")
    notes = "; ".join([f"tried {', '.join(refused) or 'none'}", *keyring.unusable])
    raise ConnectError(Cause.REFUSED_KEY, f"{hop} refused every key for {hop.user} ({notes})")


def _is_accepted(transport: paramiko.Transport, hop: Hop, key: PKey) -> bool:
    try:
        still_needed = transport.auth_publickey(hop.user, key)
    except paramiko.BadAuthenticationType as error:
        still_needed = error.allowed_types
    except paramiko.AuthenticationException:
        return False
    if still_needed:
        methods = " or ".join(name for name in still_needed if name.isprintable())[:100]
        raise ConnectError(Cause.SECOND_FACTOR, f"{hop} asks for more than a key ({methods})")
    return True


def _public_half(path: Path) -> bytes | None:
    """The bare public key in a `.pub` file or a certificate."""
    try:
        identity = serialization.load_ssh_public_identity(path.read_bytes().strip())
        key = identity.public_key() if isinstance(identity, SSHCertificate) else identity
        text = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        return base64.b64decode(text.split()[1])
    except _UNUSABLE:
        return None
