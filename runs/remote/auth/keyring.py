"""The keys and certificates that can be offered to a host, from files and from the agent."""

import base64
import io
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko.agent import AgentSSH
from paramiko.pkey import OPENSSH_AUTH_MAGIC, PKey, PublicBlob

from runs.remote.auth import certificates
from runs.remote.route import Hop
from runs.remote.sftp import string

_UNUSABLE = (OSError, ValueError, UnsupportedAlgorithm, paramiko.SSHException)
# Shorter than the deadline for connecting, so that a silent agent is named as the cause.
_AGENT_TIMEOUT_SECONDS = 10
_AGENT_EXTENSION = b"\x1b"
_CURVES = ("secp256r1", "secp384r1", "secp521r1")


@dataclass(frozen=True, slots=True)
class Identity:
    # Where the key is from, for messages.
    source: str
    # The public key or the certificate, as it is sent.
    public: bytes
    signer: PKey


class Agent(AgentSSH):
    """paramiko's own agent has no timeout, and no way to name its socket."""

    def __init__(self, path: str, transport: paramiko.Transport) -> None:
        super().__init__()
        self._path = path
        self._transport = transport
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_AGENT_TIMEOUT_SECONDS)

    def list_keys(self) -> tuple[paramiko.AgentKey, ...]:
        if self._path:
            with suppress(OSError, ValueError, paramiko.SSHException):
                self._socket.connect(self._path)
                self._conn = self._socket
                self._name_the_host()
                self._connect(self._socket)  # type: ignore[attr-defined]
        return self.get_keys()

    def close(self) -> None:
        self._socket.close()

    def _name_the_host(self) -> None:
        """A key added with `ssh-add -h` signs only once the agent knows which host asks."""
        if proof := getattr(self._transport, "host_proof", None):
            host_key, signature = proof
            session = self._transport.session_id or b""
            fields = (b"session-bind@openssh.com", host_key, session, signature)
            is_forwarded = b"\0"
            self._send_message(_AGENT_EXTENSION + b"".join(map(string, fields)) + is_forwarded)

    def _send_message(self, msg: bytes) -> tuple[int, paramiko.Message]:
        try:
            return super()._send_message(msg)  # type: ignore[misc]
        except (OSError, struct.error) as error:
            # A late answer would be taken for the answer to the next request.
            self.close()
            raise paramiko.SSHException("The agent did not answer.") from error


class Keyring:
    """Loads each key only when it is asked for, and notes why one cannot be used."""

    def __init__(self, hop: Hop, passphrase: str) -> None:
        self._hop = hop
        self._passphrase = passphrase
        self._loaded: dict[Path, PKey | None] = {}
        self.locked: list[str] = []
        self.unusable: list[str] = []
        beside = [Path(f"{path}{end}") for path in hop.key_files for end in (".pub", "-cert.pub")]
        paths = (*hop.certificate_files, *hop.key_files, *beside)
        # The public keys and certificates that the line or the SSH config names.
        self._named = [public for path in paths if (public := _public_part(path))]

    def from_files(self) -> Iterator[Identity]:
        for path in self._hop.key_files:
            if path not in self._loaded:
                self._loaded[path] = self._load(path)
            if key := self._loaded[path]:
                yield from self.identities(str(path), key)

    def from_agent(self, agent: Agent) -> Iterator[Identity]:
        def is_named(key: paramiko.AgentKey) -> bool:
            return key.blob in self._named or certificates.key_in(key.blob) in self._named

        for key in sorted(agent.list_keys(), key=lambda key: not is_named(key)):
            if is_named(key) or not self._hop.identities_only:
                # paramiko would ask the agent for a certificate's bare key, which it may not hold.
                key.inner_key = None  # type: ignore[attr-defined]
                yield from self.identities("the agent's keys", key)

    def identities(self, source: str, key: PKey) -> Iterator[Identity]:
        """The key's certificates, and then the key."""
        for public in self._named:
            if certificates.key_in(public) == key.asbytes():
                yield Identity(source, public, key)
        yield Identity(source, key.asbytes(), key)

    def _load(self, path: Path) -> PKey | None:
        if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a closed folder)
            if path.parent != Path.home() / ".ssh" or not path.name.startswith("id_"):
                self.unusable.append(f"{path} does not exist on Tailboard's machine")
            return None
        try:
            return _private_key(path, None)
        except TypeError:
            # How `cryptography` says that a key is encrypted.
            return self._unlock(path)
        except _UNUSABLE:
            self.unusable.append(f"{path} is not a readable private key")
            return None

    def _unlock(self, path: Path) -> PKey | None:
        if not self._passphrase:
            self.locked.append(f"The key {path} is encrypted")
            return None
        try:
            return _private_key(path, self._passphrase.encode())
        except _UNUSABLE:
            self.locked.append(f"The passphrase does not open the key {path}")
            return None


def _private_key(path: Path, passphrase: bytes | None) -> PKey:
    """`cryptography` reads the file, since paramiko cannot read PKCS#8."""
    data = path.read_bytes()
    if b"BEGIN OPENSSH PRIVATE KEY" in data:
        key: object = serialization.load_ssh_private_key(data, passphrase)
    else:
        key = serialization.load_pem_private_key(data, passphrase)
    match key:
        case rsa.RSAPrivateKey():
            return paramiko.RSAKey(key=key)
        case ec.EllipticCurvePrivateKey() if key.curve.name in _CURVES:
            return paramiko.ECDSAKey(vals=(key, key.public_key()))
        case ed25519.Ed25519PrivateKey():
            form = (serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH)
            text = key.private_bytes(*form, serialization.NoEncryption()).decode()
            return paramiko.Ed25519Key.from_private_key(io.StringIO(text))
    raise ValueError("SSH has no such type of key.")


def _public_part(path: Path) -> bytes | None:
    """What a `.pub` file or a certificate holds, or the public key in an OpenSSH private key."""
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    with suppress(*_UNUSABLE):
        text = path.read_text()
        if "PRIVATE KEY-----" not in text:
            return PublicBlob.from_string(text).key_blob
        # It is stored unencrypted, after the cipher, two fields for the passphrase, and a count.
        message = paramiko.Message(base64.b64decode("".join(text.split("-----")[2:3])))
        if message.get_bytes(len(OPENSSH_AUTH_MAGIC)) == OPENSSH_AUTH_MAGIC:
            for _ in range(3):
                message.get_binary()
            message.get_int()
            return message.get_binary()
    return None
