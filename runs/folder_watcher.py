"""Lists the folders of a host's runs every few seconds, for the files that appear in them."""

import time
from pathlib import PurePosixPath

from django.db import transaction

from runs import folder_attaching, run_folders
from runs.errors import Forbidden, TailboardError
from runs.hosts import grants
from runs.hosts.models import Host
from runs.hosts.watchers import Fence
from runs.layouts import reading
from runs.layouts.jobs import Job, find_jobs, with_folders
from runs.models import Run
from runs.remote.files import FileMissing, Files, HostError
from runs.remote.restricted import folder_holding
from runs.tailing.models import RunFolder
from runs.text import sanitize

# As multiples of the host's interval.
_LIVE_INTERVALS = 3
_FINISHED_INTERVALS = 30
# Listing one folder takes at most this share of the time.
_BUSY_SHARE = 0.1
# After this long, the runs are ranked again, so that a live one never waits for many old ones.
_TURN_SECONDS = 1


class FolderWatcher:
    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._interval_seconds = 1.0
        # By run: whether it has finished, and when its folder is next listed.
        self._finished: dict[int, bool] = {}
        self._due_at: dict[int, float] = {}

    def load(self, host: Host) -> None:
        runs = host.runs.filter(archived=False, folder__isnull=False).only("activity", "archived")
        self._finished = {run.pk: run.frozen for run in runs}
        self._interval_seconds = max(host.interval_seconds, 1)
        self._due_at = {run_id: self._due_at.get(run_id, 0) for run_id in self._finished}

    def check(self, files: Files) -> float | None:
        began = time.monotonic()
        due = [run_id for run_id, due_at in self._due_at.items() if due_at <= began]
        finished_runs = sum(self._finished.values())
        for run_id in sorted(due, key=lambda each: (self._finished[each], self._due_at[each])):
            started = time.monotonic()
            scan(run_id, files, self._fence)
            now = time.monotonic()
            intervals = _LIVE_INTERVALS
            if self._finished[run_id]:
                intervals = max(_FINISHED_INTERVALS, finished_runs)
            pause = max(intervals * self._interval_seconds, (now - started) / _BUSY_SHARE)
            self._due_at[run_id] = now + pause
            if now - began > _TURN_SECONDS:
                break
        return max(min(self._due_at.values()) - time.monotonic(), 0) if self._due_at else None


def scan(run_id: int, files: Files, fence: Fence) -> None:
    folders = RunFolder.objects.filter(run=run_id)
    if (folder := folders.select_related("run__host", "run__owner").first()) is None:
        return
    error = ""
    try:
        _follow_new_files(folder, files, fence)
    except FileMissing:
        pass
    except HostError:
        raise
    except TailboardError as refusal:
        error = sanitize(f"Tailboard cannot look for new files of this run. {refusal}")
    if error != folder.error:
        folders.update(error=error)


def _follow_new_files(folder: RunFolder, files: Files, fence: Fence) -> None:
    run = folder.run
    if within := run_folders.granted_folders(run, folder.path):
        within = [_check_grant(run, files.resolve(folder.path), within)]
    files = run_folders.confined(files, within)
    jobs = find_jobs(files, folder.path, set(folder.layout.log_paths))
    output = run_folders.given_output(folder)
    if job := _own_job(jobs, folder.parts):
        job = with_folders(files, job, folder.layout.parts)
        layout = reading.describe(files, job, output=output)
    elif not folder.layout.logs and not folder.parts:
        layout = reading.before_first_file(files, folder.path, output)
    else:
        return
    if not run_folders.is_unchanged(folder, layout):
        with transaction.atomic():
            fence.hold()
            run_folders.update(run.pk, layout, run_folders.grants_of(layout, within))
    if folder.group_spec and reading.are_several(jobs):
        folder_attaching.start_group(run.pk, layout.parts)


def _check_grant(run: Run, real_path: str, within: list[str]) -> str:
    """An operator's run takes new files only while its folder is granted."""
    if (granted := folder_holding(real_path, within)) is None:
        raise Forbidden(f"A link now leads its folder outside {' and '.join(within)}.")
    if run.owner is None or not run.owner.is_active:
        raise Forbidden("Its owner was removed or disabled.")
    grants.check(run.owner, run.host, [real_path])
    return granted


def _own_job(jobs: list[Job], parts: list[str]) -> Job | None:
    """The job that has the run's folders, or else the first that has appeared inside them."""
    if not jobs:
        return None
    best = max(jobs, key=lambda job: len(set(parts).intersection(reading.parts_of(job))))
    if not parts or set(parts).intersection(reading.parts_of(best)):
        return best
    # Once a library's folder is known, another one beside it is another run.
    inner = max(parts, key=len)
    return next((job for job in jobs if PurePosixPath(job.folder.path).is_relative_to(inner)), None)
