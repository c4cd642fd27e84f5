"""A push's trial, as pages and the API show it."""

from dataclasses import dataclass, replace

from configsync.pushes import trial_plans
from configsync.pushes.models import Push, Trial, TrialState
from configsync.pushes.proposals import listed
from configsync.pushes.states import PushState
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
    caveat: str
    restart_note: str


def progress_of(trial: Trial) -> Progress | None:
    return records.load(Progress, trial.progress) if trial.progress else None


def caveat_of(trial: Trial) -> str:
    if trial.is_proven or not trial.progress:
        return ""
    return (
        "When the trial began, it was not known whether the trainer used the new values, so the "
        "trial's rows may have been trained on the old ones."
    )


def restart_note_of(trial: Trial) -> str:
    """A revert writes the file, and the trainer may go on with the values that failed."""
    revert = trial.revert
    if revert is None or not (revert.is_under_way or revert.state == PushState.AWAITING_RESTART):
        return ""
    keys = [change["key"] for change in revert.changes if change["reload"] == "restart"]
    return f"Restart the trainer for it to use the old {listed(keys)}." if keys else ""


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
        caveat=caveat_of(trial),
        restart_note=restart_note_of(trial),
    )
