"""Starts, judges and ends trials, and reverts a push whose trial has failed."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from configsync.arming import readiness
from configsync.checkpoints.service import sentence_about_last_before
from configsync.evidence.checks import is_after
from configsync.evidence.in_effect import RunFacts, latest
from configsync.models import LOST_DATABASE, SideName, Snapshot, lock_watch
from configsync.pushes import approvals
from configsync.pushes.models import OPEN_TRIAL, Push, Trial, TrialState
from configsync.pushes.proposals import listed, propose
from configsync.pushes.states import LANDED, UNDER_WAY, PushState
from configsync.pushes.transitions import audit, notify_involved
from configsync.trials import judging
from configsync.trials.judging import Judge, Progress, Verdict
from configsync.trials.queries import caveat_of, progress_of, restart_note_of
from runs import records
from runs.accounts.models import User
from runs.errors import Conflict, Forbidden, TailboardError, log_and_continue
from runs.models import Run
from runs.series import rows
from runs.series.rows import Position
from runs.series.storage import sparklines
from runs.text import counted, sanitize
from runs.trainers import queries as trainers
from runs.trainers.models import State

_WATCHED_LOSSES = 3
# A revert is approved only for the same file on the same host, with the same reload step.
_FIXED_TERMS = ("host", "path", "reload")
NOT_PASSED = (TrialState.FAILED, TrialState.INCONCLUSIVE)
_VERDICTS: dict[str, str] = {
    TrialState.PASSED: "passed its trial",
    TrialState.FAILED: "failed its trial",
    TrialState.INCONCLUSIVE: "had an inconclusive trial",
}


def under_way() -> QuerySet[Trial]:
    """The open trials whose pushes have been written."""
    return Trial.objects.filter(state__in=OPEN_TRIAL, push__state__in=LANDED)


def undecided(run: Run) -> Push | None:
    unpassed = run.pushes.filter(trial__state__in=NOT_PASSED, trial__kept_by="")
    return next(filter(is_undecided, unpassed.select_related("trial").defer("lines")), None)


def is_undecided(push: Push) -> bool:
    """Whether its trial did not pass, and nobody has yet kept, reverted or replaced its change."""
    trial = getattr(push, "trial", None)
    if not (trial and push.has_landed and trial.state in NOT_PASSED) or trial.kept_by:
        return False
    return not (_is_replaced(push) or push.rollbacks.filter(state__in=UNDER_WAY).exists())


def _is_replaced(push: Push) -> bool:
    """Whether every key of the push has been given another value since."""
    later = Snapshot.objects.filter(
        config=push.config_id, side=SideName.LIVE, pk__gt=push.snapshot_id or 0
    )
    changed = {key for keys in later.values_list("changed_keys", flat=True) for key in keys}
    return push.snapshot_id is None or changed >= set(push.keys)


def check(facts: RunFacts, basis: str) -> None:
    """Bring the run's trials up to date. The caller holds the lock on its watch."""
    due = under_way().filter(push__run=facts.run).exclude(basis=basis)
    for trial in due.select_for_update(of=["self"]).order_by("pk"):
        # The trial of a finished run must still end. Such a run takes no pushes.
        if not facts.run.frozen and readiness.why_not_now(facts.run):
            return
        trial.basis = basis
        if verdict := _advance(trial, facts):
            _end(trial, verdict)
            if verdict.state == TrialState.FAILED and trial.plan.revert:
                trial.revert_note = _revert(trial, verdict, facts)
        trial.save()


