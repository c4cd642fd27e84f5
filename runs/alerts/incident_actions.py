"""What people do about incidents: acknowledge them, silence them, and set the reminders."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs.accounts.models import User
from runs.alerts.masking import mask_incidents
from runs.alerts.models import Event, Incident, Notice, Setup, Silence
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.hosts import grants
from runs.masking import masked_on_load
from runs.models import Run

_MAX_HOURS = 24 * 90


def listed() -> QuerySet[Incident]:
    """Incidents to show: newest first, with secrets masked."""
    incidents = Incident.objects.select_related("run", "host").order_by("-pk")
    return masked_on_load(incidents, mask_incidents)


def get_incident(incident_id: int) -> Incident:
    if incident := listed().filter(pk=incident_id).first():
        return incident
    raise NotFound(f"There is no incident {incident_id}.")


def may_handle(user: User, incident: Incident) -> bool:
    """A host's incident concerns other people's runs too, so only an admin may handle it."""
    return grants.may_manage(user, incident.run) if incident.run else user.is_admin


@transaction.atomic
def acknowledge(incident: Incident, *, actor: User) -> None:
    """End the reminders. The message that it is resolved is still sent."""
    _change(incident, actor, acknowledged_at=timezone.now(), acknowledged_by=actor.name)
    Notice.objects.filter(incident=incident, event=Event.REMINDER).delete()
    _record("incident.acknowledged", incident, actor, incident.title)


@transaction.atomic
def silence(incident: Incident, hours: float, *, actor: User) -> None:
    """Zero hours ends a silence."""
    _change(incident, actor, silenced_until=_until(hours))
    _record("incident.silenced", incident, actor, f"{hours:g} h")


@transaction.atomic
def silence_run(run: Run, hours: float, *, actor: User) -> None:
    """Silence the run's open and future incidents. Zero hours ends a silence."""
    grants.require_manager(actor, run)
    if until := _until(hours):
        Silence.objects.update_or_create(run=run, defaults={"until": until})
    else:
        Silence.objects.filter(run=run).delete()
    record("run.silenced", actor=actor, run=run.name, detail=f"{hours:g} h")


def silenced_until(run: Run) -> datetime | None:
    running = Silence.objects.filter(run=run, until__gt=timezone.now())
    return running.values_list("until", flat=True).first()


@transaction.atomic
def set_reminder_hours(hours: float, *, actor: User) -> None:
    """Zero hours turns reminders off. The open incidents' next reminders count from now."""
    due_at = _until(hours)
    Setup.change(reminder_hours=hours)
    waiting = Incident.objects.filter(resolved_at=None, acknowledged_at=None).exclude(
        told_titles=[]
    )
    locked = list(waiting.select_for_update(no_key=True).order_by("pk"))
    Notice.objects.filter(event=Event.REMINDER).delete()
    if due_at:
        reminders = [Notice(incident=one, event=Event.REMINDER, due_at=due_at) for one in locked]
        Notice.objects.bulk_create(reminders, ignore_conflicts=True)
    record("reminders.set", actor=actor, subject="reminders", detail=f"{hours:g} h")


def _until(hours: float) -> datetime | None:
    if not 0 <= hours <= _MAX_HOURS:
        raise TailboardError(f"Give a time between 0 and {_MAX_HOURS:,} hours.")
    return timezone.now() + timedelta(hours=hours) if hours else None


def _change(incident: Incident, actor: User, **fields: object) -> None:
    if not may_handle(actor, incident):
        raise Forbidden(
            "Only an admin, or the operator who owns the run, can acknowledge or silence this "
            "incident."
        )
    if not Incident.objects.filter(pk=incident.pk, resolved_at=None).update(**fields):
        raise Conflict("This incident is already resolved.")
    incident.refresh_from_db()
    mask_incidents([incident])


def _record(action: str, incident: Incident, actor: User, detail: str) -> None:
    run = incident.run.name if incident.run else ""
    record(action, actor=actor, run=run, subject=f"incident {incident.pk}", detail=detail)
