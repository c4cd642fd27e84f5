"""Entering a second factor's code at sign-in, setting one up, and removing it."""

from typing import Any

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render, resolve_url
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from dashboard.access import user_of
from dashboard.pages.accounts import admission
from dashboard.pages.accounts.account import check_current_password, needs_current_password
from runs import crypto
from runs.accounts import second_factor
from runs.accounts.models import User
from runs.accounts.throttle import Throttled
from runs.errors import TailboardError


@login_not_required
@never_cache
def enter_code(request: HttpRequest) -> HttpResponse:
    if (found := admission.waiting(request)) is None:
        if not request.user.is_authenticated:
            messages.info(request, "That sign-in has expired. Sign in again.")
        return redirect("sign_in")
    user, waiting = found
    if not second_factor.is_set_up(user):
        return _set_up_to_sign_in(request, user, waiting)
    if request.method != "POST":
        return render(request, "accounts/enter_code.html", {"person": user})
    try:
        was_recovery_code = second_factor.verify(user, request.POST.get("code", ""))
    except TailboardError as error:
        status = 429 if isinstance(error, Throttled) else 200
        context = {"person": user, "error": error}
        return render(request, "accounts/enter_code.html", context, status=status)
    admission.sign_in(request, user, waiting.method)
    if was_recovery_code:
        messages.warning(
            request,
            f"You used a recovery code, and have {second_factor.recovery_codes_left(user)} left. "
            "If you have lost your app, replace your second factor on your account's page.",
        )
    return redirect(waiting.next_page)


def _set_up_to_sign_in(
    request: HttpRequest, user: User, waiting: admission.Waiting
) -> HttpResponse:
    if request.method != "POST":
        return _setup_page(request, user, is_required=True)
    try:
        codes = second_factor.set_up(user, _offered_key(request), request.POST.get("code", ""))
    except TailboardError as error:
        return _setup_page(request, user, is_required=True, error=error)
    admission.sign_in(request, user, waiting.method)
    return _codes_page(request, codes, waiting.next_page)


@never_cache
def set_up(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if second_factor.is_set_up(user):
        return redirect("account")
    asks_password = needs_current_password(request)
    if request.method != "POST":
        return _setup_page(request, user, asks_password=asks_password)
    try:
        check_current_password(request)
        codes = second_factor.set_up(user, _offered_key(request), request.POST.get("code", ""))
    except TailboardError as error:
        return _setup_page(request, user, asks_password=asks_password, error=error)
    del request.session["offered_key"]
    auth.update_session_auth_hash(request, user)
    return _codes_page(request, codes, "account")


@require_POST
@never_cache
def renew_codes(request: HttpRequest) -> HttpResponse:
    codes = second_factor.renew_recovery_codes(user_of(request), request.POST.get("code", ""))
    return _codes_page(request, codes, "account")


@require_POST
def remove(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    second_factor.remove(user, request.POST.get("code", ""))
    if second_factor.is_required(user):
        user.refresh_from_db()
        return admission.admit(request, user, "second factor", "account")
    messages.success(request, "Your second factor is removed.")
    return redirect("account")


def _offered_key(request: HttpRequest) -> bytes:
    """It belongs to this session, so that nobody who signed in earlier has seen it."""
    if "offered_key" not in request.session:
        request.session["offered_key"] = crypto.encrypt(second_factor.new_key()).hex()
    return crypto.decrypt(bytes.fromhex(request.session["offered_key"]))


def _setup_page(request: HttpRequest, user: User, **context: Any) -> HttpResponse:
    import segno

    key = _offered_key(request)
    image = segno.make_qr(second_factor.app_url(user, key)).svg_data_uri(scale=4, light="#fff")
    context |= {"person": user, "qr_code": image, "key": second_factor.key_text(key)}
    return render(request, "accounts/set_up_second_factor.html", context)


def _codes_page(request: HttpRequest, codes: list[str], next_page: str) -> HttpResponse:
    # Render the page directly, because a redirect would have to store the codes somewhere.
    context = {"codes": "\n".join(codes), "next_url": resolve_url(next_page)}
    return render(request, "accounts/recovery_codes.html", context)
