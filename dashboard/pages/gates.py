"""A run's Gates tab, and the page on which an admin arms a gate."""

from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from configsync.arming.service import Limits
from configsync.gates import queries, service
from dashboard.access import get_run, role_required, user_of
from dashboard.pages.arming import LimitsForm
from runs.accounts.models import Role
from runs.errors import NotFound, TailboardError


class GateLimitsForm(LimitsForm):
    def __init__(self, data: Any, keys: list[str]) -> None:
        super().__init__(data)
        self._keys = keys
        for index, key in enumerate(keys):
            self.fields[f"low_{index}"] = forms.FloatField(label=f"Lowest value of {key}")
            self.fields[f"high_{index}"] = forms.FloatField(label=f"Highest value of {key}")

    def limits(self) -> Limits:
        given = self.cleaned_data
        bounds = {key: (given[f"low_{n}"], given[f"high_{n}"]) for n, key in enumerate(self._keys)}
        return replace(super().limits(), bounds=bounds)


def page(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "gates/page.html", {"run": get_run(name), "tab": "gates"})


def panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    return render(request, "gates/panel.html", {"run": run, "gates": queries.of_run(run)})


@role_required(Role.ADMIN)
def arm(request: HttpRequest, name: str) -> HttpResponse:
    run, wanted = get_run(name), request.GET.get("gate", "")
    gate = next((each for each in queries.of_run(run) if each.name == wanted), None)
    if gate is None:
        raise NotFound(f"{run.name} has no gate named {wanted[:200]!r}.")
    form = GateLimitsForm(request.POST or None, gate.computed_keys)
    if form.is_valid():
        try:
            digest = request.POST.get("digest", "")
            service.arm(run, gate.name, form.limits(), digest=digest, actor=user_of(request))
        except TailboardError as error:
            form.add_error(None, str(error))
        else:
            return redirect("run_gates", run.name)
    return render(
        request, "gates/arm.html", {"run": run, "tab": "gates", "gate": gate, "form": form}
    )


@require_POST
@role_required(Role.OPERATOR)
def reset(request: HttpRequest, name: str) -> HttpResponse:
    service.reset(get_run(name), request.POST.get("gate", ""), actor=user_of(request))
    return redirect("run_gates", name)


urlpatterns = [
    path("runs/<str:name>/gates/", page, name="run_gates"),
    path("runs/<str:name>/gates/panel/", panel, name="run_gates_panel"),
    path("runs/<str:name>/gates/arm/", arm, name="gate_arm"),
    path("runs/<str:name>/gates/reset/", reset, name="gate_reset"),
]
