"""Turns a first proof of who someone is into a session. Every way of signing in ends here."""

import time
from dataclasses import asdict, dataclass

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from runs.accounts import second_factor, sessions
from runs.accounts.models import User

BY_LINK = "one-time link"

_WAIT_SECONDS = 900
_LINK_TRUSTED_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Waiting:
    """A sign-in that still needs its second factor. Until then, the session has no user."""

    user_id: int
    # It changes with the password, and when the user's sessions are ended.
    auth_hash: str
    method: str
    next_page: str
    until: float


def admit(request: HttpRequest, user: User, method: str, next_page: str) -> HttpResponse:
    if not (second_factor.is_set_up(user) or second_factor.is_required(user)):
        sign_in(request, user, method)
        return redirect(next_page)
    # Nobody who knew this browser's session may share the proof.
    request.session.flush()
    until = time.time() + _WAIT_SECONDS
    request.session["waiting"] = asdict(
        Waiting(user.pk, user.get_session_auth_hash(), method, next_page, until)
    )
    request.session.set_expiry(_WAIT_SECONDS)
    return redirect("enter_code")


def waiting(request: HttpRequest) -> tuple[User, Waiting] | None:
    if "waiting" not in request.session:
        return None
    found = Waiting(**request.session["waiting"])
    user = User.objects.filter(pk=found.user_id, is_active=True).first()
    if user and user.get_session_auth_hash() == found.auth_hash and time.time() < found.until:
        return user, found
    return None


def sign_in(request: HttpRequest, user: User, method: str) -> None:
    """Only for a user who has given every proof that they need."""
    request.session.flush()
    auth.login(request, user)
    agent = request.headers.get("User-Agent", "")
    sessions.begin(
        request.session, user, method=method, address=client_address(request), agent=agent
    )
    if method == BY_LINK:
        request.session["link_used_at"] = time.time()


def came_by_link(request: HttpRequest) -> bool:
    """A user who just signed in by link may set a password without the old, forgotten one."""
    used_at: float = request.session.get("link_used_at", 0)
    return time.time() - used_at < _LINK_TRUSTED_SECONDS


def next_page(request: HttpRequest) -> str:
    target = request.GET.get("next", "")
    is_own = target.startswith("/") and url_has_allowed_host_and_scheme(target, None)
    return target if is_own else "/"


def client_address(request: HttpRequest) -> str:
    # The proxy adds the last entry itself. Any before it are the client's own claims.
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    if settings.SECURE_PROXY_SSL_HEADER and forwarded:
        return forwarded[:50]
    return str(request.META.get("REMOTE_ADDR", ""))
