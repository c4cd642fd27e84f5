"""An SSH connection made by paramiko, through any jump hosts."""

import errno
import logging
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import paramiko

from runs.remote import commands, hostkeys, known_hosts
from runs.remote.auth import certificates
from runs.remote.auth.userauth import Transport
from runs.remote.faults import Cause, ConnectError, quoted
from runs.remote.files import CommandResult
from runs.remote.hostkeys import Pins
from runs.remote.link import TERMINAL_TYPE, ShellStream, Stream, no_shell_over_ssh
from runs.remote.route import Hop
from runs.remote.signin import Credentials, sign_in
from runs.remote.watchdog import Watchdog

CONNECT_SECONDS = 15
# Enough in flight to fill a fast link with a long round trip.
_WINDOW_BYTES = 16 << 20
# How long to wait after a second connection was refused, since sites ban repeated tries.
_SECOND_LINK_RETRY_SECONDS = 60
_LOST = (OSError, EOFError, paramiko.SSHException)

# It logs a traceback for each failed connection, and every one is reported as a named error.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class _ExtraLinkLost(Exception):
    pass


class ParamikoLink:
    def __init__(self, route: Sequence[Hop], credentials: Credentials) -> None:
        self.name = str(route[-1])
        self._route = route
        self._credentials = credentials
        self._transports: list[Transport] = []
        self._channels: set[paramiko.Channel] = set()
        self._pins = Pins("")
        # For commands, where SFTP takes the only session that the server allows a connection.
        # There are as many as commands have run at once.
        self._extra_links: set[ParamikoLink] = set()
        self._idle_links: list[ParamikoLink] = []
        self._second_link_retry_at = 0.0

    def connect(self, pins: Pins) -> None:
        self._pins = pins
        *jumps, target = self._route
        expected = [(hop, pins.jumps.get(hop.known_as, "")) for hop in jumps]
        for hop, pinned in (*expected, (target, pins.host)):
            authority = pins.authorities.get(hop.known_as, "")
            with self._reaching(hop):
                self._handshake_pinned(hop, pinned, authority)
                self._sign_in(hop, pinned, authority)

    def scan(self, preferred_types: Sequence[str]) -> Pins:
        """The keys that the route shows now. It signs in to the jump hosts only."""
        *jumps, target = self._route
        jump_keys, authorities = {}, {}
        with closing(self):
            for hop in jumps:
                with self._reaching(hop):
                    known_types = [hostkeys.type_of(key) for key in known_hosts.look_up(hop).keys]
                    key, authority = self._handshake_unpinned(hop, known_types)
                    jump_keys[hop.known_as], authorities[hop.known_as] = key, authority
                    self._sign_in(hop, key, authority)
            with self._reaching(target):
                key, authorities[target.known_as] = self._handshake_unpinned(
                    target, preferred_types
                )
        return Pins(key, jump_keys, {name: each for name, each in authorities.items() if each})

    def open_sftp(self) -> Stream | None:
        try:
            channel = self._open_channel()
            channel.invoke_subsystem("sftp")
        except _LOST:
            return None
        return channel

    def explain_silence(self) -> None:
        if not self._is_active():
            raise ConnectError(Cause.NO_ANSWER, f"{self.name} hung up before it started SFTP")

    def open_shell(self, *, terminal: bool) -> ShellStream:
        channel = self._open_channel()
        channel.set_combine_stderr(True)
        # A server may print why it refuses and close the channel, and that text can still be read.
        with suppress(paramiko.SSHException):
            if terminal:
                channel.get_pty(TERMINAL_TYPE)
                channel.invoke_shell()
            else:
                channel.exec_command("sh")
        return channel

    def why_no_shell(self, printed: str, *, terminal: bool) -> ConnectError:
        return no_shell_over_ssh(self.name, printed, terminal=terminal)

    def run(self, command: str, timeout_seconds: float) -> CommandResult:
        try:
            with self._command_channel() as channel:
                return _run(channel, command, timeout_seconds)
        except ConnectError as error:
            problem = f"The host refused both another session and a second connection. {error}"
        except _ExtraLinkLost:
            raise ConnectionError from None
        except _LOST:
            problem = "The host refuses to run commands."
        if not self._is_active():
            raise ConnectionError
        return CommandResult(commands.REFUSED, problem)

    def close(self) -> None:
        # Outermost first: closing an inner one writes to the outer, which may be frozen.
        for transport in self._transports:
            with suppress(*_LOST):
                transport.close()
        for link in self._extra_links.copy():
            link.close()
        for channel in self._channels.copy():
            # A request made just as its channel closes would wait on this for ever.
            channel.event.set()

    def _open_channel(self) -> paramiko.Channel:
        channel = self._transports[-1].open_session()
        self._channels.add(channel)
        return channel

    def _is_active(self) -> bool:
        return self._transports[-1].is_active()

    @contextmanager
    def _command_channel(self) -> Iterator[paramiko.Channel]:
        link, channel = self._open_command_channel()
        try:
            with channel:
                yield channel
        except _LOST:
            if link is not self and not link._is_active():
                raise _ExtraLinkLost from None
            raise
        finally:
            link._channels.discard(channel)
            if link is not self:
                self._idle_links.append(link)

    def _open_command_channel(self) -> tuple["ParamikoLink", paramiko.Channel]:
        link = self
        with suppress(IndexError):
            link = self._idle_links.pop()
        # The server may still be closing the last command's session when the first request comes.
        for _ in range(2):
            with suppress(*_LOST):
                return link, link._open_channel()
        if link is not self:
            # It has ended, or a command that overran still holds its session.
            self._drop(link)
        if not self._is_active() or time.monotonic() < self._second_link_retry_at:
            raise EOFError
        link = ParamikoLink(self._route, self._credentials)
        self._extra_links.add(link)
        try:
            link.connect(self._pins)
            if not self._is_active():
                # `close` came too early to see this link.
                raise EOFError
            return link, link._open_channel()
        except (*_LOST, ConnectError):
            self._drop(link)
            self._second_link_retry_at = time.monotonic() + _SECOND_LINK_RETRY_SECONDS
            raise

    def _drop(self, link: "ParamikoLink") -> None:
        link.close()
        self._extra_links.discard(link)

    @contextmanager
    def _reaching(self, hop: Hop) -> Iterator[None]:
        watchdog = Watchdog(self.close)
        try:
            with watchdog.within(CONNECT_SECONDS):
                yield
        except (*_LOST, ConnectError) as error:
            self.close()
            if isinstance(error, ConnectError) and not watchdog.fired:
                raise
            raise _named(TimeoutError() if watchdog.fired else error, hop) from error
        finally:
            watchdog.stop()

    def _sign_in(self, hop: Hop, pinned: str, authority: str) -> None:
        def reconnect() -> Transport:
            self._transports.pop().close()
            self._handshake_pinned(hop, pinned, authority)
            return self._transports[-1]

        sign_in(self._transports[-1], hop, self._credentials, reconnect=reconnect)

    def _handshake_pinned(self, hop: Hop, pinned: str, authority: str) -> None:
        types = [hostkeys.type_of(pinned), *hostkeys.KEY_TYPES]
        key, signer = self._handshake(hop, hostkeys.preference(types, certificates=bool(authority)))
        if key != pinned and not (authority and signer == authority):
            now = hostkeys.fingerprint(key)
            raise ConnectError(Cause.NEW_KEY, f"The host key of {hop} has changed to {now}")

    def _handshake_unpinned(self, hop: Hop, preferred_types: Sequence[str]) -> tuple[str, str]:
        wanted = bool(known_hosts.authorities(hop))
        first = hostkeys.preference(preferred_types, certificates=wanted)
        return self._handshake(
            hop, first + hostkeys.preference(hostkeys.KEY_TYPES, certificates=wanted)
        )

    def _handshake(self, hop: Hop, algorithms: Sequence[str]) -> tuple[str, str]:
        """The host's key, and the authority in known_hosts that vouches for it, if one does."""
        transport = Transport(self._dial(hop), default_window_size=_WINDOW_BYTES)
        self._transports.append(transport)
        # The watchdog enforces the deadline, so that silence is not reported as a wrong answer.
        transport.banner_timeout = transport.handshake_timeout = 2 * CONNECT_SECONDS
        # Some servers show their key only in a certificate.
        others = hostkeys.preference(hostkeys.KEY_TYPES, certificates=True)
        transport.host_key_algorithms = tuple(dict.fromkeys([*algorithms, *others]))
        options = transport.get_security_options()
        # GCM needs no separate MAC, which makes it the cheapest by far.
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
        transport.start_client()
        shown = transport.get_remote_server_key()
        key = f"{shown.get_name()} {shown.get_base64()}"
        certificate = shown.public_blob.key_blob if shown.public_blob else b""
        return key, certificates.authority_of(hop, key, certificate)

    def _dial(self, hop: Hop) -> socket.socket | paramiko.Channel:
        address = (hop.address, hop.port)
        if self._transports:
            return self._transports[-1].open_channel("direct-tcpip", address, ("127.0.0.1", 0))
        try:
            connection = socket.create_connection(address, timeout=CONNECT_SECONDS * 2 / 3)
        except UnicodeError as error:
            raise socket.gaierror from error
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


