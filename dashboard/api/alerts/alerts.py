"""Incidents, and each user's choice of which ones to be alerted about."""

from datetime import datetime
from typing import Literal

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from dashboard.access import get_run, role_required, user_of
from dashboard.api.alerts import alert_delivery
from runs.accounts.models import Role, User
from runs.alerts import incident_actions, subscriptions
from runs.alerts.models import Incident, Kind, Scope
from runs.models import Run

router = Router(tags=["alerts"])
router.add_router("", alert_delivery.router)


class IncidentOut(Schema):
    id: int
    kind: Kind
    state: Literal["open", "acknowledged", "silenced", "resolved"]
    run: str | None = Field(None, alias="run.name")
    host: str | None = Field(None, alias="host.name")
    title: str
    lines: list[str]
    link: str
    since: datetime
    since_step: float | None
    opened_at: datetime
    acknowledged_at: datetime | None
    acknowledged_by: str
    silenced_until: datetime | None
    resolved_at: datetime | None
    note: str


class SilenceIn(Schema):
    hours: float = Field(description="How long to send no alerts. 0 ends a silence.")


class ChoicesIn(Schema):
    scope: Scope
    kinds: list[Kind]


class ChoicesOut(ChoicesIn):
    followed_runs: list[str]
    muted_runs: list[str]


class RunChoiceIn(Schema):
    follow: bool | None = Field(
        description="True for the run's alerts, false for none, null to go by your `scope`."
    )


class RunAlertsOut(Schema):
    follows: bool
    silenced_until: datetime | None


@router.get("/incidents", response=list[IncidentOut])
@paginate
def list_incidents(
    request: HttpRequest, run: str = "", kind: Kind | None = None, resolved: bool | None = None
) -> QuerySet[Incident]:
    """Newest first."""
    found = incident_actions.listed()
    if run:
        found = found.filter(run=get_run(run))
    if kind:
        found = found.filter(kind=kind)
    return found if resolved is None else found.filter(resolved_at__isnull=not resolved)


@router.get("/incidents/{int:incident_id}", response=IncidentOut)
def get_incident(request: HttpRequest, incident_id: int) -> Incident:
    return incident_actions.get_incident(incident_id)


@router.post("/incidents/{int:incident_id}/acknowledge", response=IncidentOut)
@role_required(Role.OPERATOR)
def acknowledge_incident(request: HttpRequest, incident_id: int) -> Incident:
    incident = incident_actions.get_incident(incident_id)
    incident_actions.acknowledge(incident, actor=user_of(request))
    return incident


@router.post("/incidents/{int:incident_id}/silence", response=IncidentOut)
@role_required(Role.OPERATOR)
def silence_incident(request: HttpRequest, incident_id: int, body: SilenceIn) -> Incident:
    incident = incident_actions.get_incident(incident_id)
    incident_actions.silence(incident, body.hours, actor=user_of(request))
    return incident


@router.get("/runs/{name}/alerts", response=RunAlertsOut)
def run_alerts(request: HttpRequest, name: str) -> RunAlertsOut:
    return _run_alerts(user_of(request), get_run(name))


@router.put("/runs/{name}/alerts", response=RunAlertsOut)
def choose_run(request: HttpRequest, name: str, body: RunChoiceIn) -> RunAlertsOut:
    """Turn the run's alerts on or off, for you alone."""
    user, run = user_of(request), get_run(name)
    subscriptions.choose_run(user, run, body.follow)
    return _run_alerts(user, run)


@router.post("/runs/{name}/silence", response=RunAlertsOut)
@role_required(Role.OPERATOR)
def silence_run(request: HttpRequest, name: str, body: SilenceIn) -> RunAlertsOut:
    """Silence the run for everyone."""
    user, run = user_of(request), get_run(name)
    incident_actions.silence_run(run, body.hours, actor=user)
    return _run_alerts(user, run)


@router.get("/me/alerts", response=ChoicesOut)
def my_choices(request: HttpRequest) -> dict[str, object]:
    return _choices(user_of(request))


@router.put("/me/alerts", response=ChoicesOut)
def choose_alerts(request: HttpRequest, body: ChoicesIn) -> dict[str, object]:
    subscriptions.choose(user_of(request), scope=body.scope, kinds=body.kinds)
    return _choices(user_of(request))


def _run_alerts(user: User, run: Run) -> RunAlertsOut:
    follows = subscriptions.follows(user, run)
    return RunAlertsOut(follows=follows, silenced_until=incident_actions.silenced_until(run))


def _choices(user: User) -> dict[str, object]:
    preference = subscriptions.preference_of(user)
    runs = list(user.run_choices.order_by("run__name").values_list("run__name", "follow"))
    return {
        "scope": preference.scope,
        "kinds": subscriptions.wanted_kinds(preference.muted_kinds),
        "followed_runs": [name for name, follow in runs if follow],
        "muted_runs": [name for name, follow in runs if not follow],
    }
