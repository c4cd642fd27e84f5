"""Signing in and out, and resetting a password. Most of these pages need no sign-in."""

import time

from django import forms
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from runs import invitations
from runs.accounts import links, passwords
from runs.accounts.models import Purpose
from runs.accounts.throttle import Throttled
from runs.alerts.backends import mail
from runs.errors import NotFound, TailboardError

_LINK_TRUSTED_SECONDS = 3600


def new_password_field(label: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        strip=False,
        max_length=1000,
        help_text="At least 8 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )


class NameForm(forms.Form):
    name = forms.CharField(
        label="Name or email address",
        max_length=254,
        widget=forms.TextInput(
            {"autocomplete": "username", "autocapitalize": "none", "autofocus": True}
        ),
    )


class SignInForm(NameForm):
    password = forms.CharField(
        strip=False,
        max_length=1000,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )


class PasswordForm(forms.Form):
    password = new_password_field("New password")


@login_not_required
@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    form = SignInForm(request.POST or None)
    status = 200
    if form.is_valid():
        try:
            user = passwords.authenticate(**form.cleaned_data, client=_client_address(request))
            auth.login(request, user)
        except TailboardError as error:
            form.add_error(None, str(error))
            status = 429 if isinstance(error, Throttled) else 200
    if request.user.is_authenticated and not form.errors:
        return redirect(_next_page(request))
    return render(request, "accounts/sign_in.html", {"form": form}, status=status)


@login_not_required
@never_cache
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        user = passwords.sign_in_by_link(secret)
    except NotFound:
        return _link_expired(request)
    auth.login(request, user)
    request.session["link_used_at"] = time.time()
    return redirect(_next_page(request) if user.has_password else "welcome")


def _next_page(request: HttpRequest) -> str:
    target = request.GET.get("next", "")
    is_own = target.startswith("/") and url_has_allowed_host_and_scheme(target, None)
    return target if is_own else "/"


def came_by_link(request: HttpRequest) -> bool:
    """A user who just signed in by link may set a password without the old, forgotten one."""
    used_at: float = request.session.get("link_used_at", 0)
    return time.time() - used_at < _LINK_TRUSTED_SECONDS


@login_not_required
@never_cache
def choose_password(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        link = links.find(secret, Purpose.PASSWORD)
    except NotFound:
        return _link_expired(request)
    form = PasswordForm(request.POST or None)
    if form.is_valid():
        try:
            auth.login(request, passwords.set_by_link(secret, form.cleaned_data["password"]))
            return redirect("/")
        except TailboardError as error:
            form.add_error("password", str(error))
    return render(request, "accounts/choose_password.html", {"form": form, "person": link.user})


@login_not_required
def forgot(request: HttpRequest) -> HttpResponse:
    form = NameForm(request.POST or None)
    can_mail, mail_fails = mail.is_set_up(), bool(mail.last_error())
    if asked := can_mail and form.is_valid():
        invitations.request_reset(form.cleaned_data["name"])
    context = {"form": form, "can_mail": can_mail, "asked": asked, "mail_fails": mail_fails}
    return render(request, "accounts/forgot.html", context)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign_in")


def _client_address(request: HttpRequest) -> str:
    # The proxy adds the last entry itself. Any before it are the client's own claims.
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    if settings.SECURE_PROXY_SSL_HEADER and forwarded:
        return forwarded[:50]
    return str(request.META.get("REMOTE_ADDR", ""))


def _link_expired(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/link_expired.html", status=404)
