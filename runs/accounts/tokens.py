"""API tokens. Only their digests are stored, so each is shown once."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from runs import crypto
from runs.accounts.models import Token, User
from runs.audit.events import record
from runs.errors import Forbidden, NotFound, TailboardError

# Recording every use would make each read a write.
_RECORD_USE_EVERY = timedelta(minutes=10)

# Every API request asks this, and compiling it in the ORM costs more than running it.
_USER_OF_TOKEN = """
    SELECT person.*, token.used_at
    FROM accounts_token token JOIN accounts_user person ON person.id = token.user_id
    WHERE token.digest = %s AND person.is_active
"""


@transaction.atomic
def create(user: User, label: str, *, actor: User | None = None) -> str:
    label = label.strip()
    if not 0 < len(label) <= 100 or not label.isprintable():
        raise TailboardError("Give the token a label: one line of up to 100 characters.")
    if not user.is_active:
        raise Forbidden(f"The user {user.name!r} is disabled, so a token would not work.")
    secret = f"tb_{secrets.token_hex(24)}"
    Token.objects.create(user=user, label=label, digest=_digest(secret), hint=secret[:7])
    record("token.created", actor=actor, subject=f"user {user.name}", detail=label)
    return secret


def user_for(token: str) -> User | None:
    digest, now = _digest(token), timezone.now()
    for user in User.objects.raw(_USER_OF_TOKEN, [digest]):
        used_at = vars(user)["used_at"]
        if used_at is None or now - used_at > _RECORD_USE_EVERY:
            Token.objects.filter(digest=digest).update(used_at=now)
        return user
    return None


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
