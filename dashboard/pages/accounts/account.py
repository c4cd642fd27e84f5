"""A user's own account: the first sign-in, their email address, password and sessions."""

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from dashboard.access import user_of
from dashboard.pages.accounts.admission import came_by_link
from dashboard.pages.accounts.sign_in import new_password_field
from dashboard.pages.alerts.delivery import MailServerForm
from runs.accounts import passwords, second_factor, sessions, single_sign_on, users
from runs.alerts.backends import mail
from runs.errors import TailboardError
from runs.hosts import grants


class WelcomeForm(forms.Form):
    password = new_password_field("Password")
    email = forms.EmailField(label="Email address", help_text="Your alerts go here.")


@never_cache
def welcome(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if user.has_password or not single_sign_on.passwords_work_for(user):
        return redirect("account")
    form = WelcomeForm(request.POST or None, initial={"email": user.email})
    asks_server = user.is_admin and not mail.is_set_up()
    server_form = MailServerForm(request.POST or None) if asks_server else None
    if form.is_valid() and (server_form is None or server_form.is_valid()):
        try:
            with transaction.atomic():
                if server_form and (server := server_form.server()):
                    mail.set_server(server, actor=user)
                users.change(user, actor=user, email=form.cleaned_data["email"])
                users.set_password(user, form.cleaned_data["password"])
        except TailboardError as error:
            form.add_error(None, str(error))
        else:
            update_session_auth_hash(request, user)
            return _send_first_test(request)
    return render(request, "accounts/welcome.html", {"form": form, "server_form": server_form})


def _send_first_test(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if not (user.is_admin and mail.is_set_up()):
        return redirect("/")
    try:
        mail.send_test(user)
    except TailboardError as error:
        messages.error(request, f"Your account is saved, but the test message failed. {error}")
        return redirect("alert_delivery")
    messages.success(request, f"A test message was sent to {user.email}.")
    return redirect("/")


def account(request: HttpRequest, new_token: str = "") -> HttpResponse:
    user = user_of(request)
    context = {
        "tokens": user.tokens.order_by("-pk"),
        "grants": grants.held_by(user),
        "asks_password": needs_current_password(request),
        "new_token": new_token,
        "passwords_work": single_sign_on.passwords_work_for(user),
        "has_second_factor": second_factor.is_set_up(user),
        "needs_second_factor": second_factor.is_required(user),
        "recovery_codes_left": second_factor.recovery_codes_left(user),
        "provider": single_sign_on.provider(),
        "identity": single_sign_on.identity_of(user),
        "sessions": sessions.listed(user, request.session.session_key),
    }
    return render(request, "accounts/account.html", context)


@require_POST
def set_address(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    # Whoever controls the address can reset the password, so changing it needs the password.
    check_current_password(request)
    users.change(user, actor=user, email=request.POST.get("email", ""))
    messages.success(request, "Your email address is saved.")
    return redirect("account")


@require_POST
def set_password(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    check_current_password(request)
    users.set_password(user, request.POST.get("password", ""))
    update_session_auth_hash(request, user)
    request.session.pop("link_used_at", None)
    messages.success(request, "Your password is changed, and you are signed out everywhere else.")
    return redirect("account")


@require_POST
def end_session(request: HttpRequest, session_id: str) -> HttpResponse:
    sessions.end(user_of(request), session_id)
    messages.success(request, "The session is ended.")
    return redirect("account")


@require_POST
def end_other_sessions(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    sessions.end_all(user, actor=user, keep_key=request.session.session_key)
    messages.success(request, "You are signed out everywhere else.")
    return redirect("account")


def needs_current_password(request: HttpRequest) -> bool:
    return user_of(request).has_password and not came_by_link(request)


def check_current_password(request: HttpRequest) -> None:
    if needs_current_password(request):
        passwords.confirm(user_of(request), request.POST.get("current", ""))
