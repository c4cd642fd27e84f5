"""Keeps each run's copy of its repo up to date."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from configsync import rulebook
from configsync.drift.judging import alone, judge, judge_repo_side, lock
from configsync.models import ConfigFile, Repo, Watch
from configsync.repos.cache import open_repo
from configsync.repos.copies import RepoCopy
from configsync.repos.git import RepoError
from configsync.repos.looks import Look, is_unchanged, look
from configsync.repos.reader import Reader
from runs import keys
from runs.errors import TailboardError
from runs.hosts import following
from runs.models import Run

REMOTE_POLL = timedelta(seconds=60)


def poll_folders() -> list[int]:
    """Read again what changed in local repos. Returns the remote ones that are due a fetch.

    Where nothing changed, this is one query and one git command for each repo and ref.
    """
    fields = ("repo_id", "repo__sealed_url", "repo__location", "repo__polled_at")
    sources = Watch.objects.following().values_list(*fields, "ref", "paths", "stamp").distinct()
    readers: dict[int, Reader] = {}
    due = set()
    for repo_id, sealed_url, location, polled_at, ref, paths, known in sources:
        if sealed_url:
            if polled_at is None or timezone.now() - polled_at >= REMOTE_POLL:
                due.add(repo_id)
            continue
        reader = readers.get(repo_id) or open_repo(Repo(location=location))
        readers[repo_id] = reader
        if not is_unchanged(known, reader, ref, paths):
            behind = Watch.objects.following().filter(repo=repo_id, ref=ref, stamp=known)
            _sync_all(behind.select_related("run").prefetch_related("run__configs"), reader)
    return sorted(due)


def claim_fetch(repo_id: int) -> bool:
    now = timezone.now()
    is_due = Q(polled_at=None) | Q(polled_at__lte=now - REMOTE_POLL)
    return bool(Repo.objects.filter(is_due, pk=repo_id).update(polled_at=now))


def sync_repo(repo: Repo, *, also: Run | None = None) -> None:
    """Read the repo now, for the runs that follow it and for one that may be pinned."""
    followers = Watch.objects.following().filter(repo=repo).values("pk")
    # Read before the fetch: see `_store`.
    watches = list(Watch.objects.filter(Q(pk__in=followers) | Q(run=also)).select_related("run"))
    try:
        reader = open_repo(repo)
    except RepoError as error:
        for watch in watches:
            if watch.repo_error != str(error):
                _store(watch, Look("", watch.paths, error=str(error)))
        return
    Repo.objects.filter(pk=repo.pk).update(fetched_at=timezone.now())
    _sync_all([w for w in watches if not is_unchanged(w.stamp, reader, w.ref, w.paths)], reader)
    if also is not None and not repo.is_remote:
        # The sweep may have got in first with an older look, and the caller acts on the result.
        watch, reader = Watch.objects.get(run=also), open_repo(repo)
        if not is_unchanged(watch.stamp, reader, watch.ref, watch.paths):
            _sync_all([watch], reader)


def refresh(run: Run) -> None:
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    if watch is None or watch.repo is None:
        raise TailboardError(f"{run.name} has no repo.")
    if run.frozen:
        raise TailboardError(f"{run.name} has finished, and keeps its verdict.")
    sync_repo(watch.repo, also=run)


def adopt(watch: Watch, configs: list[ConfigFile], seen: Look) -> bool:
    """With the lock: take a look in, for the caller to save. Returns whether a side changed."""
    error_before = watch.repo_error
    watch.stamp, watch.paths = seen.stamp, seen.paths
    # A pinned commit that has been read stays what it was.
    watch.repo_error = "" if watch.pinned else seen.error
    if not seen.error:
        watch.commit, watch.rules_error = seen.commit, seen.rules_error
    if not seen.error and not seen.rules_error:
        watch.sealed_repo_rules = keys.encrypt(seen.rules)
        rulebook.keep_secrets(watch)
    changed = watch.repo_error != error_before
    for config in configs:
        copy = seen.copies.get(config.pk)
        if copy is not None and copy != RepoCopy.unseal(config.sealed_repo):
            config.sealed_repo = copy.seal()
            config.save(update_fields=["sealed_repo"])
            changed = True
    return changed


def _sync_all(watches: Iterable[Watch], reader: Reader) -> None:
    for watch in watches:
        with alone(watch.run_id):
            _store(watch, look(watch, list(watch.run.configs.all()), reader))


@transaction.atomic
def _store(read: Watch, seen: Look) -> None:
    watch = lock(read.run_id)
    # Where another look was stored meanwhile, this one may be the older.
    if watch is None or _source(watch) != _source(read) or watch.run.frozen:
        return
    configs, rules_before = list(watch.run.configs.all()), _rules(watch)
    changed = adopt(watch, configs, seen)
    if _rules(watch) != rules_before:
        judge(watch)
        following.refresh(watch.run.host_id, watch.run.pk)
    elif changed:
        judge_repo_side(watch, configs)
    else:
        watch.save(update_fields=["stamp", "paths", "commit"])


def _rules(watch: Watch) -> tuple[str, str]:
    return rulebook.repo_text(watch), watch.rules_error


def _source(watch: Watch) -> tuple[object, ...]:
    return watch.repo_id, watch.ref, watch.worktree, watch.pinned, watch.rules_path, watch.stamp
