"""An admin's pages for other people's accounts."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from runs import invitations
from runs.accounts import passwords, second_factor, sessions, single_sign_on, tokens, users
from runs.accounts.models import Role, User
from runs.alerts import delivery
from runs.alerts.backends import mail
from runs.errors import TailboardError
from runs.hosts import grants, registry
from runs.hosts.models import Host

_PAGE_SIZE = 100


class UserForm(forms.Form):
    name = forms.CharField(max_length=150)
    email = forms.EmailField(label="Email address", required=False)
    role = forms.ChoiceField(choices=Role.choices)


@never_cache
@role_required(Role.ADMIN)
def listing(request: HttpRequest) -> HttpResponse:
    form = UserForm(request.POST or None)
    if form.is_valid():
        try:
            return _add(request, form)
        except TailboardError as error:
            form.add_error(None, str(error))
    page = Paginator(User.objects.order_by("name"), _PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": page, "form": form, "can_mail": mail.is_set_up()}
    return render(request, "accounts/users.html", context)


@transaction.atomic
def _add(request: HttpRequest, form: UserForm) -> HttpResponse:
    actor = user_of(request)
    person = users.add(**form.cleaned_data, actor=actor)
    if person.email and mail.is_set_up():
        return _invite(request, person)
    return _page(request, person, passwords.issue_sign_in_link(person, actor=actor))


@role_required(Role.ADMIN)
def user(request: HttpRequest, name: str) -> HttpResponse:
    person = users.get_user(name)
    if request.method != "POST":
        return _page(request, person)
    users.change(
        person,
        actor=user_of(request),
        role=request.POST.get("role", ""),
        email=request.POST.get("email", ""),
        is_active="is_active" in request.POST,
    )
    messages.success(request, f"{person.name} is saved.")
    return redirect("account") if person == request.user else redirect("user", name)


def _page(request: HttpRequest, person: User, link: str = "") -> HttpResponse:
    context = {
        "person": person,
        "latest_email": delivery.latest_email_to(person),
        "link": link,
        "has_second_factor": second_factor.is_set_up(person),
        "identity": single_sign_on.identity_of(person),
        "session_count": len(sessions.listed(person, None)),
        "roles": Role.choices,
        "tokens": person.tokens.order_by("-pk"),
        "grants": grants.held_by(person),
        "hosts": Host.objects.order_by("name"),
        "can_mail": mail.is_set_up(),
    }
    return render(request, "accounts/user.html", context)


@role_required(Role.ADMIN)
def latest_email(request: HttpRequest, name: str) -> HttpResponse:
    context = {"latest_email": delivery.latest_email_to(users.get_user(name))}
    return render(request, "accounts/latest_email.html", context)


@require_POST
@role_required(Role.ADMIN)
def invite(request: HttpRequest, name: str) -> HttpResponse:
    return _invite(request, users.get_user(name))


def _invite(request: HttpRequest, person: User) -> HttpResponse:
    invitations.invite(person, actor=user_of(request))
    queued = f"The invitation to {person.email} is queued."
    if error := mail.last_error():
        messages.warning(request, f"{queued} The last email could not be sent: {error}")
    else:
        messages.info(request, f"{queued} This page shows when it has been sent.")
    return redirect("user", person.name)


@require_POST
@never_cache
@role_required(Role.ADMIN)
def make_link(request: HttpRequest, name: str) -> HttpResponse:
    person = users.get_user(name)
    return _page(request, person, passwords.issue_sign_in_link(person, actor=user_of(request)))


@require_POST
@role_required(Role.ADMIN)
def end_sessions(request: HttpRequest, name: str) -> HttpResponse:
    sessions.end_all(users.get_user(name), actor=user_of(request))
    messages.success(request, f"{name} is signed out everywhere.")
    return redirect("user", name)


@require_POST
@role_required(Role.ADMIN)
def reset_second_factor(request: HttpRequest, name: str) -> HttpResponse:
    second_factor.reset(users.get_user(name), actor=user_of(request))
    messages.success(request, f"The second factor of {name} is removed.")
    return redirect("user", name)


@require_POST
@role_required(Role.ADMIN)
def disconnect(request: HttpRequest, name: str) -> HttpResponse:
    single_sign_on.disconnect(users.get_user(name), actor=user_of(request))
    messages.success(request, f"{name} is disconnected from single sign-on.")
    return redirect("user", name)


@require_POST
@role_required(Role.ADMIN)
def remove(request: HttpRequest, name: str) -> HttpResponse:
    users.remove(users.get_user(name), actor=user_of(request))
    messages.success(request, f"{name} is removed.")
    return redirect("users")


@require_POST
@role_required(Role.ADMIN)
def grant(request: HttpRequest, name: str) -> HttpResponse:
    host = registry.named(request.POST.get("host", ""))
    grants.grant(users.get_user(name), host, request.POST.get("folder", ""), actor=user_of(request))
    return redirect("user", name)


@require_POST
@role_required(Role.ADMIN)
def withdraw(request: HttpRequest, name: str, grant_id: int) -> HttpResponse:
    grants.withdraw(users.get_user(name), grant_id, actor=user_of(request))
    return redirect("user", name)


@require_POST
@role_required(Role.ADMIN)
def revoke_token(request: HttpRequest, name: str, token_id: int) -> HttpResponse:
    person = users.get_user(name)
    tokens.revoke(token_id, actor=user_of(request))
    messages.success(request, "The token is revoked.")
    return redirect("user", person.name)
