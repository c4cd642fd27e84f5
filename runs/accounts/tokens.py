"""API tokens. Only their digests are stored, so each is shown once."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from runs import crypto
from runs.accounts.models import Token, TokenScope, User
from runs.audit.events import record
from runs.errors import Forbidden, NotFound, TailboardError

_MAX_DAYS = 3650
# Recording every use would make each read a write.
_RECORD_USE_EVERY = timedelta(minutes=10)

# Every API request asks this, and compiling it in the ORM costs more than running it.
_USER_OF_TOKEN = """
    SELECT person.*, token.used_at, token.id AS token_id, token.label, token.scope,
        person.role = 'admin' AND token.scope = 'full'
            AND EXISTS (SELECT FROM accounts_signinpolicy WHERE admins_need_second_factor)
            AND NOT EXISTS (SELECT FROM accounts_secondfactor WHERE user_id = person.id) AS lacks
    FROM accounts_token token JOIN accounts_user person ON person.id = token.user_id
    WHERE token.digest = %s AND person.is_active
        AND (token.expires_at IS NULL OR token.expires_at > %s)
"""


@dataclass(frozen=True, slots=True)
class Bearer:
    """A valid token, with its user."""

    user: User
    id: int
    label: str
    scope: str
    # The token could approve, and its user has yet to set up a second factor that is required.
    lacks_second_factor: bool = False


def expiry_after(days: float | None) -> datetime | None:
    if days is None:
        return None
    if not 0 < days <= _MAX_DAYS:
        raise TailboardError(
            f"A token's lifetime must be more than 0 and at most {_MAX_DAYS:,} days. "
            "For a token that never expires, give none."
        )
    return timezone.now() + timedelta(days=days)


@transaction.atomic
def create(
    user: User,
    label: str,
    *,
    actor: User | None = None,
    scope: str = TokenScope.FULL,
    expires_at: datetime | None = None,
    parent: Token | None = None,
) -> str:
    if scope not in TokenScope.values:
        raise TailboardError(f"A token's scope is one of {', '.join(TokenScope.values)}.")
    label = label.strip()
    if not 0 < len(label) <= 100 or not label.isprintable():
        raise TailboardError("Give the token a label: one line of up to 100 characters.")
    if not user.is_active:
        raise Forbidden(f"The user {user.name!r} is disabled, so a token would not work.")
    secret = f"tb_{secrets.token_hex(24)}"
    if parent:
        # A program that is killed cannot revoke the token that it made for itself.
        Token.objects.filter(parent=parent, expires_at__lte=timezone.now()).delete()
    Token.objects.create(
        user=user,
        label=label,
        digest=_digest(secret),
        hint=secret[:7],
        scope=scope,
        expires_at=expires_at,
        parent=parent,
    )
    limits = [TokenScope(scope).label.lower()] if scope != TokenScope.FULL else []
    limits += [f"until {expires_at:%Y-%m-%d %H:%M} UTC"] if expires_at else []
    detail = f"{label} ({', '.join(limits)})" if limits else label
    record("token.created", actor=actor, subject=f"user {user.name}", detail=detail)
    return secret


def bearer_of(token: str) -> Bearer | None:
    digest, now = _digest(token), timezone.now()
    for user in User.objects.raw(_USER_OF_TOKEN, [digest, now]):
        row = vars(user)
        if row["used_at"] is None or now - row["used_at"] > _RECORD_USE_EVERY:
            Token.objects.filter(digest=digest).update(used_at=now)
        return Bearer(user, row["token_id"], row["label"], row["scope"], row["lacks"])
    return None


def user_for(token: str) -> User | None:
    """Whatever the token's scope, so use this only to allow a read."""
    bearer = bearer_of(token)
    return bearer.user if bearer else None


@transaction.atomic
def revoke(token_id: int, *, actor: User) -> None:
    """Users revoke their own tokens, and admins anyone's."""
    reachable = Token.objects.all() if actor.is_admin else actor.tokens.all()
    if (token := reachable.filter(pk=token_id).first()) is None:
        raise NotFound(f"You have no token {token_id}.")
    record("token.revoked", actor=actor, subject=f"user {token.user.name}", detail=token.label)
    token.delete()


def _digest(token: str) -> str:
    return crypto.digest(token.encode(errors="replace"))
