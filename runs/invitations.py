"""Emails that let a user choose a password: an invitation, or a password reset."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction

from runs.accounts import links, single_sign_on, throttle
from runs.accounts.models import User
from runs.accounts.passwords import users_known_as
from runs.alerts import outbox
from runs.alerts.backends import mail
from runs.audit.events import record
from runs.errors import TailboardError

_INVITATION_DAYS = 7
_RESET_MAILS = 3


@transaction.atomic
def invite(user: User, *, actor: User) -> None:
    if not (user.email and user.is_active):
        raise TailboardError(
            f"{user.name} must be enabled and have an email address to be invited."
        )
    if not mail.is_set_up():
        raise TailboardError("Email is not set up: hand over a one-time sign-in link instead.")
    if single_sign_on.passwords_work_for(user):
        how = f"Choose a password within {_INVITATION_DAYS} days to sign in."
        link = links.password_link(user, timedelta(days=_INVITATION_DAYS))
    else:
        how = f"Sign in with {single_sign_on.require_provider().name} as {user.email}."
        link = f"{settings.PUBLIC_URL}/sign-in/"
    outbox.notify_privately(
        user,
        subject=f"{actor.name} invites you to Tailboard",
        lines=[f"Your user name is {user.name}, and your role is {user.role}.", how],
        link=link,
    )
    record("user.invited", actor=actor, subject=f"user {user.name}", detail=user.email)


def request_reset(name: str) -> None:
    """Mail a link to whoever has this name or address. The caller never learns if anyone does."""
    for user in filter(single_sign_on.passwords_work_for, users_known_as(name).exclude(email="")):
        try:
            throttle.attempt(f"reset {user.name}", limit=_RESET_MAILS)
        except throttle.Throttled:
            continue
        with transaction.atomic():
            outbox.notify_privately(
                user,
                subject="Choose a new password",
                lines=[
                    f"Someone asked to reset the password of {user.name}.",
                    "The link works for an hour. If it was not you, ignore this message.",
                ],
                link=links.password_link(user, timedelta(hours=1)),
            )
            record("user.reset_requested", actor=None, subject=f"user {user.name}")
