"""The page that adds a host: paste an ssh line, confirm the host key, test the connection."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.hosts import connections, diagnostics, key_confirmation, registry
from runs.remote.faults import Cause, ConnectError

_AS_TYPED = {"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false"}


class HostForm(forms.Form):
    line = forms.CharField(
        label="SSH line",
        help_text=(
            "Paste the ssh command that your provider shows, or an alias from your SSH config. "
            "Tailboard reads the address, port and key from this line, and does not run it. "
            "For a container, paste its kubectl exec or docker exec command."
        ),
        widget=forms.TextInput(
            {**_AS_TYPED, "class": "mono", "placeholder": "ssh -p 2222 root@203.0.113.7"}
        ),
    )
    name = forms.CharField(
        help_text=(
            "What Tailboard calls this host. If a host already has this name, "
            "it keeps its runs and is reached through the new SSH line from now on."
        ),
        widget=forms.TextInput(_AS_TYPED),
    )
    passphrase = forms.CharField(
        label="The key's passphrase",
        help_text="It is stored encrypted. To store nothing, load the key with ssh-add instead.",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "off"}, render_value=True),
    )
    system_ssh = forms.BooleanField(
        label="Connect through the system's ssh",
        help_text=(
            "For a cluster that needs two-factor sign-in. "
            "Tailboard reuses an SSH ControlMaster connection that you keep open."
        ),
        required=False,
    )

    def clean_name(self) -> str:
        try:
            registry.check_name(self.cleaned_data["name"])
        except TailboardError as error:
            raise forms.ValidationError(str(error)) from None
        return str(self.cleaned_data["name"])


@never_cache
@role_required(Role.ADMIN)
def add(request: HttpRequest) -> HttpResponse:
    initial = {"name": registry.unused_name(), **request.GET.dict()}
    form = HostForm(request.POST or None, initial=initial)
    context: dict[str, Any] = {"form": form, "public_key": connections.public_key()}
    if form.is_valid():
        given, trusted = form.cleaned_data, request.POST.get("trust", "")
        try:
            if not trusted:
                offer = key_confirmation.examine(**given)
                if offer.needs_confirmation:
                    return render(request, "hosts/add.html", {**context, "offer": offer})
                trusted = offer.fingerprint
            return show_added(request, registry.add(**given, trust=trusted, actor=user_of(request)))
        except ConnectError as error:
            context["checks"] = diagnostics.of_failure(error)
            context["is_locked"] = error.cause == Cause.LOCKED_KEY
            # The key was confirmed and has matched, so the next try need not ask again.
            context["trusted"] = trusted
        except TailboardError as error:
            form.add_error("line", str(error))
    return render(request, "hosts/add.html", context)


def show_added(request: HttpRequest, added: registry.Added) -> HttpResponse:
    messages.success(request, f"Connected to {added.host.name}. {added.pinned}")
    for warning in added.warnings:
        messages.warning(request, warning)
    return redirect(added.host)
