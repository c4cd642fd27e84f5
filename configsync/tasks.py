"""The Celery tasks for configs and pushes. Each keeps the name that it was released under."""

import time
from typing import Any

from celery import shared_task
from django.db.models import Q, QuerySet
from django.utils import timezone

from configsync import due_reviews, pipeline, repo_sync, steering
from configsync.actions import executor, triggers
from configsync.arming import service as arming
from configsync.models import Repo, Watch
from configsync.pipeline import advance_push, store_large_configs
from configsync.pushes import preconditions, queries, reloading, writer
from configsync.pushes.models import BUSY, Reload
from configsync.pushes.states import UNDER_WAY, PushState
from configsync.pushes.transitions import transition
from configsync.scanning import automatic
from configsync.snapshots import timing
from configsync.trials import service as trials
from runs.errors import log_and_continue
from runs.locks import Slots

_checking_repos = Slots()
_parsing = Slots()
_steering = Slots()
_announcing = Slots()

_UPDATES_AT_ONCE = 50
# With hundreds of busy runs, each is reviewed less often, so that reviews never fill a core.
_BUDGET_SECONDS = 1.0
# After it has used up that time, a worker takes on no other worker's reviews for this long.
_REST_SECONDS = 2.0
_rested_at = 0.0


@shared_task(name="configsync.tasks.sweep")
def check_configs() -> None:
    with log_and_continue("Could not check the stops and restarts"):
        executor.check_all()
        for arming_id in triggers.due():
            fire_armed_action.apply_async([arming_id], expires=10)
    # While one call is still at work, later calls skip that work instead of repeating it.
    # Large configs have a slot of their own, so that the repos are still read meanwhile.
    with _parsing.try_take() as taken:
        if taken:
            store_large_configs()
    with _checking_repos.try_take() as taken:
        if taken:
            _check_repos_and_incidents()


def _check_repos_and_incidents() -> None:
    timing.fill_in_all_positions()
    if not Watch.objects.unfrozen().exists():
        return
    for repo_id in repo_sync.poll_folders():
        if repo_sync.claim_fetch(repo_id):
            fetch_repo.apply_async([repo_id], expires=repo_sync.REMOTE_POLL.total_seconds())
    update_drift_incidents()


@shared_task(name="configsync.tasks.update_drift_incidents")
def update_drift_incidents(after_id: int = 0) -> None:
    """Update some of the runs, and leave those after them to whichever worker is free."""
    updated = pipeline.update_drift_incidents(after_id=after_id, limit=_UPDATES_AT_ONCE)
    if len(updated) == _UPDATES_AT_ONCE:
        update_drift_incidents.apply_async([updated[-1]], expires=10)


@shared_task(name="configsync.tasks.fetch")
def fetch_repo(repo_id: int) -> None:
    if repo := Repo.objects.filter(pk=repo_id).first():
        repo_sync.sync_repo(repo)


@shared_task(name="configsync.evidence.tasks.sweep")
def review_due_runs() -> None:
    _review_within_budget()
    with _steering.try_take() as taken:
        if taken:
            steering.check_runs()
    # This asks hosts for their checkpoints, so a slow host must not hold up the checks above.
    with _announcing.try_take() as taken:
        if taken:
            trials.announce_verdicts()


@shared_task(name="configsync.tasks.continue_reviews")
def continue_reviews() -> None:
    if time.monotonic() >= _rested_at:
        _review_within_budget()


def _review_within_budget() -> None:
    global _rested_at
    deadline = time.monotonic() + _BUDGET_SECONDS
    for run_id in due_reviews.due_run_ids():
        pipeline.try_review(run_id)
        if time.monotonic() > deadline:
            _rested_at = time.monotonic() + _REST_SECONDS
            continue_reviews.apply_async(expires=_REST_SECONDS)
            return


@shared_task(name="configsync.pushes.tasks.write")
def write_push(push_id: int) -> None:
    """Take a push as far as it can go now."""
    if (push := queries.detailed().filter(pk=push_id).first()) is None:
        return
    if push.state == PushState.APPROVED:
        repo_sync.sync_before_write(push)
    advance_push(push)


@shared_task(name="configsync.pushes.tasks.sweep")
def check_pushes() -> None:
    """Expire what has waited too long, and queue again what was lost."""
    arming.end_expired()
    now = timezone.now()
    busy = Q(state__in=UNDER_WAY) | Q(reload__in=[Reload.DUE, Reload.RUNNING])
    pushes: QuerySet[Any] = queries.detailed().filter(busy).annotate(is_free=BUSY.is_free)
    for push in pushes.defer("lines"):
        if note := preconditions.why_lapsed(push, now):
            transition(push, PushState.EXPIRED, note=note, only_from=PushState(push.state))
        elif push.state == PushState.REQUESTED:
            preconditions.upgrade_terms(push)
            preconditions.end_if_host_changed(push)
        elif not push.is_free:
            continue
        elif push.reload == Reload.RUNNING:
            reloading.abandon(push)
        # A host out of reach would only hold a worker until its connection timed out.
        elif not push.host.is_out_of_reach:
            write_push.apply_async([push.pk], expires=writer.LEASE.total_seconds())


@shared_task(name="configsync.actions.tasks.advance")
def advance_action(action_id: int) -> None:
    executor.advance(action_id)


@shared_task(name="configsync.actions.tasks.fire")
def fire_armed_action(arming_id: int) -> None:
    triggers.fire(arming_id)


@shared_task(name="configsync.tasks.watch_new_trainers")
def watch_new_trainers(host_id: int, identities: list[str]) -> None:
    automatic.watch_new_trainers(host_id, identities)
