"""The journal's entries about a run's config: pushes and their trials, edits and commits."""

import posixpath
from collections.abc import Iterator, Sequence

from django.db.models import Q, QuerySet
from django.urls import reverse

from configsync.actions.models import Action
from configsync.journal.entry import Entry, Stub, Tone
from configsync.models import Condition, SideName, Snapshot
from configsync.pushes.models import Push, TrialState
from configsync.pushes.states import LANDED, PushState, described
from configsync.pushes.transitions import summary
from configsync.reporting.explain import brief
from configsync.snapshots import history
from configsync.snapshots.sides import rules_of
from configsync.snapshots.timing import is_vague, when
from configsync.trials import queries as trials
from runs.audit.models import AuditEvent
from runs.models import Run
from runs.text import counted, figure

_NAMED_KEYS = 20
_NAMED_METRICS = 6
_OUTCOMES: dict[str, tuple[str, Tone]] = {
    PushState.WRITTEN: ("It is not yet known whether the trainer uses it.", "info"),
    PushState.CONFIRMED: ("The change took effect.", "good"),
    PushState.CONTRADICTED: ("The evidence shows that the change did not take effect.", "bad"),
    PushState.AWAITING_RESTART: ("The change awaits a restart.", "warn"),
    PushState.UNCONFIRMED: ("The change is unconfirmed.", "info"),
}
_VERDICTS: dict[str, tuple[str, Tone]] = {
    TrialState.PASSED: ("passed", "good"),
    TrialState.FAILED: ("failed", "bad"),
    TrialState.INCONCLUSIVE: ("was inconclusive", "warn"),
}


def stubs(run: Run) -> Iterator[Stub]:
    fields = ("pk", "state", "requested_at", "written_at", "trial__ended_at")
    for pk, state, requested_at, written_at, trial_ended_at in run.pushes.values_list(*fields):
        yield Stub(written_at or requested_at, "change", "push", pk)
        if state in LANDED and trial_ended_at:
            yield Stub(trial_ended_at, "trial", "trial", pk)
    for pk, taken_at in _edits(run).values_list("pk", "taken_at"):
        yield Stub(taken_at, "change", "snapshot", pk)


def of_pushes(run: Run, push_ids: Sequence[int]) -> Iterator[Entry]:
    pushes = run.pushes.filter(pk__in=push_ids)
    pushes = pushes.select_related("snapshot", "requested_by", "approved_by", "trial")
    loaded = list(pushes.defer("lines", "reload_output", "sealed_intent", "snapshot__sealed"))
    by_gates = [push.subject for push in loaded if push.gate and not push.withheld]
    held = AuditEvent.objects.filter(action="push.gate_held", subject__in=by_gates)
    evidence = dict(held.values_list("subject", "detail"))
    reverted = run.pushes.filter(trial__revert__in=push_ids)
    reverts = set(reverted.values_list("trial__revert", flat=True))
    for push in loaded:
        yield _of_push(push, evidence.get(push.subject, ""), is_revert=push.pk in reverts)
        if hasattr(push, "trial") and push.has_landed and push.trial.ended_at:
            yield _of_trial(push)


def _of_push(push: Push, evidence: str, *, is_revert: bool) -> Entry:
    outcome, tone = _OUTCOMES.get(push.state, ("", "warn" if push.is_under_way else "quiet"))
    if not push.has_landed:
        verb = described(push.state)
    elif push.rolls_back_id:
        verb = f"{'reverted' if is_revert else 'rolled back'} push {push.rolls_back_id}"
    else:
        verb = "changed the config"
    trial = trials.status_of(push) if push.has_landed else None
    return Entry(
        id=f"push-{push.pk}",
        kind="change",
        at=push.written_at or push.requested_at,
        title=f"Push {push.pk} {verb}",
        step=push.snapshot.step if push.snapshot else None,
        changes=summary(push),
        quote=push.reason,
        lines=[
            evidence,
            request_sentence(push, is_revert=is_revert),
            f"{outcome} {push.note}".strip(),
            f"Its trial has seen {trial.rows_seen:,} of {counted(trial.rows, 'row')}."
            if trial and trial.is_open
            else "",
        ],
        url=push.get_absolute_url(),
        tone=tone,
    )


