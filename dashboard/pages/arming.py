"""What is armed, the switch that disarms everything, and the form for an arming's limits."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from configsync.arming import service
from configsync.arming.models import ArmingState
from configsync.arming.service import Limits
from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.text import counted

_ENDED_SHOWN = 20
_USUAL = Limits()


class LimitsForm(forms.Form):
    max_firings = forms.IntegerField(label="Most times it may act", initial=_USUAL.max_firings)
    cooldown_minutes = forms.FloatField(
        label="Minutes between two firings", initial=_USUAL.cooldown_minutes
    )
    expires_in_hours = forms.FloatField(
        label="Hours until it expires", initial=_USUAL.expires_in_hours
    )

    def limits(self) -> Limits:
        given = self.cleaned_data
        return Limits(given["max_firings"], given["cooldown_minutes"], given["expires_in_hours"])


def page(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {
        "armings": service.detailed().open(),
        "ended": service.detailed().filter(state=ArmingState.ENDED)[:_ENDED_SHOWN],
    }
    return render(request, "arming/page.html", context)


@require_POST
@role_required(Role.ADMIN)
def confirm(request: HttpRequest, number: int) -> HttpResponse:
    service.confirm(service.get(number), actor=user_of(request))
    return redirect("armings")


@require_POST
@role_required(Role.OPERATOR)
def disarm(request: HttpRequest, number: int) -> HttpResponse:
    service.disarm(service.get(number), actor=user_of(request))
    return redirect("armings")


@require_POST
@role_required(Role.ADMIN)
def disarm_all(request: HttpRequest) -> HttpResponse:
    count = service.disarm_all(actor=user_of(request))
    messages.success(request, f"{counted(count, 'arming')} ended. Nothing acts without a person.")
    return redirect("armings")


urlpatterns = [
    path("armings/", page, name="armings"),
    path("armings/disarm/", disarm_all, name="armings_disarm"),
    path("armings/<int:number>/confirm/", confirm, name="arming_confirm"),
    path("armings/<int:number>/disarm/", disarm, name="arming_disarm"),
]
