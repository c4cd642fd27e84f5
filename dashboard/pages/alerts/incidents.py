"""The incidents page, one incident's page, and a run's panel."""

from collections.abc import Iterable
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from dashboard.access import role_required, run_named, user_of
from dashboard.pages.alerts.forms import hours_in
from runs.accounts import grants
from runs.accounts.models import Role
from runs.alerts import delivery, handling, subscriptions, wording
from runs.alerts.models import Incident, Kind
from runs.series.summary import summaries
from runs.text import storable

_PAGE_SIZE = 50
_PANEL_SIZE = 30


def listing(request: HttpRequest) -> HttpResponse:
    context = {"tab": "incidents", "kinds": Kind.choices, **_table(request)}
    return render(request, "alerts/incidents.html", context)


def table(request: HttpRequest) -> HttpResponse:
    return render(request, "alerts/incident_table.html", _table(request))


def _table(request: HttpRequest) -> dict[str, Any]:
    found = _open_first(handling.listed())
    state, kind = request.GET.get("state", ""), request.GET.get("kind", "")
    if state in ("open", "resolved"):
        found = found.filter(resolved_at__isnull=state == "open")
    if kind in Kind.values:
        found = found.filter(kind=kind)
    if place := storable(request.GET.get("place", "")).strip():
        found = found.filter(Q(run__name__icontains=place) | Q(host__name__icontains=place))
    page = Paginator(found, _PAGE_SIZE).get_page(request.GET.get("page"))
    return {"page": page, "rows": _rows(request, page), "filtered": bool(state or kind or place)}


def incident(request: HttpRequest, incident_id: int) -> HttpResponse:
    found = handling.numbered(incident_id)
    told = delivery.visible_to(user_of(request)).filter(incidents=found)[:_PAGE_SIZE]
    context = {**_rows(request, [found])[0], "told": told}
    return render(request, "alerts/incident.html", context)


def run_panel(request: HttpRequest, name: str) -> HttpResponse:
    run, user = run_named(name), user_of(request)
    concerning = handling.listed().filter(Q(run=run) | Q(host=run.host_id, resolved_at=None))
    context = {
        "run": run,
        "rows": _rows(request, _open_first(concerning)[:_PANEL_SIZE]),
        "follows": subscriptions.follows(user, run),
        "may_silence": grants.may_manage(user, run),
        "silenced_until": handling.silenced_until(run),
    }
    return render(request, "alerts/run_panel.html", context)


@require_POST
@role_required(Role.OPERATOR)
def acknowledge(request: HttpRequest, incident_id: int) -> HttpResponse:
    found = handling.numbered(incident_id)
    handling.acknowledge(found, actor=user_of(request))
    messages.success(request, "Acknowledged. There will be no more reminders.")
    return back(request, found.get_absolute_url())


@require_POST
@role_required(Role.OPERATOR)
def silence(request: HttpRequest, incident_id: int) -> HttpResponse:
    found = handling.numbered(incident_id)
    handling.silence(found, hours_in(request), actor=user_of(request))
    return back(request, found.get_absolute_url())


@require_POST
@role_required(Role.OPERATOR)
def silence_run(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    handling.silence_run(run, hours_in(request), actor=user_of(request))
    return back(request, run.get_absolute_url())


def back(request: HttpRequest, fallback: str) -> HttpResponse:
    """These buttons stand on several pages: return to the one that was used."""
    origin = request.headers.get("Referer", "")
    ours = url_has_allowed_host_and_scheme(origin, {request.get_host()})
    return redirect(origin if ours and "/" in origin else fallback)


def _open_first(incidents: QuerySet[Incident]) -> QuerySet[Incident]:
    return incidents.order_by(ExpressionWrapper(Q(resolved_at=None), BooleanField()).desc(), "-pk")


def _rows(request: HttpRequest, incidents: Iterable[Incident]) -> list[dict[str, Any]]:
    shown = list(incidents)
    going = summaries([one.run for one in shown if one.run and not one.resolved_at])

    def steps_lost(one: Incident) -> float | None:
        summary = going.get(one.run_id or 0)
        return wording.steps_lost(one, summary.step) if summary and not one.resolved_at else None

    return [
        {
            "incident": one,
            "steps_lost": steps_lost(one),
            "may_handle": not one.resolved_at and handling.may_handle(user_of(request), one),
        }
        for one in shown
    ]
