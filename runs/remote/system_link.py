"""An SSH connection made by the system's `ssh`, which brings ControlMaster and ProxyCommand."""

import base64
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from runs.remote import commands, hostkeys, known_hosts
from runs.remote.auth import certificates
from runs.remote.faults import Cause, ConnectError, quoted
from runs.remote.files import CommandResult
from runs.remote.hostkeys import Pins
from runs.remote.line import SshLine
from runs.remote.link import ShellStream, Stream, no_shell_over_ssh
from runs.remote.piped import PipedProgram
from runs.remote.route import Hop, ssh_command

_CONNECT_SECONDS = 15
_SSH_FAILED = 255
_OPTIONS = [
    "BatchMode=yes",
    f"ConnectTimeout={_CONNECT_SECONDS}",
    # Use the user's master, but never become one: their own sessions would end with ours.
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "LogLevel=ERROR",
    # Only the pinned key counts.
    "GlobalKnownHostsFile=/dev/null",
    "CheckHostIP=no",
    "UpdateHostKeys=no",
    "HashKnownHosts=no",
]
# `ssh` stores only the key of a certificate, and this makes it print the certificate too.
_PRINT_CERTIFICATE = """KnownHostsCommand=/bin/sh -c 'echo "The host shows $0" >&2' %K"""
_CAUSES = {
    "Could not resolve hostname": Cause.DNS,
    "Connection refused": Cause.CLOSED_PORT,
    "timed out|No route to host|Network is unreachable": Cause.NO_ANSWER,
    "Host key verification failed": Cause.NEW_KEY,
    r"Permission denied \((?!publickey)|Permission denied.*keyboard-int": Cause.SECOND_FACTOR,
    "Permission denied|Too many authentication failures": Cause.REFUSED_KEY,
    "kex_exchange|banner exchange|Unable to negotiate": Cause.NOT_SSH,
}


def has_master(line: SshLine) -> bool:
    """Whether the user has a ControlMaster connection open for this line."""
    if not shutil.which("ssh"):
        return False
    return commands.run_program(ssh_command(line, "-O", "check"), 5).status == 0


class SystemLink:
    def __init__(self, line: SshLine, target: Hop) -> None:
        if not shutil.which("ssh"):
            raise ConnectError(Cause.SSH_CONFIG, "This host needs `ssh`, which is not installed")
        self.name = str(target)
        self._line = line
        self._target = target
        # The host's name in the pinned file, and the name that a certificate must hold.
        self._alias = "pinned"
        self._folder = tempfile.TemporaryDirectory(prefix="tailboard-ssh-")
        self._known_hosts = Path(self._folder.name, "known_hosts")
        self._errors = Path(self._folder.name, "errors")
        self._program: PipedProgram | None = None

    def connect(self, pins: Pins) -> None:
        rows = [f"* {pins.host}"]
        authority = pins.authorities.get(self._target.known_as)
        if authority and authority in known_hosts.authorities(self._target):
            self._alias = self._target.certified_as
            rows.append(f"@cert-authority * {authority}")
            revoked = known_hosts.look_up(self._target).revoked
            rows += [f"@revoked * {key}" for key in revoked if key != pins.host]
        self._known_hosts.write_text("".join(f"{row}\n" for row in rows))

    def scan(self, preferred_types: Sequence[str]) -> Pins:
        """The key that the host shows now, learnt without signing in."""
        options = ["StrictHostKeyChecking=accept-new", "ControlPath=none"]
        options.append("PreferredAuthentications=none")
        wants_certificate = bool(known_hosts.authorities(self._target))
        if names := hostkeys.preference(preferred_types, certificates=wants_certificate):
            options.append(f"HostKeyAlgorithms=^{','.join(names)}")
        # OpenSSH has had this option since version 8.5.
        asking = ssh_command(self._line, "-G", f"-o{_PRINT_CERTIFICATE}")
        if wants_certificate and commands.run_program(asking, _CONNECT_SECONDS).status == 0:
            options.append(_PRINT_CERTIFICATE)
        with closing(self):
            result = commands.run_program([*self._ssh(*options), "true"], 2 * _CONNECT_SECONDS)
            if not self._known_hosts.exists():
                unknown = f"`ssh` to {self.name} failed with {quoted(result.output)}"
                raise self._named(result.output) or ConnectError(Cause.NO_ANSWER, unknown)
            key = " ".join(self._known_hosts.read_text().split()[1:3])
        shown = re.search(r"The host shows (AAAA(?:[\w+/=]{4})+)$", result.output, re.MULTILINE)
        certificate = base64.b64decode(shown[1]) if shown else b""
        authority = certificates.authority_of(self._target, key, certificate)
        return Pins(key, authorities={self._target.known_as: authority} if authority else {})

    def open_sftp(self) -> Stream | None:
        program, *arguments = self._ssh()
        return self._start([program, "-s", *arguments, "sftp"])

    def explain_silence(self) -> None:
        if error := self._failure():
            raise error

    def open_shell(self, *, terminal: bool) -> ShellStream:
        if terminal:
            return self._start(self._ssh("RequestTTY=force", "EscapeChar=none"))
        return self._start([*self._ssh(), "sh"])

    def why_no_shell(self, printed: str, *, terminal: bool) -> ConnectError:
        return self._failure() or no_shell_over_ssh(self.name, printed, terminal=terminal)

    def run(self, command: str, timeout_seconds: float) -> CommandResult:
        result = commands.run_program([*self._ssh(), command], timeout_seconds)
        if result.status == _SSH_FAILED and not commands.has_started(result):
            if "Session open refused" in result.output:
                # SFTP has the master's only session, and `ssh` could not sign in by itself.
                return CommandResult(commands.REFUSED, "The host allows only one session.")
            raise self._named(result.output) or ConnectionError()
        return result

    def close(self) -> None:
        if self._program:
            self._program.close()
        self._folder.cleanup()

    def _start(self, arguments: Sequence[str]) -> ShellStream:
        with self._errors.open("wb") as errors:
            self._program = PipedProgram(arguments, errors=errors)
        return self._program.socket

    def _failure(self) -> ConnectError | None:
        """`ssh` connects as SFTP or the shell starts, so this is where its failures show."""
        if self._program:
            with suppress(subprocess.TimeoutExpired):
                self._program.process.wait(commands.EXIT_GRACE_SECONDS)
        with suppress(OSError):
            return self._named(self._errors.read_text(errors="replace"))
        return None

    def _ssh(self, *options: str) -> list[str]:
        pinned = ["StrictHostKeyChecking=yes", f'UserKnownHostsFile="{self._known_hosts}"']
        pinned.append(f"HostKeyAlias={self._alias}")
        return ssh_command(self._line, *(f"-o{each}" for each in (*options, *pinned, *_OPTIONS)))

    def _named(self, output: str) -> ConnectError | None:
        for pattern, cause in _CAUSES.items():
            if match := re.search(f".*(?:{pattern}).*", output):
                return ConnectError(cause, f"`ssh` to {self.name} failed with {quoted(match[0])}")
        return None
