"""One-time links. Only their digests are stored."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from runs import crypto
from runs.accounts.models import Link, Purpose, User
from runs.errors import NotFound

SIGN_IN_LIFETIME = timedelta(days=3)

_SPENT = "This link has been used or has expired."


def sign_in_link(user: User) -> str:
    """A link that signs in whoever opens it first. Never mail it."""
    return f"{settings.PUBLIC_URL}/sign-in/{_issue(user, Purpose.SIGN_IN, SIGN_IN_LIFETIME)}/"


def password_link(user: User, lifetime: timedelta) -> str:
    """A link to a form that sets the user's password."""
    return f"{settings.PUBLIC_URL}/sign-in/password/{_issue(user, Purpose.PASSWORD, lifetime)}/"


def find(secret: str, purpose: Purpose) -> Link:
    usable = Link.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    digest = crypto.digest(secret.encode())
    if link := usable.select_related("user").filter(digest=digest, purpose=purpose).first():
        return link
    raise NotFound(_SPENT)


@transaction.atomic
def spend(secret: str, purpose: Purpose) -> User:
    link = find(secret, purpose)
    # Of two requests at once, only one deletes the row.
    deleted, _ = Link.objects.filter(pk=link.pk).delete()
    if not deleted:
        raise NotFound(_SPENT)
    return link.user


def _issue(user: User, purpose: Purpose, lifetime: timedelta) -> str:
    now = timezone.now()
    Link.objects.filter(expires_at__lt=now).delete()
    secret = secrets.token_hex(24)
    digest = crypto.digest(secret.encode())
    Link.objects.create(user=user, purpose=purpose, digest=digest, expires_at=now + lifetime)
    return secret
