"""Watches a host's git clones: each trainer's code, and the commits that runs compare with."""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from configsync import repo_sync
from configsync.code import recording
from configsync.code.models import Code
from configsync.code.working_tree import WorkingTree
from configsync.models import Repo, Watch
from configsync.repos.cache import open_repo
from configsync.repos.git import RepoError
from configsync.repos.host_clones import reader_for
from runs.hosts.connections import release_database
from runs.hosts.models import Host
from runs.hosts.restrictions import all_folders
from runs.hosts.watchers import Fence
from runs.remote.files import FileError, Files
from runs.remote.git import CloneError, HostGit, find_clone
from runs.trainers.models import Trainer

CHECK_SECONDS = 10
# A new trainer is looked for sooner, since that costs the host nothing.
_NEW_TRAINER_SECONDS = 5
# Many or large clones are checked less often.
_REST_PER_BUSY_SECOND = 10
_LONGEST_REST_SECONDS = 300
_RETRY = timedelta(minutes=5)
_UNREADABLE = (CloneError, RepoError, FileError)


class CloneWatcher:
    can_wait = True

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._trees: dict[str, WorkingTree] = defaultdict(WorkingTree)
        # By trainer: the state of the tree that its changed files were last worked out from.
        self._compared: dict[int, bytes] = {}
        self._due_at = 0.0
        self._busy_seconds = 0.0

    def load(self, host: Host) -> None:
        self._host = host
        self._has_runs = host.runs.filter(archived=False).exists()
        # A run may watch other configs now.
        self._compared.clear()

    def check(self, files: Files) -> float | None:
        if not self._has_runs:
            return None
        self._record_new_trainers(files)
        if time.monotonic() >= self._due_at:
            self._busy_seconds = 0
            self._sync_repos(files)
            self._check_code(files)
            if self._trees:
                self._compare_with_repos()
            rest_seconds = min(self._busy_seconds * _REST_PER_BUSY_SECOND, _LONGEST_REST_SECONDS)
            self._due_at = time.monotonic() + max(CHECK_SECONDS, rest_seconds)
        return min(_NEW_TRAINER_SECONDS, max(self._due_at - time.monotonic(), 0))

    def _sync_repos(self, files: Files) -> None:
        watches = Watch.objects.following().filter(repo__host=self._host)
        sources = list(watches.values_list("repo", "ref", "paths", "stamp").distinct())
        repos = Repo.objects.filter(host=self._host) if sources else []
        readers = {repo.pk: reader_for(repo, files) for repo in repos}
        for repo_id, ref, paths, stamp in sources:
            repo_sync.sync_if_changed(repo_id, readers[repo_id], ref, paths, stamp)

    def _record_new_trainers(self, files: Files) -> None:
        """File times show what the code was at the start, so a failure can be made up for later."""
        long_ago = timezone.now() - _RETRY
        trainers = Trainer.objects.filter(
            Q(code=None) | Q(code__commit="", code__recorded_at__lt=long_ago),
            Q(ended_at=None) | Q(ended_at__gt=long_ago),
            run__host=self._host,
            run__archived=False,
        )
        for trainer in trainers.exclude(folder="").select_related("run"):
            try:
                clone = recording.clone_of(trainer, files)
                tree = self._trees[clone.root]
                code = recording.record(trainer, clone, tree, files)
                code.changed = recording.changed_files(code, tree, files)
                self._compared[trainer.pk] = tree.stamp
            except _UNREADABLE as error:
                code = Code(trainer=trainer, recorded_at=timezone.now(), error=str(error))
            with transaction.atomic():
                self._fence.hold()
                # The run may have been deleted meanwhile.
                if Trainer.objects.filter(pk=trainer.pk).select_for_update(no_key=True):
                    code.save()

    def _check_code(self, files: Files) -> None:
        living = Trainer.objects.living().filter(run__host=self._host, run__archived=False)
        codes = Code.objects.filter(trainer__in=living).exclude(commit="")
        by_clone = defaultdict(list)
        for code in codes.select_related("trainer__run").defer("sealed_edits", "sealed_baseline"):
            by_clone[code.root].append(code)
        for root in self._trees.keys() - by_clone.keys():
            del self._trees[root]
        for root, own in by_clone.items():
            problem = self._read_tree(root, files)
            for code in own:
                self._update(code, problem, files)

    def _compare_with_repos(self) -> None:
        """Where the repo is the host's own clone, its later commits show as changed files."""
        watches = Watch.objects.following().filter(run__host=self._host, repo__host=None)
        by_run = {each.run_id: each for each in watches.exclude(commit="").select_related("repo")}
        codes = Code.objects.filter(trainer__in=Trainer.objects.living().filter(run__in=by_run))
        for code in codes.exclude(commit="").select_related("trainer").defer("sealed_edits"):
            watch = by_run[code.trainer.run_id]
            if not watch.repo or (code.behind and code.behind.repo_commit == watch.commit):
                continue
            with suppress(RepoError):
                release_database()
                reader = open_repo(watch.repo, max_age_seconds=repo_sync.REMOTE_POLL.seconds)
                behind = recording.compare_with_repo(code, reader, watch.commit)
                with transaction.atomic():
                    self._fence.hold()
                    Code.objects.filter(pk=code.pk).update(behind=behind)

    def _read_tree(self, root: str, files: Files) -> str:
        """Returns the reason if it cannot be read."""
        git, tree, started = HostGit(files, root), self._trees[root], time.monotonic()
        try:
            try:
                is_stale = tree.is_stale(git)
            finally:
                self._busy_seconds += time.monotonic() - started
            if is_stale:
                tree.read(git)
        except _UNREADABLE as error:
            return str(error)
        return ""

    def _update(self, code: Code, problem: str, files: Files) -> None:
        tree, changed = self._trees[code.root], code.changed
        if not problem and (code.error or self._compared.get(code.pk) != tree.stamp):
            try:
                if within := all_folders(code.trainer.run):
                    find_clone(files, code.root, within=within)
                changed = recording.changed_files(code, tree, files)
                self._compared[code.pk] = tree.stamp
            except _UNREADABLE as error:
                problem = str(error)
        if (changed, problem) != (code.changed, code.error):
            with transaction.atomic():
                self._fence.hold()
                Code.objects.filter(pk=code.pk).update(changed=changed, error=problem)
