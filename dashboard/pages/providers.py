"""The page of provider accounts and their machines, and the button that confirms a new host key."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.pages.hosts.adding import show_added
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.hosts import connections, registry
from runs.hosts.models import MachineState
from runs.providers import accounts, checks, restarts
from runs.providers.fetching import ProviderError
from runs.providers.models import Machine, ProviderAccount, ProviderName


class AccountForm(forms.Form):
    provider = forms.ChoiceField(choices=ProviderName.choices)
    api_key = forms.CharField(
        label="API key",
        help_text=(
            "Make a read-only key in the provider's settings. Tailboard only lists machines with "
            "it. It is stored encrypted, and not shown again."
        ),
        widget=forms.PasswordInput({"autocomplete": "off"}),
    )
    name = forms.CharField(
        label="Account name",
        required=False,
        help_text="You need one only for a second account at the same provider.",
    )
    read_after_restart = forms.BooleanField(
        label="Read on after a restart",
        required=False,
        help_text=(
            "A restarted machine often has a new host key, which an admin must confirm. With this "
            "on, Tailboard reads the machine meanwhile, and changes nothing on it."
        ),
    )


@role_required(Role.ADMIN)
def page(request: HttpRequest) -> HttpResponse:
    form = AccountForm(request.POST or None)
    if form.is_valid():
        try:
            accounts.add(**form.cleaned_data, actor=user_of(request))
        except TailboardError as error:
            form.add_error(None, str(error))
        else:
            return redirect("providers")
    context = {**_accounts(), "form": form, "public_key": connections.public_key()}
    return render(request, "providers/page.html", context)


@role_required(Role.ADMIN)
def account_list(request: HttpRequest) -> HttpResponse:
    return render(request, "providers/accounts.html", _accounts())


@require_POST
@role_required(Role.ADMIN)
def change(request: HttpRequest, name: str) -> HttpResponse:
    account, actor = accounts.get_account(name), user_of(request)
    if api_key := request.POST.get("api_key"):
        accounts.replace_key(account, api_key, actor=actor)
    accounts.set_read_after_restart(account, "read_after_restart" in request.POST, actor=actor)
    messages.success(request, f"The account {name} is saved.")
    return redirect("providers")


@require_POST
@role_required(Role.ADMIN)
def refresh(request: HttpRequest, name: str) -> HttpResponse:
    checks.refresh(accounts.get_account(name))
    return redirect("providers")


@require_POST
@role_required(Role.ADMIN)
def remove(request: HttpRequest, name: str) -> HttpResponse:
    accounts.remove(accounts.get_account(name), actor=user_of(request))
    messages.success(request, f"Removed the account {name}. Its hosts stay.")
    return redirect("providers")


@require_POST
@role_required(Role.ADMIN)
def add_host(request: HttpRequest, name: str) -> HttpResponse:
    account, machine_id = accounts.get_account(name), request.POST.get("machine", "")
    try:
        return show_added(request, accounts.add_host(account, machine_id, actor=user_of(request)))
    except ProviderError:
        raise
    except TailboardError as error:
        machine = accounts.get_machine(account, machine_id)
        if machine.host or machine.state != MachineState.RUNNING or not machine.destinations:
            raise
        # That form takes a key file or a passphrase, and asks about a key that known_hosts doubts.
        messages.error(request, str(error))
        line = restarts.line_to(machine.destinations[0])
        query = {"name": accounts.host_name_for(machine), "line": line}
        return redirect(reverse("host_add", query=query))


@require_POST
@role_required(Role.ADMIN)
def confirm_key(request: HttpRequest, name: str) -> HttpResponse:
    host, fingerprint = registry.named(name), request.POST.get("fingerprint", "")
    return show_added(request, restarts.confirm_key(host, fingerprint, actor=user_of(request)))


def _accounts() -> dict[str, Any]:
    machines = Prefetch("machines", Machine.objects.select_related("host").order_by("name", "pk"))
    return {"accounts": ProviderAccount.objects.order_by("name").prefetch_related(machines)}


urlpatterns = [
    path("providers/", page, name="providers"),
    path("providers/-/accounts/", account_list, name="provider_accounts"),
    path("providers/<str:name>/settings/", change, name="provider_change"),
    path("providers/<str:name>/refresh/", refresh, name="provider_refresh"),
    path("providers/<str:name>/remove/", remove, name="provider_remove"),
    path("providers/<str:name>/add-host/", add_host, name="provider_add_host"),
    path("hosts/<str:name>/confirm-key/", confirm_key, name="host_confirm_key"),
]