def _run(channel: paramiko.Channel, command: str, timeout_seconds: float) -> CommandResult:
    def receive(wait_seconds: float) -> bytes:
        channel.settimeout(wait_seconds)
        return channel.recv(1 << 16)

    channel.set_combine_stderr(True)
    channel.exec_command(command)
    channel.shutdown_write()
    output, ended = commands.collect(receive, timeout_seconds)
    # It may have exited and left a background child holding the channel.
    if not channel.status_event.wait(commands.EXIT_GRACE_SECONDS if ended else 0):
        return commands.timed_out(output, timeout_seconds)
    if not channel.get_transport().is_active() and channel.exit_status < 0:
        raise EOFError
    return CommandResult(channel.exit_status, output)


def _named(error: Exception, hop: Hop) -> ConnectError:
    match error:
        case socket.gaierror():
            return ConnectError(Cause.DNS, f"DNS does not know the name {hop.address}")
        case ConnectionRefusedError():
            return ConnectError(Cause.CLOSED_PORT, f"{hop} is closed (connection refused)")
        case paramiko.ChannelException():
            return ConnectError(Cause.CLOSED_PORT, f"The jump host cannot connect to {hop}")
        case TimeoutError():
            return ConnectError(Cause.NO_ANSWER, f"{hop} does not answer (timed out)")
        case OSError(errno=errno.EHOSTUNREACH | errno.ENETUNREACH | errno.EADDRNOTAVAIL):
            return ConnectError(Cause.NO_ANSWER, f"There is no route to {hop}")
    reason = quoted(str(error) or "connection closed")
    return ConnectError(Cause.NOT_SSH, f"{hop} did not complete an SSH handshake ({reason})")
