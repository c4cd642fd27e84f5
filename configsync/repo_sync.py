"""Keeps each run's copy of its repo up to date, periodically and just before a push."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from configsync import run_rules
from configsync.models import LOST_DATABASE, Condition, ConfigFile, Repo, Watch, lock_watch
from configsync.pipeline import repo_changed, settings_changed
from configsync.pushes import queries
from configsync.pushes.models import BUSY, Push, PushKind
from configsync.pushes.states import PushState
from configsync.pushes.writer import wait_until_empty
from configsync.repos.cache import open_repo, reading
from configsync.repos.git import RepoError
from configsync.repos.reader import RepoReader
from configsync.snapshots.repo import (
    RepoSnapshot,
    apply_repo_snapshot,
    is_unchanged,
    read_repo_snapshot,
)
from runs.errors import TailboardError, log_and_continue
from runs.hosts import follower
from runs.hosts.models import Connection
from runs.locks import Deadline
from runs.models import Run
from runs.remote.files import HostError

REMOTE_POLL = timedelta(seconds=60)
_NEXT_FETCH = Deadline("polled_at", early_by=REMOTE_POLL)

_FIRST_READ_SECONDS = 10
_FETCH_TIME = timedelta(minutes=2)


def poll_folders() -> list[int]:
    """Read again what changed in local repos. Returns the remote ones that are due a fetch.

    Where nothing changed, this is one query and one git command for each repo and ref.
    """
    fields = ("repo_id", "repo__sealed_url", "repo__location", "repo__polled_at")
    watches = Watch.objects.following().filter(repo__host=None)
    sources = watches.values_list(*fields, "ref", "paths", "stamp").distinct()
    readers: dict[int, RepoReader] = {}
    due = set()
    for repo_id, sealed_url, location, polled_at, ref, paths, known in sources:
        if sealed_url:
            if polled_at is None or timezone.now() - polled_at >= REMOTE_POLL:
                due.add(repo_id)
            continue
        reader = readers.get(repo_id) or open_repo(Repo(location=location))
        readers[repo_id] = reader
        sync_if_changed(repo_id, reader, ref, paths, known)
    return sorted(due)


def sync_if_changed(
    repo_id: int, reader: RepoReader, ref: str, paths: list[str], stamp: str
) -> None:
    """Read the repo for the runs that follow this ref and last read it with this stamp."""
    if not is_unchanged(stamp, reader, ref, paths):
        behind = Watch.objects.following().filter(repo=repo_id, ref=ref, stamp=stamp)
        _sync_all(behind.select_related("run").prefetch_related("run__configs"), reader)


def claim_fetch(repo_id: int) -> bool:
    return _NEXT_FETCH.claim(Repo.objects.filter(pk=repo_id), REMOTE_POLL)


def sync_repo(repo: Repo, *, also: Run | None = None) -> None:
    """Read the repo now, for the runs that follow it and for one that may be pinned."""
    following = Watch.objects.following().filter(repo=repo).values("pk")
    # The watches are loaded before the fetch, so that `_store` can detect a newer read.
    watches = list(Watch.objects.filter(Q(pk__in=following) | Q(run=also)).select_related("run"))
    # While a clone's host is out of reach, the drift of its runs is unknown anyway.
    if repo.host and repo.host.is_out_of_reach:
        return
    try:
        with reading(repo) as reader:
            Repo.objects.filter(pk=repo.pk).update(fetched_at=timezone.now())
            behind = [w for w in watches if not is_unchanged(w.stamp, reader, w.ref, w.paths)]
            _sync_all(behind, reader)
    except HostError:
        return
    except RepoError as error:
        for watch in watches:
            if watch.repo_error != str(error):
                _store(watch, RepoSnapshot("", watch.paths, error=str(error)))
        return
    if also is not None and repo.is_local:
        # The periodic task may have stored an older read first, and the caller needs the newest.
        watch, reader = Watch.objects.get(run=also), open_repo(repo)
        if not is_unchanged(watch.stamp, reader, watch.ref, watch.paths):
            _sync_all([watch], reader)


def refresh(run: Run) -> None:
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    if watch is None or watch.repo is None:
        raise TailboardError(f"{run.name} has no repo.")
    if run.frozen:
        raise TailboardError(
            f"{run.name} has finished, so its drift status no longer changes. "
            "Reopen the run in its settings first."
        )
    sync_repo(watch.repo, also=run)


def _sync_all(watches: Iterable[Watch], reader: RepoReader) -> None:
    for watch in watches:
        with log_and_continue(
            f"Could not read the repo of run {watch.run_id}", unless=(*LOST_DATABASE, HostError)
        ):
            _store(watch, read_repo_snapshot(watch, list(watch.run.configs.all()), reader))


@transaction.atomic
def _store(read: Watch, seen: RepoSnapshot) -> None:
    watch = lock_watch(read.run_id)
    # If another read was stored meanwhile, this one may be the older of the two.
    if watch is None or source_of(watch) != source_of(read) or watch.run.frozen:
        return
    configs, rules_before = list(watch.run.configs.all()), _rules(watch)
    changed = apply_repo_snapshot(watch, configs, seen)
    if _rules(watch) != rules_before:
        settings_changed(watch)
        follower.refresh(watch.run.host_id, watch.run.pk)
    elif changed:
        repo_changed(watch, configs)
    else:
        watch.save(update_fields=["stamp", "paths", "commit"])


def _rules(watch: Watch) -> tuple[str, str]:
    return run_rules.repo_text(watch), watch.rules_error


def source_of(watch: Watch) -> list[object]:
    """What the run reads from its repo, and its stamp. A read is outdated once these change."""
    chosen = [watch.repo_id, watch.ref, watch.worktree, watch.pinned, watch.rules_path]
    return [*chosen, watch.stamp, watch.paths]


def current_config(run: Run, wanted: str = "") -> ConfigFile:
    """Like `queries.config_of`, for a push just after a commit. Call it in no transaction."""
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    if watch and watch.repo and not run.frozen:
        sync_repo(watch.repo, also=run)
    unread = run.configs.exclude(path="").filter(
        live_condition=Condition.UNREAD,
        run__host__connection__in=[Connection.CONNECTING, Connection.CONNECTED],
    )
    wait_until_empty(unread, _FIRST_READ_SECONDS)
    return queries.config_of(run, wanted)


def sync_before_write(push: Push) -> None:
    """Call it before the push claims its file, since a fetch can take longer than a claim lasts."""
    repo = Repo.objects.filter(watches__run=push.run_id).first()
    if repo is None:
        return
    if repo.is_local:
        sync_repo(repo, also=push.run)
    # A rollback or a restore takes no value from the repo, and is often urgent.
    elif push.kind not in (PushKind.ROLLBACK, PushKind.RESTORE):
        # `check_pushes` must not queue the push again meanwhile: each copy would hold a worker.
        approved = Push.objects.filter(pk=push.pk, state=PushState.APPROVED)
        BUSY.extend(approved, _FETCH_TIME)
        sync_repo(repo, also=push.run)
        BUSY.release(approved)