def _advance(trial: Trial, facts: RunFacts) -> Verdict | None:
    push = trial.push
    if push.snapshot is None or push.config is None or push.config.retired_at:
        return Verdict(TrialState.INCONCLUSIVE, "The run no longer watches this config.")
    changed, is_unused = _changed_since(push, facts), False
    if trial.state == TrialState.WAITING and not changed:
        start = facts.start_of(push.keys, with_restart=push.actions.exists())
        trial.note, is_unused = start.note, start.is_unused
        if start.position and facts.reader.metric_names:
            written = Position.from_json(push.snapshot.position)
            trial.is_proven = start.is_proven
            _begin(trial, facts, written, latest([written, start.position]))
    if trial.state == TrialState.RUNNING:
        verdict, is_at_end = _read_rows(trial, facts, changed)
        if verdict or not is_at_end:
            return verdict
    progress = progress_of(trial)
    seen = f"after {progress.rows if progress else 0} of the trial's {trial.plan.rows} rows"
    if changed:
        return Verdict(TrialState.INCONCLUSIVE, f"{listed(list(changed))} changed again {seen}.")
    if not is_unused and (crashed_at := _crashed_at(trial, facts.run)):
        return Verdict(TrialState.FAILED, f"The trainer crashed {seen}.", crashed_at)
    if facts.run.frozen:
        return Verdict(TrialState.INCONCLUSIVE, f"The run ended {seen}.")
    return None


def _crashed_at(trial: Trial, run: Run) -> datetime | None:
    """A trainer that has been restarted since counts only if the trial had begun by its crash."""
    present = trainers.latest(run)
    for trainer in run.trainers.filter(state=State.CRASHED, ended_at__gt=trial.push.written_at):
        ended_at, began_at = trainer.ended_at, trial.started_at
        if trainer == present or (ended_at and began_at and ended_at > began_at):
            return ended_at
    return None


def _changed_since(push: Push, facts: RunFacts) -> dict[str, Snapshot]:
    return {
        key: change
        for key, change in facts.changes_of(push.keys).items()
        if change.config_id == push.config_id and change.pk > (push.snapshot_id or 0)
    }


def _begin(trial: Trial, facts: RunFacts, written: Position, start: Position) -> None:
    known = facts.reader.metric_names
    losses = sorted((name for name in known if "loss" in name.lower()), key=sparklines.rank)
    main = sparklines.main_metric(known, facts.run.main_metric)
    count = judging.values_needed_before(trial.plan)
    found = {
        name: rows.latest_rows(facts.run, names=[name], count=count, before=written)
        for name in [*trial.plan.metrics, main, *losses[:_WATCHED_LOSSES]]
    }
    progress = judging.begin(
        trial.plan, {name: [row.values[name] for row in each] for name, each in found.items()}
    )
    if (earlier := trial.push.based_on) and not earlier.first:
        since = Position.from_json(earlier.position)
        progress.outdated = {
            name: sum(not is_after(row, since) for row in each) for name, each in found.items()
        }
    trial.progress, trial.started_at = records.dump(Progress, progress), timezone.now()
    trial.state, trial.start, trial.position = TrialState.RUNNING, start.to_json(), start.to_json()
    event = "the change is in effect" if trial.is_proven else "the change may be in effect"
    length = counted(trial.plan.rows, "row")
    audit(trial.push, "trial_started", f"It judges {length}, from when {event}.")


def _read_rows(
    trial: Trial, facts: RunFacts, changed: dict[str, Snapshot]
) -> tuple[Verdict | None, bool]:
    """The verdict if these rows give one, and whether they were the last that there are."""
    progress, position = records.load(Progress, trial.progress), Position.from_json(trial.position)
    limit = judging.rows_at_once(trial.plan)
    found = rows.rows_after(facts.run, position, names=progress.before, limit=limit)
    ends = [Position.from_json(change.position) for change in changed.values()]
    own = [row for row in found if not any(is_after(row, end) for end in ends)]
    verdict, used = Judge(trial.plan, progress, facts.versions.config).read(own)
    trial.progress = records.dump(Progress, progress)
    trial.position = position.after(own[:used]).to_json()
    if len(own) == limit:
        trial.basis = ""
    return verdict, len(own) < limit


def _end(trial: Trial, verdict: Verdict, actor: User | None = None) -> None:
    trial.state, trial.note, trial.ended_at = verdict.state, sanitize(verdict.note), timezone.now()
    trial.is_unannounced = actor is None
    audit(trial.push, f"trial_{verdict.state}", trial.note, actor)


