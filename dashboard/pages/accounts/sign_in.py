"""The pages that are open to someone who is not signed in."""

import time

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from dashboard.pages.accounts.forms import NameForm, PasswordForm, SignInForm
from runs.accounts import links, passwords
from runs.accounts.models import Purpose
from runs.accounts.throttle import Throttled
from runs.alerts import mail
from runs.errors import NotFound, TailboardError

_LINK_TRUSTED_SECONDS = 3600


@login_not_required
@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    target = request.GET.get("next", "")
    if not (target.startswith("/") and url_has_allowed_host_and_scheme(target, None)):
        target = "/"
    form = SignInForm(request.POST or None)
    status = 200
    if form.is_valid():
        try:
            user = passwords.authenticate(**form.cleaned_data, client=_client(request))
            auth.login(request, user)
        except TailboardError as error:
            form.add_error(None, str(error))
            status = 429 if isinstance(error, Throttled) else 200
    if request.user.is_authenticated and not form.errors:
        return redirect(target)
    return render(request, "accounts/sign_in.html", {"form": form}, status=status)


@login_not_required
@never_cache
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        user = passwords.sign_in_by_link(secret)
    except NotFound:
        return _spent(request)
    auth.login(request, user)
    request.session["link_used_at"] = time.time()
    return redirect("/" if user.has_password else "welcome")


def came_by_link(request: HttpRequest) -> bool:
    """Such a session may set a password without the old one, which is how a user gets back in."""
    used_at: float = request.session.get("link_used_at", 0)
    return time.time() - used_at < _LINK_TRUSTED_SECONDS


@login_not_required
@never_cache
def choose_password(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        link = links.find(secret, Purpose.PASSWORD)
    except NotFound:
        return _spent(request)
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
    can_mail = mail.is_set_up()
    if asked := can_mail and form.is_valid():
        passwords.request_reset(form.cleaned_data["name"])
    context = {"form": form, "can_mail": can_mail, "asked": asked}
    return render(request, "accounts/forgot.html", context)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign_in")


def _client(request: HttpRequest) -> str:
    # The proxy adds the last entry itself. Any before it are the client's own claims.
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    if settings.SECURE_PROXY_SSL_HEADER and forwarded:
        return forwarded[:50]
    return str(request.META.get("REMOTE_ADDR", ""))


def _spent(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/link_spent.html", status=404)
