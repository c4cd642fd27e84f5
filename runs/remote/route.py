"""Resolves an ssh line to its jump hosts and its host, using the user's own SSH config."""

import getpass
import os
import pwd
import re
import shutil
import socket
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import paramiko

from runs.remote import commands
from runs.remote.faults import Cause, ConnectError, quoted
from runs.remote.line import SshLine, parse_destination

_MAX_JUMPS = 8
_DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]


@dataclass(frozen=True, slots=True)
class Hop:
    line: SshLine
    address: str
    port: int
    user: str
    key_files: tuple[Path, ...]
    certificate_files: tuple[Path, ...]
    # Whether the agent may offer only the keys in `key_files`.
    identities_only: bool
    agent_socket: str
    known_hosts_files: tuple[Path, ...]
    # Its name in known_hosts.
    known_as: str
    proxy_jump: str
    has_proxy_command: bool
    has_control_path: bool

    def __str__(self) -> str:
        return f"{self.address} port {self.port}"

    @property
    def certified_as(self) -> str:
        """The name that a certificate of the host must hold, which has no port."""
        return (self.address if self.known_as.startswith("[") else self.known_as).lower()


def resolve(line: SshLine, depth: int = 0) -> list[Hop]:
    """The jump hosts in order, then the host itself."""
    if depth > _MAX_JUMPS:
        raise ConnectError(
            Cause.SSH_CONFIG, f"The jump hosts of {line.host} lead back to each other in a loop"
        )
    target = _hop(line)
    if not target.proxy_jump:
        return [target]
    first, *others = map(parse_destination, target.proxy_jump.split(","))
    # As in OpenSSH, only the first jump host's own jumps count.
    return [*resolve(first, depth + 1), *map(_hop, others), target]


def ssh_command(line: SshLine, *options: str) -> list[str]:
    """The system's `ssh` for this line. `options` come first, and so win."""
    config = Path.home() / ".ssh" / "config"
    # `ssh` finds its config through the password file, but a service is often given a HOME.
    own_config = ["-F", str(config)] if _home_is_moved() and config.is_file() else []
    return ["ssh", *own_config, *options, *line.arguments(), "--", line.host]


def _home_is_moved() -> bool:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir) != Path.home()
    except KeyError:
        return True


def _hop(line: SshLine) -> Hop:
    settings = _ask_ssh(line) if shutil.which("ssh") else _read_config(line)

    def one(name: str, default: str = "") -> str:
        value = settings[name][0] if settings[name] else default
        return "" if value == "none" else value

    address, port = one("hostname", line.host), int(one("port", "22"))
    user = one("user") or getpass.getuser()
    # `ssh -G` prints key paths and jump hosts with their tokens still in them.
    tokens = {
        "%%": "%",
        "%d": str(Path.home()),
        "%h": address,
        "%i": str(os.getuid()),
        "%j": one("proxyjump"),
        "%k": one("hostkeyalias") or line.host,
        "%L": socket.gethostname().partition(".")[0],
        "%l": socket.gethostname(),
        "%n": line.host,
        "%p": str(port),
        "%r": user,
        "%u": _local_user(),
    }

    def fill_in(text: str) -> str:
        if "%C" in text and shutil.which("ssh"):
            tokens["%C"] = _connection_hash(line)
        return re.sub("%.", lambda token: tokens.get(token[0], token[0]), text)

    def expand(text: str) -> Path:
        return Path(os.path.expanduser(os.path.expandvars(fill_in(text))))  # noqa: PTH111

    # `ssh -G` leaves out a key file that is missing, but the error message must name it.
    key_files = [*line.values("IdentityFile"), *settings["identityfile"]] or _DEFAULT_KEYS
    known_hosts = [*line.values("UserKnownHostsFile"), "~/.ssh/known_hosts"]
    known_hosts += f"{one('userknownhostsfile')} {one('globalknownhostsfile')}".split()
    agent = one("identityagent", "SSH_AUTH_SOCK")
    if agent == "SSH_AUTH_SOCK":
        agent = os.environ.get("SSH_AUTH_SOCK", "")
    return Hop(
        line=line,
        address=address,
        port=port,
        user=user,
        key_files=tuple(dict.fromkeys(expand(text) for text in key_files if text != "none")),
        certificate_files=tuple(map(expand, settings["certificatefile"])),
        identities_only=one("identitiesonly") == "yes",
        agent_socket=agent and str(expand(agent)),
        known_hosts_files=tuple(dict.fromkeys(map(expand, known_hosts))),
        known_as=one("hostkeyalias") or (address if port == 22 else f"[{address}]:{port}"),
        proxy_jump=fill_in(one("proxyjump")),
        has_proxy_command=bool(one("proxycommand")),
        has_control_path=bool(one("controlpath")),
    )


def _local_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _connection_hash(line: SshLine) -> str:
    """The token `%C`. Versions of `ssh` compute it differently, so the installed one is asked."""
    return _ask_ssh(line, "-oUserKnownHostsFile=%C")["userknownhostsfile"][0]


def _ask_ssh(line: SshLine, *options: str) -> dict[str, list[str]]:
    result = commands.run_program(ssh_command(line, "-G", "-T", *options), timeout_seconds=20)
    if result.status:
        raise ConnectError(Cause.SSH_CONFIG, f"`ssh -G` failed with {quoted(result.output)}")
    settings = defaultdict(list)
    for row in result.output.splitlines():
        name, _, value = row.partition(" ")
        settings[name].append(value)
    return settings


def _read_config(line: SshLine) -> dict[str, list[str]]:
    """Where no `ssh` is installed. paramiko's reader does not follow `Include`."""
    settings = defaultdict(list)
    for name, value in line.options:
        settings[name.lower()].append(value)
    config = Path.home() / ".ssh" / "config"
    if config.is_file():
        try:
            found = paramiko.SSHConfig.from_path(str(config)).lookup(line.host)
        except (OSError, ValueError, paramiko.SSHException) as error:
            raise ConnectError(Cause.SSH_CONFIG, f"{config} cannot be read ({error})") from error
        for name, value in found.items():
            settings[name] += value if isinstance(value, list) else [value or "none"]
    return settings
