"""The two actions that an admin can arm: "stop on NaN", and "restart after a crash".

Each fires at most once for one trainer. Where something is in doubt it asks a person instead.
"""

import math
import re
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from configsync.actions import approvals, plans, queries, transitions
from configsync.actions.models import Action, ActionKind, ActionState, Trigger, TriggerKind
from configsync.actions.plans import Options
from configsync.arming import readiness, service
from configsync.arming.models import Arming, ArmingState
from configsync.arming.service import CoolingDown, Limits, NotArmed, Target
from configsync.pushes.proposals import host_digest
from runs.accounts.models import User
from runs.errors import Conflict, TailboardError
from runs.hosts.slurm import SlurmSilent
from runs.models import Run
from runs.remote.files import HostError
from runs.series import catalog
from runs.series.rows import Position, latest_rows
from runs.series.storage.reader import readers
from runs.text import counted, figure, one_line
from runs.trainers import queries as trainers
from runs.trainers.models import State, Trainer

USUAL_ROWS = 3
_MAX_ROWS = 1000
_TERMINATED = re.compile(r"\bTerminated\b|SIGTERM|signal:? 15\b")


@dataclass(frozen=True, slots=True)
class _Occasion:
    trainer: Trainer
    reason: str
    # Why a person must decide, if one must.
    doubt: str = ""


def stop_on_nan(run: Run, metric: str = "", rows: int = USUAL_ROWS, kill: bool = False) -> Trigger:
    """The settings, not yet armed. With no `metric`, it is the run's main metric."""
    if not 1 <= rows <= _MAX_ROWS:
        raise TailboardError(f"The number of rows must be from 1 to {_MAX_ROWS}.")
    if plans.linked_trainer(run).slurm_job and kill:
        raise TailboardError("Slurm sends SIGKILL by itself. Leave out the option to kill.")
    if metric:
        catalog.require(readers(run), metric)
    elif not (metric := next((each.name for each in catalog.metrics(run)), "")):
        raise TailboardError(f"{run.name} has no metric yet. Arm this once it has a row.")
    return Trigger(metric=metric, rows=rows, kill=kill)


def restart_after_crash(run: Run) -> Trigger:
    """The settings, not yet armed. A fresh start could overwrite the checkpoints."""
    trainer = plans.linked_trainer(run)
    judged = queries.judged_restarts(run).filter(host_digest=host_digest(run))
    latest = next((each for each in judged if _started_alike(each, trainer)), None)
    if latest is None or not latest.resumed:
        seen = f"{latest.title} seemed to start afresh. " if latest else ""
        raise TailboardError(
            f"{seen}This can be armed only once a restart by hand, with the trainer's present "
            "command, has been seen to resume: a fresh start could overwrite the checkpoints. "
            "Restart the trainer from Tailboard first."
        )
    return Trigger(restart=latest)


def target_of(run: Run, trigger: Trigger) -> Target:
    if restart := trigger.restart:
        kind, terms = TriggerKind.CRASH, repr((restart.slurm_job, restart.launch))
        again = f"After a crash, start the trainer again as {restart.subject} did, which resumed."
        description = [again, *transitions.facts(restart)]
    else:
        kind, terms = TriggerKind.NAN, repr((trigger.metric, trigger.rows, trigger.kill))
        then = "and SIGKILL a minute later" if trigger.kill else "and never SIGKILL"
        trainer = trainers.latest(run)
        is_job = trainer and trainer.slurm_job
        how = "cancel the Slurm job" if is_job else f"stop the trainer with SIGTERM, {then}"
        description = [
            f"Once `{trigger.metric}` is NaN or infinite for {counted(trigger.rows, 'row')} in a "
            f"row, {how}."
        ]
    return Target(run, kind, kind.label, terms, description=description)


@transaction.atomic
def arm(run: Run, trigger: Trigger, limits: Limits, *, digest: str, actor: User) -> Arming:
    trigger.arming = service.arm(target_of(run, trigger), limits, digest=digest, actor=actor)
    trigger.save()
    return trigger.arming


def open_armings(run: Run) -> dict[str, Arming]:
    """By kind: what is armed, or awaits a second admin."""
    found = service.detailed().open().filter(run=run, kind__in=TriggerKind.values)
    return {arming.kind: arming for arming in found}


def due() -> list[int]:
    """The ids of the armings that have something to do now."""
    return [trigger.pk for trigger in _armed() if _occasion(trigger)]


