"""An SSH connection made by paramiko, through any jump hosts."""

import errno
import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import paramiko

from runs.remote import commands, hostkeys, known_hosts
from runs.remote.faults import Cause, ConnectError, quoted
from runs.remote.files import CommandResult
from runs.remote.hostkeys import Pins
from runs.remote.link import Stream
from runs.remote.route import Hop
from runs.remote.signin import Credentials, sign_in
from runs.remote.watchdog import Watchdog

CONNECT_SECONDS = 15
# Enough in flight to fill a fast link with a long round trip.
_WINDOW_BYTES = 16 << 20
_LOST = (OSError, EOFError, paramiko.SSHException)

# It logs a traceback for each failed connection, and every one is reported as a named error.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class ParamikoLink:
    def __init__(self, route: Sequence[Hop], credentials: Credentials) -> None:
        self.name = str(route[-1])
        self._route = route
        self._credentials = credentials
        self._transports: list[paramiko.Transport] = []
        self._newest_channel: paramiko.Channel | None = None

    def connect(self, pins: Pins) -> None:
        *jumps, target = self._route
        expected = [(hop, pins.jumps.get(hop.known_as, "")) for hop in jumps]
        for hop, pinned in (*expected, (target, pins.host)):
            with self._reaching(hop):
                key = self._handshake(hop, [hostkeys.type_of(pinned)])
                if key != pinned:
                    now = hostkeys.fingerprint(key)
                    raise ConnectError(Cause.NEW_KEY, f"The host key of {hop} has changed to {now}")
                sign_in(self._transports[-1], hop, self._credentials)

    def scan(self, preferred_types: Sequence[str]) -> Pins:
        """The keys that the route shows now. It signs in to the jump hosts only."""
        *jumps, target = self._route
        jump_keys = {}
        with closing(self):
            for hop in jumps:
                with self._reaching(hop):
                    known_types = [hostkeys.type_of(key) for key in known_hosts.look_up(hop).keys]
                    jump_keys[hop.known_as] = self._handshake(hop, known_types)
                    sign_in(self._transports[-1], hop, self._credentials)
            with self._reaching(target):
                return Pins(self._handshake(target, preferred_types), jump_keys)

    def open_sftp(self) -> Stream | None:
        try:
            channel = self._open_channel()
            channel.invoke_subsystem("sftp")
        except _LOST:
            return None
        return channel

    def explain_silence(self) -> None:
        if not self._transports[-1].is_active():
            raise ConnectError(Cause.NO_ANSWER, f"{self.name} hung up before it started SFTP")

    def run(self, command: str, timeout_seconds: float) -> CommandResult:
        try:
            with self._open_channel() as channel:
                return _run(channel, command, timeout_seconds)
        except _LOST:
            if not self._transports[-1].is_active():
                raise ConnectionError from None
            return CommandResult(126, "The host refuses to run commands.")

    def close(self) -> None:
        # Outermost first: closing an inner one writes to the outer, which may be frozen.
        for transport in self._transports:
            with suppress(*_LOST):
                transport.close()
        if self._newest_channel:
            # A request made just as its channel closes would wait on this for ever.
            self._newest_channel.event.set()

    def _open_channel(self) -> paramiko.Channel:
        self._newest_channel = self._transports[-1].open_session()
        return self._newest_channel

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

    def _handshake(self, hop: Hop, preferred_types: Sequence[str]) -> str:
        transport = paramiko.Transport(self._dial(hop), default_window_size=_WINDOW_BYTES)
        self._transports.append(transport)
        # The watchdog keeps the time, and tells silence from a wrong answer.
        transport.banner_timeout = transport.handshake_timeout = 2 * CONNECT_SECONDS
        options = transport.get_security_options()
        first = [name for each in preferred_types for name in hostkeys.algorithms(each)]
        options.key_types = sorted(options.key_types, key=lambda name: name not in first)
        # GCM needs no separate MAC, which makes it the cheapest by far.
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
        transport.start_client()
        key = transport.get_remote_server_key()
        return f"{key.get_name()} {key.get_base64()}"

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
