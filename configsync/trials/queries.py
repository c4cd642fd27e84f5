"""A push's trial, as pages and the API show it."""

from dataclasses import dataclass, replace

from configsync.pushes import trial_plans
from configsync.pushes.models import Push, Trial, TrialState
from configsync.trials import judging
from configsync.trials.judging import Comparison, Progress
from runs import records


@dataclass(frozen=True, slots=True)
class ConditionStatus:
    # "succeed" or "abort".
    role: str
    condition: str
    # On the latest row. None where it cannot be evaluated yet.
    holds: bool | None
    detail: str
    # For how many rows in a row it has held, and must hold.
    streak: int
    needed: int


@dataclass(frozen=True, slots=True)
class TrialStatus:
    state: str
    note: str
    terms: list[str]
    rows: int
    rows_seen: int
    first_step: float | None
    last_step: float | None
    conditions: list[ConditionStatus]
    comparisons: list[Comparison]
    is_open: bool
    is_proven: bool
    will_revert: bool
    revert_id: int | None
    revert_note: str
    checkpoint: str
    kept_by: str


def progress_of(trial: Trial) -> Progress | None:
    return records.load(Progress, trial.progress) if trial.progress else None


def status_of(push: Push) -> TrialStatus | None:
    trial: Trial | None = getattr(push, "trial", None)
    if trial is None:
        return None
    plan = replace(trial.plan, revert=trial.plan.revert and not trial.revert_withdrawn)
    progress = progress_of(trial) or Progress({}, {}, [], [])
    note = trial.note
    if trial.state == TrialState.WAITING and not note:
        note = "It begins once the push is written and its change is in effect."
    return TrialStatus(
        state=trial.state,
        note=note,
        terms=trial_plans.describe(plan),
        rows=plan.rows,
        rows_seen=progress.rows,
        first_step=progress.first_step,
        last_step=progress.last_step,
        conditions=[
            ConditionStatus(
                role="succeed" if condition is plan.succeed else "abort",
                condition=trial_plans.describe_condition(condition),
                holds=tally.reading.holds if tally.reading else None,
                detail=tally.reading.detail if tally.reading else "",
                streak=min(tally.streak, condition.rows),
                needed=condition.rows,
            )
            for condition, tally in zip(plan.conditions, progress.tallies, strict=False)
        ],
        comparisons=judging.comparisons(progress),
        is_open=trial.is_open,
        is_proven=trial.is_proven,
        will_revert=trial.is_open and plan.revert,
        revert_id=trial.revert_id,
        revert_note=trial.revert_note,
        checkpoint=trial.checkpoint,
        kept_by=trial.kept_by,
    )
