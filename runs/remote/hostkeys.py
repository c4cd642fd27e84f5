"""Host keys, as `TYPE BASE64`."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

KEY_TYPES = (
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "ssh-rsa",
)


@dataclass(frozen=True, slots=True)
class Pins:
    host: str
    # By each jump host's `known_as`.
    jumps: dict[str, str] = field(default_factory=dict)
    # By `known_as`: the certificate authority that may vouch for other keys of that host.
    authorities: dict[str, str] = field(default_factory=dict)


def type_of(key: str) -> str:
    return key.partition(" ")[0]


def algorithms(key_type: str) -> list[str]:
    return ["rsa-sha2-512", "rsa-sha2-256"] if key_type == "ssh-rsa" else [key_type]


def preference(key_types: Sequence[str], *, certificates: bool) -> list[str]:
    """The algorithms for these types of key, after their certificates' if those are wanted."""
    plain = [name for each in key_types if each in KEY_TYPES for name in algorithms(each)]
    return [f"{name}-cert-v01@openssh.com" for name in plain if certificates] + plain


def fingerprint(key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"
