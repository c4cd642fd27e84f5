"""Chains the steps from a config edit to its email: snapshot, drift, evidence and push.

1. `live_config_read`, `repo_changed` or `settings_changed` takes a snapshot of the side that
   changed, and compares the two sides.
2. `update_drift_incidents` opens or resolves the drift's incident. `runs.alerts` sends the email.
3. `review_run` checks the trainer's rows and output for evidence of the values in effect, and
   confirms or contradicts the pushes that wrote them.
4. `advance_push` writes an approved push, which leads back to the first step.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from configsync import alert_rules, run_rules
from configsync.drift.evaluate import (
    compare_config,
    drift_result,
    summarize_run,
    update_step_budget,
)
from configsync.due_reviews import due_among, reviewable_runs
from configsync.evidence import incidents
from configsync.evidence.models import Review
from configsync.evidence.results import Effect
from configsync.evidence.review import gather_evidence, save_review
from configsync.gates import service as gates
from configsync.models import (
    LOST_DATABASE,
    Condition,
    ConfigFile,
    SideName,
    Snapshot,
    Watch,
    lock_watch,
)
from configsync.pushes import confirmation, redaction, reloading, writer
from configsync.pushes.models import Push, Reload
from configsync.pushes.states import UNDER_WAY, PushState
from configsync.pushes.transitions import queue_write
from configsync.reporting import drift_incidents
from configsync.snapshots import pending, store, timing
from configsync.snapshots.load import depends_on_live_file, read_live, read_repo
from configsync.snapshots.store import LiveFile, is_polled, save_live_file
from configsync.snapshots.timing import ChangeWindow, live_window
from runs.errors import NotFound, log_and_continue
from runs.hosts import follower
from runs.models import Run
from runs.series.rows import Position
from runs.tailing.models import Log

logger = logging.getLogger(__name__)

_SOONEST_UPDATE = timedelta(seconds=1.5)
_LATEST_UPDATE = timedelta(seconds=60)


def live_config_read(config: ConfigFile, live: LiveFile, seen: ChangeWindow) -> None:
    """Store and compare a live config, inside a transaction. Older queued reads are dropped."""
    watch = lock_watch(config.run_id)
    config.pending_reads.filter(seen_at__lte=seen.latest.at).delete()
    configs = list(watch.run.configs.all()) if watch else []
    stored = next((each for each in configs if each.pk == config.pk), None)
    if watch is None or stored is None or not is_polled(stored, frozen=watch.run.frozen):
        return
    save_live_file(watch, stored, live)
    _live_side_changed(watch, configs, stored, seen)


def _live_side_changed(
    watch: Watch, configs: list[ConfigFile], changed: ConfigFile, seen: timing.ChangeWindow
) -> None:
    """This holds up the polls of other runs, so incidents are left to the periodic task."""
    rules = run_rules.rules_for(watch)
    repo, live = read_repo(watch, changed, rules), read_live(changed, rules)
    if depends_on_live_file(changed):
        store.record_repo_side(watch, changed, repo, rules)
    store.record_live_side(changed, live, rules, seen)
    compare_config(changed, repo, live, rules)
    lives = (live if each is changed else read_live(each, rules) for each in configs)
    update_step_budget(watch, [each.side for each in lives if each.side])
    summarize_run(watch, configs)
    watch.save()


@transaction.atomic
def live_config_written(config: ConfigFile, data: bytes) -> Snapshot:
    """Store valid content that a push has just read or written, and return its snapshot."""
    live_config_read(config, LiveFile(Condition.VALID, data), live_window(config.run))
    follower.refresh(config.run.host_id, config.run.pk)
    if (snapshot := store.latest(config, SideName.LIVE)) is None:
        raise NotFound(f"{config.path} is no longer watched.")
    return snapshot


def store_large_configs() -> None:
    """Parse and store the live configs that were too large to parse during a poll."""
    pending.store_all(live_config_read)


def repo_changed(watch: Watch, configs: list[ConfigFile]) -> None:
    """Compare the configs again. Incidents come later, as one commit can reach hundreds of runs."""
    rules = run_rules.rules_for(watch)
    for config in configs:
        store.record_repo_side(watch, config, repo := read_repo(watch, config, rules), rules)
        compare_config(config, repo, read_live(config, rules), rules)
    summarize_run(watch, configs)
    watch.save()


def runs_added(added: Sequence[tuple[Watch, ConfigFile | None]]) -> None:
    """Save new runs' watches and configs. No host has been read, so there is nothing to report."""
    logs = defaultdict(list)
    for log in Log.objects.filter(run__in=[watch.run for watch, _ in added]).only(
        "run", "step_key"
    ):
        logs[log.run_id].append(log)
    snapshots = []
    for watch, config in added:
        rules, own_logs = run_rules.stated_rules(watch), logs[watch.run.pk]
        if config:
            repo, window = read_repo(watch, config, rules), timing.first_window(watch.run, own_logs)
            snapshots.append(store.first_repo_snapshot(config, repo, rules, window))
            config.verdict = drift_result(config, repo, read_live(config, rules), rules)
            config.state = config.verdict["state"]
        summarize_run(watch, [config] if config else [])
        watch.step_key, watch.due_at = own_logs[0].step_key if own_logs else "", None
    ConfigFile.objects.bulk_create(config for _, config in added if config)
    Snapshot.objects.bulk_create(filter(None, snapshots))
    for watch in Watch.objects.bulk_create(watch for watch, _ in added):
        if run_rules.stated_rules(watch).gates:
            gates.rules_changed(watch)


