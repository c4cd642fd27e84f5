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

from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role
from runs.alerts import delivery, incident_actions, message_wording, subscriptions
from runs.alerts.models import Incident, Kind
from runs.errors import TailboardError
from runs.hosts import grants
from runs.series.summary import summaries
from runs.text import sanitize

_PAGE_SIZE = 50
_PANEL_SIZE = 30


def listing(request: HttpRequest) -> HttpResponse:
    context = {"tab": "incidents", "kinds": Kind.choices, **_table(request)}
    return render(request, "alerts/incidents.html", context)


def table(request: HttpRequest) -> HttpResponse:
    return render(request, "alerts/incident_table.html", _table(request))


def _table(request: HttpRequest) -> dict[str, Any]:
    found = _open_first(incident_actions.listed())
    state, kind = request.GET.get("state", ""), request.GET.get("kind", "")
    if state in ("open", "resolved"):
        found = found.filter(resolved_at__isnull=state == "open")
    if kind in Kind.values:
        found = found.filter(kind=kind)
    if place := sanitize(request.GET.get("place", "")).strip():
        found = found.filter(Q(run__name__icontains=place) | Q(host__name__icontains=place))
    page = Paginator(found, _PAGE_SIZE).get_page(request.GET.get("page"))
    return {"page": page, "rows": _rows(request, page), "filtered": bool(state or kind or place)}


def incident(request: HttpRequest, incident_id: int) -> HttpResponse:
    found = incident_actions.get_incident(incident_id)
    visible = delivery.visible_to(user_of(request)).filter(incidents=found)[:_PAGE_SIZE]
    context = {**_rows(request, [found])[0], "incident_messages": visible}
    return render(request, "alerts/incident.html", context)


def run_panel(request: HttpRequest, name: str) -> HttpResponse:
    run, user = get_run(name), user_of(request)
    incidents = incident_actions.listed().filter(Q(run=run) | Q(host=run.host_id, resolved_at=None))
    context = {
        "run": run,
        "rows": _rows(request, _open_first(incidents)[:_PANEL_SIZE]),
        "follows": subscriptions.follows(user, run),
        "may_silence": grants.may_manage(user, run),
        "silenced_until": incident_actions.silenced_until(run),
    }
    return render(request, "alerts/run_panel.html", context)


@require_POST
@role_required(Role.OPERATOR)
def acknowledge(request: HttpRequest, incident_id: int) -> HttpResponse:
    found = incident_actions.get_incident(incident_id)
    incident_actions.acknowledge(found, actor=user_of(request))
    messages.success(request, "Acknowledged. There will be no more reminders.")
    return redirect_back(request, found.get_absolute_url())


@require_POST
@role_required(Role.OPERATOR)
def silence(request: HttpRequest, incident_id: int) -> HttpResponse:
    found = incident_actions.get_incident(incident_id)
    incident_actions.silence(found, hours_in(request), actor=user_of(request))
    return redirect_back(request, found.get_absolute_url())


@require_POST
@role_required(Role.OPERATOR)
def silence_run(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    incident_actions.silence_run(run, hours_in(request), actor=user_of(request))
    return redirect_back(request, run.get_absolute_url())


def hours_in(request: HttpRequest) -> float:
    try:
        return float(request.POST.get("hours", ""))
    except ValueError:
        raise TailboardError("Give the time as a number of hours.") from None


def redirect_back(request: HttpRequest, fallback: str) -> HttpResponse:
    """The same buttons are on several pages, so return to the page that the user came from."""
    origin = request.headers.get("Referer", "")
    is_own_url = url_has_allowed_host_and_scheme(origin, {request.get_host()})
    return redirect(origin if is_own_url and "/" in origin else fallback)


def _open_first(incidents: QuerySet[Incident]) -> QuerySet[Incident]:
    return incidents.order_by(ExpressionWrapper(Q(resolved_at=None), BooleanField()).desc(), "-pk")


def _rows(request: HttpRequest, incidents: Iterable[Incident]) -> list[dict[str, Any]]:
    shown = list(incidents)
    run_summaries = summaries([one.run for one in shown if one.run and not one.resolved_at])

    def steps_lost(one: Incident) -> float | None:
        summary = run_summaries.get(one.run_id or 0)
        return (
            message_wording.steps_lost(one, summary.step)
            if summary and not one.resolved_at
            else None
        )

    return [
        {
            "incident": one,
            "steps_lost": steps_lost(one),
            "may_handle": not one.resolved_at
            and incident_actions.may_handle(user_of(request), one),
        }
        for one in shown
    ]