def _revert(trial: Trial, verdict: Verdict, facts: RunFacts) -> str:
    """Make the revert that was approved with the push. Returns why not, if that cannot be done."""
    push, approver = trial.push, trial.push.approved_by
    if changed := _changed_since(push, facts):
        return f"The revert is cancelled, since {listed(list(changed))} changed after the push."
    if trial.revert_withdrawn:
        return "The revert's approval was withdrawn when an admin disarmed everything."
    if not (approver and approver.is_active and approver.is_admin):
        return "Whoever approved the revert is no longer an admin."
    if not readiness.is_fresh(facts.run, verdict.seen_at):
        return "Tailboard learnt of the failure only later, and does not act on old rows."
    if push.rollbacks.filter(state__in=(PushState.APPROVED, PushState.WRITING)).exists():
        return "An admin has already approved a rollback."
    try:
        proposal = propose(*approvals.rollback_intent(push))
    except TailboardError as refusal:
        return f"The revert cannot be made. {refusal}"
    same_terms = all(proposal.terms[name] == push.terms[name] for name in _FIXED_TERMS)
    if not (same_terms and {change.key for change in proposal.plan.changes} <= set(push.keys)):
        return "The run's host, rules or reload step changed after the revert was approved."
    reason = f"Push {push.pk} failed its trial."
    requester = push.requested_by or approver
    trial.revert = approvals.record_request(proposal, requester, reason, rolls_back=push)
    note = f"{approver.name} approved this revert in advance, together with push {push.pk}."
    approvals.record_approval(trial.revert, approver, note=note)
    return ""


def announce_verdicts() -> None:
    """Send each new verdict. This is a step of its own, since it asks the host for checkpoints."""
    for trial in Trial.objects.filter(is_unannounced=True):
        failure = f"Could not send the verdict on push {trial.push_id}"
        with log_and_continue(failure, unless=LOST_DATABASE):
            push = trial.push
            if trial.state != TrialState.PASSED and push.snapshot:
                trial.checkpoint = sanitize(sentence_about_last_before(push.run, push.snapshot))
            with transaction.atomic():
                waiting = Trial.objects.filter(pk=trial.pk, is_unannounced=True)
                if waiting.update(is_unannounced=False, checkpoint=trial.checkpoint):
                    notify_involved(push, _VERDICTS[trial.state], _message(trial))


def _message(trial: Trial) -> list[str]:
    lines = [trial.note, caveat_of(trial), trial.revert_note]
    if trial.revert:
        lines.append(f"Push {trial.revert.pk} puts the old values back, as was approved.")
        lines.append(restart_note_of(trial))
    elif is_undecided(trial.push) and not trial.push.run.frozen:
        lines.append("The change is still in the config. Open the push to revert it or to keep it.")
    if trial.checkpoint:
        lines.append(f"A revert restores no weights. {trial.checkpoint}")
    progress = progress_of(trial)
    return lines + [each.sentence for each in (judging.comparisons(progress) if progress else [])]


@transaction.atomic
def keep(push: Push, *, actor: User) -> None:
    """Keep a change whose trial did not pass, or end its trial early."""
    if not actor.is_admin:
        raise Forbidden("Only an admin can end a trial, or keep a change that did not pass one.")
    lock_watch(push.run_id)
    trial = Trial.objects.select_for_update().filter(push=push).first()
    if trial is None or not push.has_landed:
        raise TailboardError(f"Push {push.pk} has no trial that has begun.")
    push.trial = trial
    if not (trial.is_open or is_undecided(push)):
        raise Conflict(f"The trial of push {push.pk} has already been settled.")
    if trial.is_open:
        _end(trial, Verdict(TrialState.INCONCLUSIVE, f"{actor.name} ended it early."), actor)
    trial.kept_by = actor.name
    trial.save()
    audit(push, "trial_kept", "", actor)
