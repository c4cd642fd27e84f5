"""The journal's entries about a run's trainers, stops and restarts, incidents, notes and setup."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import Q
from django.urls import reverse

from configsync.actions.models import ActionState
from configsync.actions.transitions import DESCRIPTIONS, facts
from configsync.journal.changes import request_sentence
from configsync.journal.entry import Entry, Stub, Tone
from runs.accounts.models import User
from runs.alerts import incident_actions
from runs.alerts.models import Kind
from runs.audit import search
from runs.models import Run
from runs.notes.service import notes_of
from runs.series.rows import Position
from runs.text import duration
from runs.trainers.models import Link, State, Trainer

_ENDING_TONES: dict[str, Tone] = {State.COMPLETED: "good", State.CRASHED: "bad"}
_ACTION_TONES: dict[str, Tone] = {
    ActionState.REQUESTED: "warn",
    ActionState.STOPPED: "info",
    ActionState.CONFIRMED: "good",
    ActionState.UNCONFIRMED: "bad",
    ActionState.FAILED: "bad",
}
# An entry stands at the time when its action began, which is before the new trainer's start.
_ACTION_VERBS = DESCRIPTIONS | {
    ActionState.STOPPED: "stopped the trainer",
    ActionState.CONFIRMED: "restarted the trainer",
}
# The audit events that belong in a journal, and that no other entry tells of.
_SETUP_TITLES = {
    "run.added": "Tailboard began to watch the run",
    "run.finished": "The run was marked as finished",
    "run.reopened": "The run was reopened",
    "run.split": "The later rows were split off into a run of their own",
    "rules.edited": "The rules were changed",
    "arming.armed": "A gate or an action was armed",
    "arming.disarmed": "A gate or an action was disarmed",
    "gate.reset": "A gate was reset",
}


def of_trainers(run: Run) -> Iterator[Entry]:
    """A trainer that one of the run's own stops or restarts ended is told of in that entry."""
    signalled = set(run.actions.exclude(signalled_at=None).values_list("trainer", flat=True))
    for trainer in run.trainers.defer("sealed_last_lines"):
        if trainer.link != Link.UNSEEN:
            yield _start_of(trainer, run)
        is_told = trainer.stop_purpose and trainer.pk in signalled
        if trainer.ended_at and trainer.state not in (State.RUNNING, State.UNKNOWN) and not is_told:
            is_incident = trainer.state != State.COMPLETED and not trainer.stop_purpose
            yield Entry(
                id=f"ending-{trainer.pk}",
                kind="incident" if is_incident else "trainer",
                at=trainer.ended_at,
                title=trainer.title,
                step=trainer.last_step,
                lines=[trainer.cause],
                url=reverse("run_incidents", args=[run.name]) if is_incident else "",
                tone=_ENDING_TONES.get(trainer.state, "warn" if is_incident else "quiet"),
            )
    for start in run.starts.all():
        yield Entry(
            id=f"start-{start.pk}",
            kind="trainer",
            at=start.at,
            title="A restart of the trainer was recorded",
            step=Position.from_json(start.position).step,
            actor=start.recorded_by,
        )


def _start_of(trainer: Trainer, run: Run) -> Entry:
    command = " ".join(" ".join(trainer.arguments).split())
    # Of a trainer that was there before the run was watched, only a later step is known.
    was_watched = trainer.started_at >= run.created_at
    return Entry(
        id=f"trainer-{trainer.pk}",
        kind="trainer",
        at=trainer.started_at,
        title=f"{trainer.label} started",
        step=Position.from_json(trainer.position).step if was_watched else None,
        lines=[f"`{command}`" if command and "`" not in command else command],
        tone="info",
    )


def of_actions(run: Run) -> Iterator[Entry]:
    for action in run.actions.select_related("requested_by", "approved_by", "trainer"):
        has_stopped = action.trainer and action.signalled
        yield Entry(
            id=f"action-{action.pk}",
            kind="trainer",
            at=action.signalled_at or action.started_at or action.requested_at,
            title=f"{action.title} {_ACTION_VERBS[action.state]}",
            step=action.trainer.last_step if action.trainer and has_stopped else None,
            quote=action.reason,
            lines=[request_sentence(action), action.note, *facts(action)[:1]],
            url=action.get_absolute_url(),
            tone=_ACTION_TONES.get(action.state, "quiet"),
        )


def incident_stubs(run: Run) -> Iterator[Stub]:
    """Those of its host too. Each ending of a trainer has its own entry, also in a crash loop."""
    during: dict[str, Any] = {"opened_at__lte": run.finished_at} if run.finished_at else {}
    of_host = Q(run=None, host=run.host_id, opened_at__gte=run.created_at, **during)
    found = incident_actions.listed().filter(Q(run=run) | of_host)
    found = found.exclude(kind__in=[Kind.CRASHED, Kind.ENDED])
    for pk, opened_at, resolved_at in found.values_list("pk", "opened_at", "resolved_at"):
        yield Stub(opened_at, "incident", "incident", pk)
        if resolved_at:
            yield Stub(resolved_at, "incident", "resolved", pk)


def of_incidents(incident_ids: Sequence[int]) -> Iterator[Entry]:
    for incident in incident_actions.listed().filter(pk__in=incident_ids):
        opened = Entry(
            id=f"incident-{incident.pk}",
            kind="incident",
            at=incident.opened_at,
            title=incident.title,
            step=incident.since_step,
            lines=incident.lines,
            url=incident.get_absolute_url(),
            tone="bad",
        )
        yield opened
        if incident.resolved_at:
            lasted = duration((incident.resolved_at - incident.opened_at).total_seconds())
            yield replace(
                opened,
                id=f"resolved-{incident.pk}",
                at=incident.resolved_at,
                title=f"{incident.shown_state.capitalize()} after {lasted}: {incident.title}",
                step=None,
                lines=[incident.note],
                tone="quiet" if incident.is_unfixed else "good",
            )


def of_notes(run: Run, reader: User) -> Iterator[Entry]:
    for note in notes_of(run, to=reader):
        yield Entry(
            id=f"note-{note.id}",
            kind="note",
            at=note.created_at,
            title="Note (edited)" if note.edited_at else "Note",
            step=note.step,
            actor=note.author,
            quote=note.text,
            tone="info",
            note=note,
        )


def of_setup(run: Run) -> Iterator[Entry]:
    for event in search.matching(search.Filter(run=run.name)).filter(action__in=_SETUP_TITLES):
        yield Entry(
            id=f"event-{event.pk}",
            kind="setup",
            at=event.at,
            title=_SETUP_TITLES[event.action],
            actor=event.actor,
            lines=[event.detail],
        )
