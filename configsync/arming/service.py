"""Arms, fires and disarms. Gates and actions share this, and each says what its digest covers."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Max, Q
from django.urls import reverse
from django.utils import timezone

from configsync.arming import readiness
from configsync.arming.models import OPEN, Arming, ArmingQuerySet, ArmingState
from configsync.pushes import policies
from configsync.pushes.models import OPEN_TRIAL, Push, Trial
from configsync.pushes.states import PushState
from configsync.pushes.transitions import transition
from runs import crypto
from runs.accounts.models import Role, User
from runs.alerts.outbox import notify
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.models import Run
from runs.text import counted, duration, figure

MAX_FIRINGS = 100
MAX_LIFE = timedelta(days=30)


class NotArmed(TailboardError):
    """No approval in advance covers this firing. The message is empty if none was given."""


class CoolingDown(NotArmed):
    """It is armed, and may fire once its cooldown is over."""


@dataclass(frozen=True, slots=True)
class Target:
    """A gate or an action, as it stands now."""

    run: Run
    kind: str
    # It fits into "Armed …", as in "the gate “phase 2”".
    title: str
    # Everything that a firing would do. The arming ends once this changes.
    terms: str = field(repr=False)
    name: str = ""
    # The config files that a firing writes.
    paths: list[str] = field(default_factory=list)
    # What a firing would do, in sentences with no secret in them, for the second admin.
    description: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        parts = (self.kind, self.name, self.run.host.identity, self.terms, self.paths)
        return crypto.digest(repr(parts).encode())


@dataclass(frozen=True, slots=True)
class Limits:
    max_firings: int = 1
    cooldown_minutes: float = 10
    expires_in_hours: float = 24
    # By key: the lowest and the highest value.
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)


def get(number: int) -> Arming:
    if (arming := detailed().filter(pk=number).first()) is None:
        raise NotFound(f"There is no arming {number}.")
    return arming


def detailed() -> ArmingQuerySet:
    return Arming.objects.all().select_related("run__host", "armed_by", "approved_by")


def open_for(target: Target) -> Arming | None:
    return _of(target).open().first()


@transaction.atomic
def arm(target: Target, limits: Limits, *, digest: str, actor: User) -> Arming:
    """`digest` is the target's digest as the admin saw it."""
    if not actor.is_admin:
        raise Forbidden("Only an admin can arm a gate or an action.")
    if target.run.frozen:
        raise TailboardError(f"{target.run.name} is finished or archived. Reopen the run first.")
    if digest != target.digest:
        raise Conflict(f"What {target.title} would do has changed. Review it again.")
    _check(limits)
    end_expired()
    pending = _needs_second_person(target.run, target.paths)
    try:
        with transaction.atomic():
            arming = Arming.objects.create(
                run=target.run,
                kind=target.kind,
                name=target.name,
                title=target.title,
                description=target.description,
                digest=digest,
                paths=target.paths,
                bounds={key: list(pair) for key, pair in limits.bounds.items()},
                cooldown=timedelta(minutes=limits.cooldown_minutes),
                max_firings=limits.max_firings,
                expires_at=timezone.now() + timedelta(hours=limits.expires_in_hours),
                state=ArmingState.PENDING if pending else ArmingState.ARMED,
                armed_by=actor,
                approved_by=None if pending else actor,
            )
    except IntegrityError:
        raise Conflict(f"Someone has already armed {target.title}. Disarm it first.") from None
    said = f"{actor.name} {'asks to arm' if pending else 'armed'} {target.title}."
    _audit(arming, "requested" if pending else "armed", f"{said} {arming.limits}", actor)
    if pending:
        others = User.objects.filter(role=Role.ADMIN).exclude(pk=actor.pk)
        _notify(others, arming, "awaits your approval", [said, *target.description, arming.limits])
    return arming


@transaction.atomic
def confirm(arming: Arming, *, actor: User) -> None:
    """The second admin's approval. An arming never changes, so its number says what is approved."""
    if not actor.is_admin:
        raise Forbidden("Only an admin can confirm an arming.")
    if arming.armed_by_id == actor.pk:
        raise Forbidden(f"{arming.run.name} needs a second person: another admin must confirm.")
    waiting = Arming.objects.open().filter(pk=arming.pk, state=ArmingState.PENDING)
    if not waiting.update(state=ArmingState.ARMED, approved_by=actor):
        raise Conflict(f"Arming {arming.pk} no longer awaits a second admin.")
    arming.state, arming.approved_by = ArmingState.ARMED, actor
    _audit(arming, "armed", f"{_sentence(arming)} {arming.limits}", actor)


def fire(target: Target, values: Mapping[str, Any] | None = None) -> Arming:
    """Use up one firing, or raise `NotArmed`. `values` are checked against the bounds.

    Call it in the transaction that records the approved push or action, so that both happen or
    neither does. Catch `NotArmed` inside that transaction, since this may have ended the arming.
    """
    armed = _of(target).select_for_update(of=["self"]).filter(state=ArmingState.ARMED)
    if (arming := armed.first()) is None:
        raise NotArmed
    if why := _why_void(arming, target) or _out_of_bounds(arming, values or {}):
        end(arming, why)
        raise NotArmed(f"It was {arming.credit}, but is no longer armed. {why}")
    if why := readiness.why_not_now(target.run):
        raise NotArmed(why)
    # An earlier arming's firing counts too, so that arming again does not skip the cooldown.
    last, now = _of(target).aggregate(last=Max("fired_at"))["last"], timezone.now()
    if last and now < last + arming.cooldown:
        left = duration((last + arming.cooldown - now).total_seconds())
        raise CoolingDown(f"It is armed, and its cooldown ends in {left}.")
    arming.firings, arming.fired_at = arming.firings + 1, now
    arming.save(update_fields=["firings", "fired_at"])
    count = f"This is firing {arming.firings} of at most {arming.max_firings}."
    _audit(arming, "fired", f"{_sentence(arming)} {count}")
    if arming.firings >= arming.max_firings:
        end(arming, "It has fired as often as was allowed.", quietly=True)
    return arming


