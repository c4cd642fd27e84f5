"""The requests of an SSH sign-in (RFC 4252), in the order that OpenSSH's client sends them.

paramiko's `Transport` asks for the sign-in service again before each key, and servers written in
Go then hang up. Its `ServiceRequestingTransport` asks once, but can miss a quick answer, and waits
for ever if the server hangs up first. Both sign with every key, where `ssh` first asks whether the
server would accept the key, so that the agent asks its user to confirm only that one.
"""

import queue
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import paramiko
from paramiko import common
from paramiko.auth_handler import AuthHandler
from paramiko.pkey import PKey

from runs.remote.sftp import string

_POLL_SECONDS = 0.1


class Outcome(Enum):
    SIGNED_IN = auto()
    # The server accepted this step, and requires another.
    PARTLY_SIGNED_IN = auto()
    REFUSED = auto()
    # The server would accept the key, but the agent did not sign with it.
    NOT_SIGNED = auto()


@dataclass(frozen=True, slots=True)
class _Answer:
    kind: int
    is_partial_success: bool = False


class UserAuth(AuthHandler):
    """Each method raises `EOFError` or `OSError` if the connection ends."""

    def __init__(self, transport: paramiko.Transport, user: str) -> None:
        super().__init__(transport)
        self.username = user
        # The methods with which the server last said that the sign-in can go on.
        self.methods: list[str] = []
        self._request_start = b"".join(
            [common.cMSG_USERAUTH_REQUEST, string(user.encode()), string(b"ssh-connection")]
        )
        self._answers: queue.SimpleQueue[_Answer] = queue.SimpleQueue()
        transport.auth_handler = self

    def start(self) -> Outcome:
        """Ask to be let in with no key, as a server that trusts its network allows."""
        self._ask(common.cMSG_SERVICE_REQUEST + string(b"ssh-userauth"))
        return _outcome(self._ask(self._request_start + string(b"none")))

    def offer(self, public: bytes, signer: PKey) -> Outcome:
        """Offer a public key or a certificate, and sign only if the server would accept it."""
        key_type = paramiko.Message(public).get_text()
        try:
            algorithm = self._finalize_pubkey_algorithm(key_type)  # type: ignore[attr-defined]
        except paramiko.AuthenticationException:
            # The server accepts no RSA signature that paramiko can make.
            return Outcome.REFUSED
        start = self._request_start + string(b"publickey")
        key = string(algorithm.encode()) + string(public)
        answer = self._ask(start + common.zero_byte + key)
        if answer.kind != common.MSG_USERAUTH_PK_OK:
            return _outcome(answer)
        request = start + common.one_byte + key
        signed = string(self.transport.session_id or b"") + request
        try:
            signature = signer.sign_ssh_data(signed, algorithm)
        except (OSError, paramiko.SSHException):
            return Outcome.NOT_SIGNED
        # A key from a file gives a `Message`, and the agent's gives bytes.
        return _outcome(self._ask(request + string(bytes(signature))))

    def _ask(self, request: bytes) -> _Answer:
        self.transport._send_message(paramiko.Message(request))  # type: ignore[attr-defined]
        while self.transport.is_active() or not self._answers.empty():
            with suppress(queue.Empty):
                return self._answers.get(timeout=_POLL_SECONDS)
        raise EOFError

    @property
    def _client_handler_table(self) -> dict[int, Callable[[paramiko.Message], None]]:
        kinds = (
            common.MSG_SERVICE_ACCEPT,
            common.MSG_USERAUTH_PK_OK,
            common.MSG_USERAUTH_FAILURE,
            common.MSG_USERAUTH_SUCCESS,
        )
        handlers = {kind: partial(self._receive, kind) for kind in kinds}
        return {**handlers, common.MSG_USERAUTH_BANNER: lambda message: None}

    def _receive(self, kind: int, message: paramiko.Message) -> None:
        """Runs in the transport's thread."""
        is_partial_success = False
        if kind == common.MSG_USERAUTH_SUCCESS:
            self._parse_userauth_success(message)  # type: ignore[attr-defined]
        elif kind == common.MSG_USERAUTH_FAILURE:
            self.methods, is_partial_success = message.get_list(), message.get_boolean()
        self._answers.put(_Answer(kind, is_partial_success))


class Transport(paramiko.Transport):
    # The host key algorithms to ask for, in order. paramiko alone always puts certificates last.
    host_key_algorithms: tuple[str, ...] = ()
    # The host's key or certificate, and its signature of the session.
    host_proof: tuple[bytes, bytes] | None = None
    # Whether the server ended the connection on purpose.
    was_dismissed = False
    # How often its idle thread wakes. paramiko's tenth of a second adds up over many hosts.
    _active_check_timeout = 2

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self.host_key_algorithms

    def _verify_key(self, host_key: bytes, sig: bytes) -> None:
        super()._verify_key(host_key, sig)  # type: ignore[misc]
        self.host_proof = self.host_proof or (host_key, sig)

    def _parse_disconnect(self, m: Any) -> None:
        self.was_dismissed = True


def _outcome(answer: _Answer) -> Outcome:
    if answer.kind == common.MSG_USERAUTH_SUCCESS:
        return Outcome.SIGNED_IN
    return Outcome.PARTLY_SIGNED_IN if answer.is_partial_success else Outcome.REFUSED
