"""Signing in by password or by a one-time link, and setting a password by a link."""

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import Case, Q, QuerySet, When

from runs.accounts import links, single_sign_on, throttle, users
from runs.accounts.models import Purpose, User
from runs.audit.events import record
from runs.errors import TailboardError

GUESSES_FROM_ONE_ADDRESS = 5
GUESSES_IN_ALL = 50
# Checking a password is slow on purpose, so one sign-in checks at most this many users.
_MAX_CANDIDATES = 10


def authenticate(name: str, password: str, *, client: str) -> User:
    """The user with this name or email address, and this password.

    Users can share an address, so the password is tried on each of them.
    """
    candidates = [user for user in users_known_as(name) if user.has_password][:_MAX_CANDIDATES]
    if not candidates:
        _count_guess(name.strip().lower(), client)
        # Take as long as a real check, so that timing does not tell which names exist.
        make_password(password)
    refusal = TailboardError("That name and password do not match.")
    tried = []
    for user in candidates:
        try:
            counters = _count_guess(user.name, client)
        except throttle.Throttled as throttled:
            refusal = throttled
            continue
        if user.check_password(password):
            # Only this user's count starts again, so that guesses at the others stay limited.
            for counter in counters:
                throttle.forget(counter)
            _require_passwords_on(user)
            return user
        tried.append(user)
    for user in tried:
        record("user.sign_in_failed", actor=None, subject=f"user {user.name}", detail=client)
    raise refusal


def _count_guess(who: str, client: str) -> list[str]:
    """Count one guess, or raise `Throttled`. Returns the names of the counters."""
    # The lower limit is per client, so that a stranger cannot lock a user out with a few guesses.
    limits = {f"sign in {who} {client}": GUESSES_FROM_ONE_ADDRESS, f"sign in {who}": GUESSES_IN_ALL}
    for counter, limit in limits.items():
        throttle.attempt(counter, limit=limit)
    return list(limits)


def _require_passwords_on(user: User) -> None:
    if not single_sign_on.passwords_work_for(user):
        raise TailboardError(
            "Passwords are turned off here: use single sign-on, or ask an admin for a sign-in link."
        )


def sign_in_by_link(secret: str) -> User:
    return links.spend(secret, Purpose.SIGN_IN)


@transaction.atomic
def set_by_link(secret: str, password: str) -> User:
    """A password that is refused leaves the link usable."""
    user = links.spend(secret, Purpose.PASSWORD)
    _require_passwords_on(user)
    users.set_password(user, password)
    return user


def confirm(user: User, password: str) -> None:
    """Refuse unless this is the user's password."""
    throttle.attempt(f"confirm {user.name}", limit=GUESSES_FROM_ONE_ADDRESS)
    if not user.check_password(password.encode(errors="replace").decode()):
        raise TailboardError("That is not your current password.")
    throttle.forget(f"confirm {user.name}")


@transaction.atomic
def issue_sign_in_link(user: User, *, actor: User | None) -> str:
    if not user.is_active:
        raise TailboardError(f"The user {user.name!r} is disabled, so a link would not work.")
    record("user.link_issued", actor=actor, subject=f"user {user.name}")
    return links.sign_in_link(user)


def users_known_as(name: str) -> QuerySet[User]:
    """The user with this name, then those with this address, oldest first."""
    name = name.strip()
    active = User.objects.filter(is_active=True)
    if not name or not name.isprintable():
        return active.none()
    named = Q(name__iexact=name)
    found = active.filter(named | Q(email__iexact=name))
    return found.order_by(Case(When(named, then=0), default=1), "pk")