def settings_changed(watch: Watch) -> None:
    """Compare again after the rules or the watched files changed. The caller holds the lock."""
    redaction.mask_stored_values(watch)
    rules = run_rules.rules_for(watch)
    configs, lives = list(watch.run.configs.all()), []
    for config in configs:
        lives.append(live := read_live(config, rules))
        store.record_repo_side(watch, config, repo := read_repo(watch, config, rules), rules)
        store.record_live_side(config, live, rules, None)
        compare_config(config, repo, live, rules)
    update_step_budget(watch, [live.side for live in lives if live.side])
    summarize_run(watch, configs)
    _report_drift(watch)
    watch.save()
    gates.rules_changed(watch)


def update_drift_incidents(*, after_id: int, limit: int) -> list[int]:
    """Update the incidents that are due, since steps and evidence change while configs do not.

    Returns the ids of their runs, in order.
    """
    first_log = Log.objects.filter(run=OuterRef("run")).values("step_key")[:1]
    watches = Watch.objects.unfrozen().annotate(log_key=Coalesce(Subquery(first_log), "step_key"))
    due = watches.filter(Q(due_at__lte=timezone.now()) | ~Q(step_key=F("log_key")))
    due = due.filter(run__gt=after_id).order_by("run_id")[:limit]
    found = list(due.values_list("run_id", "step_key", "log_key"))
    for run_id, step_key, log_key in found:
        failure = f"Could not update the drift incidents of run {run_id}"
        with log_and_continue(failure, unless=LOST_DATABASE), transaction.atomic():
            if (watch := lock_watch(run_id)) and step_key not in ("", log_key):
                settings_changed(watch)
            elif watch and step_key != log_key:
                _step_key_found(watch)
            elif watch:
                _report_drift(watch)
                watch.save(update_fields=["due_at"])
    return [run_id for run_id, _, _ in found]


def _step_key_found(watch: Watch) -> None:
    rules = run_rules.stated_rules(watch)
    lives = (read_live(config, rules) for config in watch.run.configs.all())
    update_step_budget(watch, [live.side for live in lives if live.side])
    if watch.due_at:
        _report_drift(watch)
    watch.save(update_fields=["step_key", "due_at"])


def _report_drift(watch: Watch) -> None:
    # Update often at first: evidence comes a poll or two late, and belongs in the first message.
    again_in = min(max(timezone.now() - watch.judged_at, _SOONEST_UPDATE), _LATEST_UPDATE)
    watch.due_at = timezone.now() + again_in if drift_incidents.report(watch) else None


def try_review(run_id: int) -> None:
    """Review a run. If that fails, record the error and move the run to the back of the queue."""
    try:
        review_run(run_id)
    except LOST_DATABASE:
        raise
    except Exception:
        logger.exception("Cannot review the evidence of run %s", run_id)
        # The error's own text may quote a secret.
        cause = (
            "Tailboard met an internal error while it checked this run's evidence. It is not known "
            "which values the trainer uses, and alert rules are not being checked. Tailboard will "
            "try again, and an admin can find the details in Tailboard's own log."
        )
        failed = Review.objects.filter(run_id=run_id)
        failed.update(reviewed_at=timezone.now(), error=cause, basis="")


def review_run(run_id: int) -> None:
    """Check the run's evidence and alert rules, if a review is due."""
    if not due_among([run_id]):
        return
    Review.objects.get_or_create(run_id=run_id)
    with transaction.atomic():
        review = Review.objects.select_for_update().filter(run_id=run_id).first()
        # Read under the lock and before all else, so that what changes meanwhile is due again.
        run: Any = reviewable_runs().select_related("watch").filter(pk=run_id).first()
        if run is None or review is None:
            return
        if run.basis == review.basis and review.rows in (None, run.rows):
            return
        review.basis, review.rows, review.reviewed_at = run.basis, run.rows, timezone.now()
        review.error = ""
        _act_on_evidence(run, review)


def _act_on_evidence(run: Run, review: Review) -> None:
    evidence = gather_evidence(run, review)
    rules, versions, effects = evidence.rules, evidence.versions, evidence.effects
    reviewed = Position.from_json(review.position) if review.position else None
    streaks = [
        alert_rules.examine(each, versions.config, evidence.reader, reviewed)
        for each in rules.alerts
    ]
    redaction.mask_new_secrets(run, versions.secret_keys)
    explained = confirmation.update_pushes(run, effects, versions, rules)
    if versions.has_live and _flag_values(effects) != _flag_values(review.effects):
        update_step_budget(run.watch, versions.sides)
    incidents.update_incidents(
        run, evidence.trainer, evidence.findings, effects, review.effects, explained
    )
    alert_rules.update_incidents(run, streaks)
    save_review(review, evidence, streaks)
    drift_incidents.update_recoveries(run)


def _flag_values(effects: dict[str, Effect]) -> dict[str, str]:
    return {key: effect.text for key, effect in effects.items() if effect.overridden_by_flag}


def advance_push(push: Push) -> None:
    """Write an approved push, run its reload step, and look for evidence that it took effect."""
    if push.state == PushState.APPROVED:
        writer.write(push, live_config_written)
        push.refresh_from_db(fields=["state"])
    if push.state == PushState.WRITING:
        writer.recover(push, live_config_written)
    push.refresh_from_db(fields=["state", "reload"])
    if push.target and push.state not in UNDER_WAY:
        _queue_waiting_pushes(push)
    if push.reload == Reload.DUE:
        reloading.reload(push)
    if push.has_landed:
        try_review(push.run_id)


def _queue_waiting_pushes(push: Push) -> None:
    """Pushes to the same file wait their turn as `approved`."""
    waiting = Push.objects.filter(host_id=push.host_id, state=PushState.APPROVED, path=push.path)
    for push_id in waiting.order_by("id").values_list("id", flat=True):
        queue_write(push_id)
