"""Host keys, as `TYPE BASE64`, and what the user's `known_hosts` says of them."""

import base64
import hashlib
import hmac
import re
from dataclasses import dataclass, field

from runs.remote.faults import Cause, ConnectError
from runs.remote.route import Hop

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


@dataclass(frozen=True, slots=True)
class Known:
    keys: list[str]
    revoked: list[str]


def type_of(key: str) -> str:
    return key.partition(" ")[0]


def algorithms(key_type: str) -> list[str]:
    return ["rsa-sha2-512", "rsa-sha2-256"] if key_type == "ssh-rsa" else [key_type]


def fingerprint(key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def changed(hop: Hop, key: str) -> ConnectError:
    return ConnectError(
        Cause.NEW_KEY, f"The host key of {hop} has changed, and is now {fingerprint(key)}"
    )


def known(hop: Hop) -> Known:
    """paramiko's own reader fails on markers, and knows no wildcards."""
    found = Known([], [])
    for path in hop.known_hosts_files:
        try:
            rows = path.read_text(errors="replace").splitlines() if path.is_file() else []
        except OSError:
            continue
        for fields in map(str.split, rows):
            marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
            if len(fields) < 3 or not _names(fields[0], hop.known_as.lower()):
                continue
            if marker == "@revoked":
                found.revoked.append(" ".join(fields[1:3]))
            elif not marker:
                found.keys.append(" ".join(fields[1:3]))
    return found


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            salt, hashed = map(base64.b64decode, patterns[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == hashed
    matching = [each for each in patterns.lower().split(",") if _matches(each.lstrip("!"), name)]
    return bool(matching) and not any(each.startswith("!") for each in matching)


def _matches(pattern: str, name: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return pattern == name
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name))
