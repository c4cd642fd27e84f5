"""Signing in to a host: key files, certificates, the instance's own key, then the agent."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain

import paramiko
from paramiko.pkey import PKey

from runs.remote.auth.keyring import Agent, Identity, Keyring
from runs.remote.auth.userauth import Outcome, UserAuth
from runs.remote.faults import Cause, ConnectError
from runs.remote.route import Hop

# By user, address and port: the key that was reached only on a second connection. It is offered
# first from then on, since sites ban an address that often runs out of tries.
_hard_to_reach_keys: dict[tuple[str, str, int], bytes] = {}


@dataclass(frozen=True, slots=True)
class Credentials:
    own_key: PKey | None = None
    passphrase: str = field(default="", repr=False)


class _OutOfTries(Exception):
    pass


def sign_in(
    transport: paramiko.Transport,
    hop: Hop,
    credentials: Credentials,
    *,
    reconnect: Callable[[], paramiko.Transport] | None = None,
) -> None:
    """If the host allows no more tries, `reconnect` is called once, for the keys that remain."""
    attempt = _SignIn(hop, credentials)
    try:
        try:
            attempt.run(transport, agent_first=False)
        except _OutOfTries:
            if reconnect is None:
                raise
            # This is the order of `ssh`, so a key that `ssh` reaches in time is reached here too.
            attempt.run(reconnect(), agent_first=True)
    except _OutOfTries:
        raise attempt.failure(out_of_tries=True) from None


class _SignIn:
    def __init__(self, hop: Hop, credentials: Credentials) -> None:
        self._hop = hop
        self._account = (hop.user, hop.address, hop.port)
        self._own_key = credentials.own_key
        self._keyring = Keyring(hop, credentials.passphrase)
        self._refused: set[bytes] = set()
        self._tried_sources: dict[str, None] = {}
        self._agent_declined = False
        self._needs_second_key = False

    def run(self, transport: paramiko.Transport, *, agent_first: bool) -> None:
        auth = UserAuth(transport, self._hop.user)
        refused_before = len(self._refused)
        try:
            with closing(Agent(self._hop.agent_socket, transport)) as agent:
                if auth.start() == Outcome.SIGNED_IN:
                    return
                accepted = self._offer_each(auth, self._identities(agent, agent_first))
        except (EOFError, OSError):
            # After a refusal, hanging up is how a server says that there were too many tries.
            dismissed = self._tried_sources and getattr(transport, "was_dismissed", False)
            if dismissed or len(self._refused) > refused_before:
                raise _OutOfTries from None
            raise ConnectError(Cause.NO_ANSWER, f"{self._hop} hung up during the sign-in") from None
        if agent_first:
            _hard_to_reach_keys[self._account] = accepted

    def failure(self, *, out_of_tries: bool = False) -> ConnectError:
        hop = self._hop
        if self._agent_declined:
            problem = f"{hop} would accept a key from the SSH agent, but the agent declined to sign"
            return ConnectError(Cause.DECLINED_KEY, problem)
        if self._keyring.locked:
            problem = f"{self._keyring.locked[0]}, and {hop} accepted no other key"
            return ConnectError(Cause.LOCKED_KEY, problem)
        if self._needs_second_key:
            return ConnectError(
                Cause.SECOND_FACTOR, f"{hop} accepted one key, and asks for another"
            )
        notes = [f"tried {', '.join(self._tried_sources) or 'none'}", *self._keyring.unusable]
        if out_of_tries:
            notes.append("the host allows no more tries")
        problem = f"{hop} refused every key for {hop.user} ({'; '.join(notes)})"
        return ConnectError(Cause.REFUSED_KEY, problem)

    def _identities(self, agent: Agent, agent_first: bool) -> Iterable[Identity]:
        keyring = self._keyring
        files, held = keyring.from_files(), keyring.from_agent(agent)
        own = keyring.identities("Tailboard's own key", self._own_key) if self._own_key else ()
        # Servers allow few tries, and an agent may hold many keys.
        identities = chain(held, files, own) if agent_first else chain(files, own, held)
        if first := _hard_to_reach_keys.get(self._account):
            return sorted(identities, key=lambda identity: identity.public != first)
        return identities

    def _offer_each(self, auth: UserAuth, identities: Iterable[Identity]) -> bytes:
        """Returns the public key that completed the sign-in."""
        accepted: set[bytes] = set()
        self._require_key_method(auth)
        for identity in identities:
            if identity.public in self._refused or identity.public in accepted:
                continue
            self._tried_sources[identity.source] = None
            match auth.offer(identity.public, identity.signer):
                case Outcome.SIGNED_IN:
                    return identity.public
                case Outcome.PARTLY_SIGNED_IN:
                    accepted.add(identity.public)
                    self._needs_second_key = True
                case Outcome.REFUSED:
                    self._refused.add(identity.public)
                case Outcome.NOT_SIGNED:
                    self._agent_declined = True
            self._require_key_method(auth)
        raise self.failure()

    def _require_key_method(self, auth: UserAuth) -> None:
        if "publickey" not in auth.methods:
            methods = " or ".join(name for name in auth.methods if name.isprintable())[:100]
            problem = f"{self._hop} asks for more than a key ({methods})"
            raise ConnectError(Cause.SECOND_FACTOR, problem)