@transaction.atomic
def end(arming: Arming, why: str, *, actor: User | None = None, quietly: bool = False) -> None:
    """End it, if it is still open. Unless that is done quietly, those who armed it are told."""
    fields = {"state": ArmingState.ENDED, "ended_at": timezone.now(), "note": why}
    if Arming.objects.filter(pk=arming.pk, state__in=OPEN).update(**fields):
        arming.refresh_from_db(fields=fields)
        _audit(arming, "disarmed", f"Disarmed {arming.title}. {why}", actor)
        people = set() if quietly else {arming.armed_by, arming.approved_by} - {actor}
        _notify(filter(None, people), arming, "has ended", [why])


def end_if_changed(target: Target) -> None:
    for arming in _of(target).filter(state__in=OPEN).exclude(digest=target.digest):
        end(arming, _why_void(arming, target))


def end_expired() -> None:
    for arming in detailed().filter(state__in=OPEN, expires_at__lte=timezone.now()):
        end(arming, "It has expired.")


def end_all(why: str, *, actor: User | None = None) -> int:
    armings = list(detailed().filter(state__in=OPEN))
    for arming in armings:
        end(arming, why, actor=actor)
    return len(armings)


@transaction.atomic
def disarm(arming: Arming, *, actor: User) -> None:
    if not actor.is_operator:
        raise Forbidden("You need the operator role to disarm a gate or an action.")
    Arming.objects.filter(pk=arming.pk).update(withdrawn=True)
    end(arming, f"{actor.name} disarmed it.", actor=actor)
    _cancel_unwritten(Q(arming=arming), actor)


@transaction.atomic
def disarm_all(*, actor: User) -> int:
    """Withdraw every approval in advance, that of a trial's revert too. Returns how many ended."""
    if not actor.is_admin:
        raise Forbidden("Only an admin can disarm everything.")
    # One that has ended may have a last firing that is still to be carried out.
    Arming.objects.filter(withdrawn=False).update(withdrawn=True)
    count = end_all(f"{actor.name} disarmed everything.", actor=actor)
    Trial.objects.filter(state__in=OPEN_TRIAL, push__approved_at__isnull=False).update(
        revert_withdrawn=True
    )
    _cancel_unwritten(Q(arming__isnull=False) | Q(reverted_trial__isnull=False), actor)
    record("arming.all_disarmed", actor=actor, detail=f"{counted(count, 'arming')} ended.")
    return count


def _cancel_unwritten(which: Q, actor: User) -> None:
    for push in Push.objects.filter(which, state=PushState.APPROVED):
        note = "Its approval in advance was withdrawn."
        transition(push, PushState.CANCELLED, actor=actor, note=note)


def _of(target: Target) -> ArmingQuerySet:
    return detailed().filter(run=target.run, kind=target.kind, name=target.name)


def _check(limits: Limits) -> None:
    longest_hours = MAX_LIFE / timedelta(hours=1)
    if not 1 <= limits.max_firings <= MAX_FIRINGS:
        raise TailboardError(f"The number of firings must be from 1 to {MAX_FIRINGS}.")
    if not 0 < limits.expires_in_hours <= longest_hours:
        raise TailboardError(
            f"The expiry must be above 0 hours, and at most {longest_hours:.0f} (30 days)."
        )
    if not 0 <= limits.cooldown_minutes <= longest_hours * 60:
        raise TailboardError("The cooldown must be from 0 minutes to 30 days.")
    for key, (low, high) in limits.bounds.items():
        if not (math.isfinite(low) and math.isfinite(high) and low <= high):
            raise TailboardError(f"The bounds of {key} must be two numbers, the lower one first.")


def _needs_second_person(run: Run, paths: list[str]) -> bool:
    return any(policies.second_person_run(run, path) for path in paths or [""])


def _why_void(arming: Arming, target: Target) -> str:
    if arming.digest != target.digest:
        return "What it would do, or its host, has changed since it was armed."
    if arming.expires_at <= timezone.now():
        return "It has expired."
    people = (arming.armed_by, arming.approved_by)
    if not all(user and user.is_active and user.is_admin for user in people):
        return "Someone who armed it is no longer an admin."
    if arming.armed_by == arming.approved_by and _needs_second_person(target.run, arming.paths):
        return "The run now requires a second person, and one admin armed it alone."
    return ""


def _out_of_bounds(arming: Arming, values: Mapping[str, Any]) -> str:
    for key, (low, high) in arming.bounds.items():
        if key in values and not (type(values[key]) in (int, float) and low <= values[key] <= high):
            return f"The next value of {key} is not from {figure(low)} to {figure(high)}."
    return ""


def _sentence(arming: Arming) -> str:
    return f"{arming.title[0].upper()}{arming.title[1:]} was {arming.credit}."


def _audit(arming: Arming, action: str, detail: str, actor: User | None = None) -> None:
    run = arming.run.name
    record(f"arming.{action}", actor=actor, run=run, subject=arming.subject, detail=detail)


def _notify(users: Iterable[User], arming: Arming, event: str, lines: list[str]) -> None:
    if users := list(users):
        subject = f"The arming of {arming.title} on {arming.run.name} {event}"
        notify(users, subject=subject, lines=lines, link=reverse("armings"), thread=arming.subject)
