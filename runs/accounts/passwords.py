"""Signing in by password, and the mail that lets a user choose one."""

from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import QuerySet

from runs.accounts import links, throttle, users
from runs.accounts.models import Purpose, User
from runs.alerts import mail, notices
from runs.audit.events import record
from runs.errors import TailboardError

GUESSES_FROM_ONE_ADDRESS = 5
GUESSES_IN_ALL = 50

_INVITATION_DAYS = 7
_RESET_MAILS = 3


def authenticate(name: str, password: str, *, client: str) -> User:
    """The user with this name or email address, and this password."""
    matches = list(_known_as(name)[:2])
    user = matches[0] if len(matches) == 1 else None
    who = user.name if user else name.strip().lower()
    # The lower limit is per client, so that a stranger cannot lock a user out with a few guesses.
    limits = {f"sign in {who} {client}": GUESSES_FROM_ONE_ADDRESS, f"sign in {who}": GUESSES_IN_ALL}
    for what, limit in limits.items():
        throttle.attempt(what, limit=limit)
    if user is None or not user.has_password:
        # Take as long as a real check, so that timing does not tell which names exist.
        make_password(password)
    elif user.check_password(password):
        for what in limits:
            throttle.forget(what)
        record("user.signed_in", actor=user, subject=f"user {user.name}", detail=client)
        return user
    else:
        record("user.sign_in_failed", actor=None, subject=f"user {user.name}", detail=client)
    raise TailboardError("That name and password do not match.")


@transaction.atomic
def sign_in_by_link(secret: str) -> User:
    user = links.spend(secret, Purpose.SIGN_IN)
    record("user.signed_in", actor=user, subject=f"user {user.name}", detail="one-time link")
    return user


@transaction.atomic
def set_by_link(secret: str, password: str) -> User:
    """A password that is refused leaves the link usable."""
    user = links.spend(secret, Purpose.PASSWORD)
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


@transaction.atomic
def invite(user: User, *, actor: User) -> None:
    if not (user.email and user.is_active):
        raise TailboardError(f"{user.name} must be enabled and have an address to be invited.")
    if not mail.is_set_up():
        raise TailboardError("Email is not set up: hand over a one-time sign-in link instead.")
    notices.notify_privately(
        user,
        subject=f"{actor.name} invites you to Tailboard",
        lines=[
            f"Your name there is {user.name}, and your role is {user.role}.",
            f"Choose a password within {_INVITATION_DAYS} days to sign in.",
        ],
        link=links.password_link(user, timedelta(days=_INVITATION_DAYS)),
    )
    record("user.invited", actor=actor, subject=f"user {user.name}", detail=user.email)


def request_reset(name: str) -> None:
    """Mail a link to whoever has this name or address. The caller never learns if anyone does."""
    for user in _known_as(name).exclude(email=""):
        try:
            throttle.attempt(f"reset {user.name}", limit=_RESET_MAILS)
        except throttle.Throttled:
            continue
        with transaction.atomic():
            notices.notify_privately(
                user,
                subject="Choose a new password",
                lines=[
                    f"Someone asked to reset the password of {user.name}.",
                    "The link works for an hour. If it was not you, ignore this message.",
                ],
                link=links.password_link(user, timedelta(hours=1)),
            )
            record("user.reset_requested", actor=None, subject=f"user {user.name}")


def _known_as(name: str) -> QuerySet[User]:
    name = name.strip()
    active = User.objects.filter(is_active=True)
    if not name or not name.isprintable():
        return active.none()
    by_name = active.filter(name__iexact=name)
    return by_name if by_name.exists() else active.filter(email__iexact=name)
