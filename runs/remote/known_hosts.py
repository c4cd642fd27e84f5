"""What the user's `known_hosts` says of a host. Tailboard never writes to it."""

import base64
import hmac
import re
from collections import defaultdict
from dataclasses import dataclass

from runs.remote.route import Hop


@dataclass(frozen=True, slots=True)
class Known:
    keys: list[str]
    revoked: list[str]


def look_up(hop: Hop) -> Known:
    """paramiko's own reader fails on markers, and knows no wildcards."""
    marked = _keys_by_marker(hop, hop.known_as)
    return Known(marked[""], marked["@revoked"])


def authorities(hop: Hop) -> list[str]:
    """The keys of the certificate authorities that may vouch for the host, but not revoked ones."""
    # As in OpenSSH, a line without a port also counts for the host's other ports.
    found = [_keys_by_marker(hop, name) for name in dict.fromkeys([hop.known_as, hop.certified_as])]
    revoked = [key for marked in found for key in marked["@revoked"]]
    return [key for marked in found for key in marked["@cert-authority"] if key not in revoked]


def _keys_by_marker(hop: Hop, name: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in hop.known_hosts_files:
        try:
            rows = path.read_text(errors="replace").splitlines() if path.is_file() else []
        except OSError:
            continue
        for fields in map(str.split, rows):
            marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
            if len(fields) >= 3 and _names(fields[0], name.lower()):
                found[marker].append(" ".join(fields[1:3]))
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