def fire(arming_id: int) -> None:
    trigger = _armed().filter(pk=arming_id).first()
    if trigger is None or (occasion := _occasion(trigger)) is None:
        return
    run = trigger.arming.run
    kind = ActionKind.RESTART if trigger.restart else ActionKind.STOP
    launch = trigger.restart.launch if trigger.restart and not occasion.doubt else None
    try:
        plan = plans.plan(run, kind, Options(kill=trigger.kill, launch=launch))
    except (HostError, SlurmSilent, Conflict):
        return
    except TailboardError as refusal:
        service.end(trigger.arming, f"{occasion.reason} The {kind} was refused. {refusal}")
        return
    doubts = [occasion.doubt, *(each.sentence for each in plan.cautions if each.needs_a_person)]
    with transaction.atomic():
        list(Trainer.objects.select_for_update(no_key=True).filter(pk=plan.trainer.pk).only("pk"))
        if plan.trainer == occasion.trainer and not _is_handled(plan.trainer, kind):
            _request(trigger, plan, occasion.reason, " ".join(filter(None, doubts)))


def _request(trigger: Trigger, plan: plans.Plan, reason: str, doubt: str) -> None:
    if not doubt:
        try:
            arming = service.fire(target_of(plan.run, trigger))
        except NotArmed as refusal:
            if isinstance(refusal, CoolingDown) or not (doubt := str(refusal)):
                return
        else:
            fields = {"arming": arming, "is_automatic": True}
            action = approvals.record_request(
                plan, requested_by=arming.armed_by, reason=reason, **fields
            )
            note = f"The action {arming.title} was {arming.credit}."
            approvals.record_approval(action, arming.approved_by, note)
            return
    note = f"It does not act by itself this time. {doubt}"
    action = approvals.record_request(
        plan, requested_by=trigger.arming.armed_by, reason=reason, note=note, is_automatic=True
    )
    transitions.ask_for_approval(action, [])


def _armed() -> QuerySet[Trigger]:
    armed = Trigger.objects.filter(
        arming__state=ArmingState.ARMED, arming__run__in=Run.objects.unfrozen()
    )
    return armed.select_related("arming__run__host", "restart__new_trainer")


def _occasion(trigger: Trigger) -> _Occasion | None:
    run = trigger.arming.run
    if (trainer := trainers.latest(run)) is None:
        return None
    found = _crash(trigger, trainer) if trigger.restart else _nan(trigger, trainer)
    kind = ActionKind.RESTART if trigger.restart else ActionKind.STOP
    if found is None or readiness.why_not_now(run) or _is_handled(trainer, kind):
        return None
    return found


def _is_handled(trainer: Trainer, kind: str) -> bool:
    fired = Q(is_automatic=True, kind=kind)
    return Action.objects.filter(fired | Q(state=ActionState.APPROVED), trainer=trainer).exists()


def _nan(trigger: Trigger, trainer: Trainer) -> _Occasion | None:
    run, metric = trigger.arming.run, trigger.metric
    if trainer.ended_at or trainer.stop_purpose:
        return None
    rows = latest_rows(run, names=[metric], count=trigger.rows)
    if len(rows) < trigger.rows or any(math.isfinite(row.values[metric]) for row in rows):
        return None
    # The rows before a restart are the old trainer's.
    earlier = Position.from_json(trainer.position).rows
    if rows[0].number < earlier.get(rows[0].log_id, 0):
        return None
    if not readiness.is_fresh(run, rows[-1].arrived_at):
        return None
    step, count = figure(rows[-1].step), counted(len(rows), "row")
    return _Occasion(
        trainer, f"{one_line(metric, 100)} was NaN or infinite for {count}, up to step {step}."
    )


def _crash(trigger: Trigger, trainer: Trainer) -> _Occasion | None:
    arming, ended_at = trigger.arming, trainer.ended_at
    has_crashed = trainer.is_over and trainer.state == State.CRASHED
    if not (has_crashed and ended_at and ended_at > arming.armed_at and trigger.restart):
        return None
    due_at = max(ended_at, arming.fired_at + arming.cooldown) if arming.fired_at else ended_at
    if timezone.now() < due_at:
        return None
    since = arming.run.host.watched_since
    was_watched = since and trainer.seen_at and trainer.seen_at >= since
    was_signalled = Action.objects.filter(trainer=trainer, signalled_at__isnull=False).exists()
    doubt = ""
    if not (was_watched and readiness.is_fresh(arming.run, due_at)):
        doubt = "Tailboard was not watching when the trainer crashed."
    elif not _started_alike(trigger.restart, trainer):
        doubt = "The trainer was started with another command than the one that was armed."
    elif was_signalled or _TERMINATED.search(trainer.cause):
        doubt = "The trainer was told to stop, so it may have been ended on purpose."
    return _Occasion(trainer, f"{trainer.title}.", doubt)


def _started_alike(restart: Action, trainer: Trainer) -> bool:
    """Whether the trainer runs what that restart's trainer ran."""

    def command(each: Trainer) -> object:
        variables = each.variables
        # A trainer can move to a folder that is named for its start time.
        return each.arguments, variables.pop("PWD", each.folder), variables

    if restart.slurm_job or trainer.slurm_job:
        return restart.slurm_job == trainer.slurm_job
    return restart.new_trainer is not None and command(restart.new_trainer) == command(trainer)
