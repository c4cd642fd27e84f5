"""Signing in and out, and resetting a password. Most of these pages need no sign-in."""

from django import forms
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from dashboard.pages.accounts import admission
from runs import invitations
from runs.accounts import links, passwords, single_sign_on
from runs.accounts.models import Purpose
from runs.accounts.throttle import Throttled
from runs.alerts.backends import mail
from runs.errors import NotFound, TailboardError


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
    status, next_page = 200, admission.next_page(request)
    if form.is_valid():
        try:
            user = passwords.authenticate(
                **form.cleaned_data, client=admission.client_address(request)
            )
            return admission.admit(request, user, "password", next_page)
        except TailboardError as error:
            form.add_error(None, str(error))
            status = 429 if isinstance(error, Throttled) else 200
    if request.user.is_authenticated and not form.errors:
        return redirect(next_page)
    context = {"form": form, "provider": single_sign_on.provider(), "next_page": next_page}
    return render(request, "accounts/sign_in.html", context, status=status)


@login_not_required
@never_cache
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        user = passwords.sign_in_by_link(secret)
    except NotFound:
        return _link_expired(request)
    next_page = admission.next_page(request) if user.has_password else "welcome"
    return admission.admit(request, user, admission.BY_LINK, next_page)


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
            user = passwords.set_by_link(secret, form.cleaned_data["password"])
            return admission.admit(request, user, "emailed link", "/")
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


def _link_expired(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/link_expired.html", status=404)