def request_sentence(request: Push | Action, *, is_revert: bool = False) -> str:
    """A revert is stored as the request of whoever asked for the push that it undoes."""
    requester = "Tailboard" if is_revert else request.requester
    approver = request.approved_by.name if request.approved_by else "a former user"
    in_advance = " in advance" if is_revert or request.arming_id else ""
    approval = f", and approved{in_advance} by {approver}" if request.approved_at else ""
    return f"It was requested by {requester}{approval}."


def _of_trial(push: Push) -> Entry:
    trial, status = push.trial, trials.status_of(push)
    assert status and trial.ended_at
    verdict, tone = _VERDICTS[trial.state]
    judged = ""
    if status.first_step is not None and status.last_step is not None:
        steps = f"from step {figure(status.first_step)} to {figure(status.last_step)}"
        judged = f"It judged {counted(status.rows_seen, 'row')}, {steps}."
    return Entry(
        id=f"trial-{push.pk}",
        kind="trial",
        at=trial.ended_at,
        title=f"The trial of push {push.pk} {verdict}",
        step=status.last_step,
        lines=[
            status.note,
            judged,
            status.caveat,
            *(each.sentence for each in status.comparisons[:_NAMED_METRICS]),
            status.revert_note,
            status.checkpoint,
            f"{status.kept_by} kept the change." if status.kept_by else "",
        ],
        url=push.get_absolute_url(),
        tone=tone,
    )


def _edits(run: Run) -> QuerySet[Snapshot]:
    """The snapshots of changes that no push made, and of files that broke."""
    is_pushed = Q(pk__in=run.pushes.exclude(snapshot=None).values("snapshot"))
    changes_nothing = Q(condition=Condition.VALID) & (Q(changed_keys=[]) | Q(first=True))
    return history.snapshots_of(run).exclude(is_pushed | changes_nothing)


def of_edits(run: Run, snapshot_ids: Sequence[int]) -> list[Entry]:
    if not snapshot_ids:
        return []
    found = history.entries(history.snapshots_of(run).filter(pk__in=snapshot_ids), rules_of(run))
    return [_of_edit(run, each) for each in found]


def _of_edit(run: Run, edit: history.Entry) -> Entry:
    snapshot, name = edit.snapshot, posixpath.basename(edit.snapshot.config.name)
    is_live, is_valid = snapshot.side == SideName.LIVE, snapshot.condition == Condition.VALID
    place = "on the host" if is_live else "in the repo"
    if not is_valid:
        title = f"{name} is {snapshot.condition} {place}"
    elif snapshot.commit:
        title = f"Commit {snapshot.commit[:7]} changed {name} {place}"
    else:
        title = f"{name} was edited {place}"
    changes = [f"{c.key}: {brief(c.repo, c.live)} → {brief(c.live, c.repo)}" for c in edit.changes]
    if (more := len(changes) - _NAMED_KEYS) > 0:
        changes[_NAMED_KEYS:] = [f"and {more:,} more keys"]
    url = reverse("run_history", args=[run.name])
    if is_valid and edit.previous_id:
        ends = {"old": edit.previous_id, "new": snapshot.pk}
        url = reverse("history_diff", args=[run.name], query=ends)
    is_dated = snapshot.placed and not is_vague(snapshot)
    return Entry(
        id=f"snapshot-{snapshot.pk}",
        kind="change",
        at=snapshot.taken_at,
        title=title,
        step=snapshot.step if is_dated else None,
        actor=snapshot.author,
        changes=changes,
        quote=snapshot.subject,
        lines=[snapshot.error, "" if is_dated else f"This happened {when(snapshot)}."],
        url=url,
        tone="bad" if not is_valid else "warn" if is_live else "info",
    )
