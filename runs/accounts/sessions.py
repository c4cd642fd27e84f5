"""A user's browser sessions: listing them, and ending them."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from django.contrib.auth import HASH_SESSION_KEY, SESSION_KEY
from django.contrib.sessions.backends.base import SessionBase
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from runs import crypto
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import NotFound

# Recording every use would make each read a write.
_RECORD_USE_SECONDS = 600
_DETAILS = "details"

# The first match counts, since each browser also names the ones after it.
_BROWSERS = {
    "Edg": "Edge",
    "OPR": "Opera",
    "Firefox|FxiOS": "Firefox",
    "Chrom|CriOS": "Chrome",
    "Safari": "Safari",
}
_SYSTEMS = {
    "iPhone|iPad": "iOS",
    "Android": "Android",
    "Mac OS": "macOS",
    "CrOS": "ChromeOS",
    "Windows": "Windows",
    "Linux": "Linux",
}


@dataclass(frozen=True, slots=True)
class BrowserSession:
    """Only its id and its expiry are known of a session that began with release 0.1.0."""

    id: str
    is_current: bool
    expires_at: datetime
    browser: str
    address: str
    method: str
    signed_in_at: datetime | None
    used_at: datetime | None


def begin(session: SessionBase, user: User, *, method: str, address: str, agent: str) -> None:
    """Note how the user has signed in."""
    now = time.time()
    session[_DETAILS] = {
        "browser": browser_of(agent),
        "address": address,
        "method": method,
        "signed_in_at": now,
        "used_at": now,
    }
    # A fixed moment, or each later write would extend the session.
    session.set_expiry(datetime.fromtimestamp(now + session.get_session_cookie_age(), UTC))
    record("user.signed_in", actor=user, subject=f"user {user.name}", detail=f"{method}, {address}")


def note_use(session: SessionBase, address: str) -> None:
    details = session.get(_DETAILS)
    if details and time.time() - details["used_at"] > _RECORD_USE_SECONDS:
        session[_DETAILS] = details | {"used_at": time.time(), "address": address}


def browser_of(agent: str) -> str:
    """What a User-Agent header claims, such as "Firefox on Linux". Empty if it names neither."""
    names = (
        next((name for mark, name in known.items() if re.search(mark, agent)), "")
        for known in (_BROWSERS, _SYSTEMS)
    )
    return " on ".join(filter(None, names))


def listed(user: User, current_key: str | None) -> list[BrowserSession]:
    """The current session first, and then the one that was used last."""
    found = [
        BrowserSession(
            id=_id_of(row),
            is_current=row.pk == current_key,
            expires_at=row.expire_date,
            browser=details.get("browser", ""),
            address=details.get("address", ""),
            method=details.get("method", ""),
            signed_in_at=_moment(details.get("signed_in_at")),
            used_at=_moment(details.get("used_at")),
        )
        for row, details in _valid_sessions(user)
    ]
    return sorted(
        found, key=lambda one: (not one.is_current, -one.used_at.timestamp() if one.used_at else 0)
    )


@transaction.atomic
def end(user: User, session_id: str) -> None:
    row = next((row for row, _ in _valid_sessions(user) if _id_of(row) == session_id), None)
    if row is None:
        raise NotFound("You have no such session. It may have ended already.")
    row.delete()
    record("user.signed_out", actor=user, subject=f"user {user.name}", detail="one session")


@transaction.atomic
def end_all(user: User, *, actor: User, keep_key: str | None = None) -> None:
    keys = [row.pk for row, _ in _valid_sessions(user) if row.pk != keep_key]
    Session.objects.filter(pk__in=keys).delete()
    record("user.signed_out", actor=actor, subject=f"user {user.name}", detail="all sessions")


def invalidate(users: QuerySet[User]) -> None:
    """Unlike `end_all`, this also ends the sign-ins that are under way."""
    users.update(session_version=F("session_version") + 1)


def _valid_sessions(user: User) -> list[tuple[Session, dict]]:
    """Django keeps a session's user only inside its signed data, so all sessions are read."""
    store, owner = SessionStore(), (str(user.pk), user.get_session_auth_hash())
    unexpired = Session.objects.filter(expire_date__gt=timezone.now())
    decoded = ((row, store.decode(row.session_data)) for row in unexpired)
    return [
        (row, data.get(_DETAILS, {}))
        for row, data in decoded
        if (data.get(SESSION_KEY), data.get(HASH_SESSION_KEY)) == owner
    ]


def _id_of(row: Session) -> str:
    # Whoever knows the key itself is signed in.
    return crypto.digest(row.pk.encode())[:16]


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
