"""Starting, changing and scanning groups. Each match of a group's pattern becomes a run."""

import posixpath
from dataclasses import replace
from datetime import timedelta
from itertools import islice

from celery import current_app
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone
from kombu.exceptions import OperationalError

from runs import creating, editing, records, run_folders
from runs.accounts.models import User
from runs.audit.events import record
from runs.creating import check_paths, check_spec, host_paths, unreadable_logs
from runs.discovery import patterns
from runs.errors import Conflict, Forbidden, NotConfirmed, NotFound, TailboardError
from runs.groups import matching, relative_paths, subfolders
from runs.groups.matching import Found
from runs.hosts import follower, grants
from runs.hosts.connections import connect
from runs.hosts.models import LOCAL, Connection, Host
from runs.hosts.watchers import Fence
from runs.locks import Deadline
from runs.models import Group
from runs.remote.files import Files, HostError
from runs.spec import WatchSpec, page_text
from runs.text import sanitize

# Scans slow down once a group has stopped growing, since login nodes are shared.
_GROWING_FOR = timedelta(hours=1)
_GROWING_INTERVAL = timedelta(seconds=5)
_IDLE_INTERVAL = timedelta(seconds=60)
# A scan that has not ended by then counts as lost.
_CLAIM = timedelta(minutes=5)
_NEXT_SCAN = Deadline("scan_after")
# The reply warns of unreadable logs among this many matches. Each run flags its own.
_SAMPLED_LOGS = 5
_CHECK_SECONDS = 2.5
# Adding matches stops after this long, so that a request is answered and a task ends before its
# claim expires.
_ADDING_SECONDS = 100
# The same, in a request that does not wait for all the runs.
_FIRST_SECONDS = 1


def get_group(name: str) -> Group:
    if (group := Group.objects.filter(name=sanitize(name)).first()) is None:
        raise NotFound(f"There is no group named {name!r}.")
    return group


def require_manager(user: User, group: Group) -> None:
    if not (user.is_admin or (user.is_operator and group.owner_id == user.pk)):
        raise Forbidden(f"Only an admin, or the operator who owns {group.name}, can change it.")


def start(
    name: str, host: Host, spec: WatchSpec, *, actor: User, wait: bool = True
) -> tuple[Group, list[str]]:
    """Follow the spec's folder, or the pattern that is its first log. Also returns warnings.

    Without `wait`, it returns after the first runs, and a worker adds the others.
    """
    taken = Conflict(f"There is already a group named {name!r}; choose another name.")
    if Group.objects.filter(name=creating.check_name(name)).exists():
        raise taken
    group = Group(name=name, host=host, owner=actor)
    found, warnings = _check(group, spec, actor)
    try:
        with transaction.atomic():
            group.scan_after = Now() + _CLAIM
            group.save()
            record("group.added", actor=actor, subject=f"group {name}", detail=_followed(spec))
    except IntegrityError:
        raise taken from None
    return _add_first_matches(group, found, warnings, wait=wait)


def edit(
    group: Group, spec: WatchSpec, *, host: Host | None = None, actor: User, wait: bool = True
) -> tuple[Group, list[str]]:
    """Follow this spec from now on, even after a stop. The runs that the group has are kept."""
    require_manager(actor, group)
    group = get_group(group.name)
    if host is not None and host.pk != group.host_id:
        if group.matches.exists():
            raise TailboardError(
                f"{group.name} has matched logs on {group.host.name}, so its host cannot change. "
                "Delete the group, and watch the pattern again."
            )
        group.host = host
    if group.owner is None or not group.owner.is_active:
        group.owner = actor
    found, warnings = _check(group, spec, actor)
    with transaction.atomic():
        changed = Group.objects.filter(pk=group.pk).update(
            host=group.host,
            owner=group.owner,
            spec=group.spec,
            error="",
            matched_at=timezone.now(),
            scan_after=Now() + _CLAIM,
        )
        if not changed:
            raise NotFound(f"The group {group.name} has been deleted.")
        detail = f"{_followed(spec)} on {group.host.name}"
        record("group.edited", actor=actor, subject=f"group {group.name}", detail=detail)
    return _add_first_matches(group, found, warnings, wait=wait)


def _check(group: Group, spec: WatchSpec, actor: User) -> tuple[Found, list[str]]:
    """Give the group the spec, unsaved, and scan it. What is wrong is refused before any run."""
    check_spec(spec)
    if spec.folder:
        return _check_folder(group, spec, actor)
    if any(patterns.is_pattern(path) for path in host_paths(spec)[1:]):
        raise TailboardError(
            "Only the first log can be a pattern. Give the other paths without * or ?, starting "
            "at the folder of each matching log, such as config.yaml."
        )
    if not patterns.is_pattern(spec.logs[0]):
        raise TailboardError(f"A group follows a pattern, and {spec.logs[0]} has no * or ? in it.")
    warnings, _ = check_paths(group.host, spec.logs[:1], actor=actor)
    spec = creating.config_setup().check(spec, actor)
    group.spec = records.dump(WatchSpec, spec)
    has_matches = bool(group.pk and group.matches.exists())
    try:
        with connect(group.host) as files:
            found = _find(group, files)
            warnings += unreadable_logs(files, list(islice(found.new, _SAMPLED_LOGS)), spec)
    except HostError as error:
        found = Found(group.spec, error=str(error))
    has_matches = has_matches or bool(found.new)
    return found, warnings + relative_paths.explain(
        spec, found.corrections, has_matches=has_matches
    )


def _check_folder(group: Group, spec: WatchSpec, actor: User) -> tuple[Found, list[str]]:
    spec = replace(spec, folder=posixpath.normpath(spec.folder))
    group.spec = records.dump(WatchSpec, creating.config_setup().check(spec, actor))
    try:
        with connect(group.host) as files:
            grants.check_on_host(actor, group.host, files, [spec.folder])
            found = _find(group, files)
    except HostError as error:
        # An operator's grant can only be checked on the host.
        if not actor.is_admin:
            raise
        found = Found(group.spec, error=str(error))
    shared = [path for path in host_paths(spec) if path.startswith(("/", "~"))]
    warnings = [
        f"All runs of this group will share the one file {path}. If each run has its own, give "
        f"the path relative to a run's folder, such as {posixpath.basename(path)}."
        for path in shared
    ]
    return found, warnings + run_folders.missing_config(spec, [run.layout for run in found.runs])


def _followed(spec: WatchSpec) -> str:
    return spec.folder or spec.logs[0]


def _find(group: Group, files: Files) -> Found:
    return (subfolders if group.spec.get("folder") else matching).find(group, files)


def _add_first_matches(
    group: Group, found: Found, warnings: list[str], *, wait: bool
) -> tuple[Group, list[str]]:
    _add(group.pk, found, _ADDING_SECONDS if wait else _FIRST_SECONDS)
    follower.refresh_host(group.host_id)
    group = get_group(group.name)
    if group.error:
        warnings.append(group.error)
    elif not group.matches.exists():
        spec = records.load(WatchSpec, group.spec)
        nothing = "No run is in" if spec.folder else "Nothing matches"
        warnings.append(f"{nothing} {_followed(spec)} yet, so Tailboard waits for it.")
    elif group.waiting and wait:
        warnings.append(f"Tailboard is still adding the last {group.waiting:,} of the matches.")
    return group, warnings


@transaction.atomic
def stop(group: Group, *, actor: User) -> None:
    """Stop adding new matches. The group's runs stay."""
    require_manager(actor, group)
    Group.objects.filter(pk=group.pk).update(scan_after=None, error="", waiting=0)
    record("group.stopped", actor=actor, subject=f"group {group.name}")


def delete(group: Group, *, actor: User, with_runs: bool = False, confirmation: str = "") -> None:
    """Its runs stay, outside any group. To delete them too, confirm with the group's name."""
    require_manager(actor, group)
    if with_runs:
        if confirmation.strip() != group.name:
            raise NotConfirmed("group", group.name)
        if not actor.is_admin and (other := group.runs.exclude(owner=actor).first()):
            raise Forbidden(f"Nothing was deleted: the group's run {other.name} is not yours.")
        Group.objects.filter(pk=group.pk).update(scan_after=None, waiting=0)
        # One transaction for all would hold the host's row for as long as they take.
        for run in group.runs.all():
            editing.delete(run, actor=actor, confirmation=run.name)
    with transaction.atomic():
        # The lock lets a match that is being added finish first.
        if Group.objects.select_for_update().filter(pk=group.pk).first():
            record("group.deleted", actor=actor, subject=f"group {group.name}")
            follower.refresh(group.host_id)
            group.delete()


def claim_due() -> list[int]:
    """The groups on this machine's own disk that are due a scan. Followers scan the others."""
    return _claim(Group.objects.filter(host__name=LOCAL))


def _claim(groups: QuerySet[Group]) -> list[int]:
    """Postpone each due group's next scan, so that a slow scan is not started twice."""
    followed = groups.exclude(scan_after=None).exclude(host__connection=Connection.PAUSED)
    due = followed.filter(_NEXT_SCAN.is_free).values_list("pk", flat=True)
    return [pk for pk in due if _NEXT_SCAN.claim(followed.filter(pk=pk), _CLAIM)]


def scan(group_id: int) -> None:
    """Scan on a connection of the caller's own, and add the new matches."""
    if (group := Group.objects.filter(pk=group_id).first()) is None:
        return
    try:
        with connect(group.host) as files:
            found = _find(group, files)
    except TailboardError as error:
        found = Found(group.spec, error=str(error))
    add_matches(group_id, found)


class PatternWatcher:
    def __init__(self, fence: Fence) -> None:
        self._host_id = 0

    def load(self, host: Host) -> None:
        self._host_id = host.pk

    def check(self, files: Files) -> float | None:
        return _CHECK_SECONDS if _scan_due(self._host_id, files) else None


def _scan_due(host_id: int, files: Files) -> bool:
    """Returns whether the host still has a pattern to follow."""
    followed = Group.objects.filter(host=host_id, scan_after__isnull=False)
    followed = followed.exclude(host__name=LOCAL)
    for group in followed.filter(pk__in=_claim(followed)):
        try:
            found = _find(group, files)
            if found.new or found.corrections or found.labels:
                _queue_adding(group, found)
            else:
                _end_scan(group, found.error, found.seconds)
        except HostError as error:
            # Trying again costs no sign-in, so it need not wait as after other errors.
            _schedule(group, str(error), _GROWING_INTERVAL)
        except TailboardError as error:
            _end_scan(group, str(error), 0)
        except OperationalError:
            # The broker is away, and the next scan finds the same matches.
            _schedule(group, group.error, _GROWING_INTERVAL)
    return followed.exists()


def _queue_adding(group: Group, found: Found) -> None:
    current_app.send_task("runs.tasks.add_matches", [group.pk, found.to_json()], retry=False)


def add_matches(group_id: int, found: Found) -> None:
    """Add what a scan found, and set the time of the next."""
    _add(group_id, found, _ADDING_SECONDS)


def _add(group_id: int, found: Found, seconds: float) -> None:
    """What there is no time for goes to a worker. If that one dies, a later scan finds it again."""
    if (group := Group.objects.filter(pk=group_id).first()) is None:
        return
    kind = subfolders if group.spec.get("folder") else matching
    is_current = group.spec == found.spec
    try:
        error = kind.add(group, found, seconds) if is_current else ""
    except TailboardError as failure:
        _end_scan(group, page_text(failure), found.seconds)
        return
    if is_current and group.waiting:
        # The paths have been corrected by now.
        rest = replace(found, spec=group.spec, corrections=[], error=error)
        _schedule(group, error, _CLAIM, waiting=group.waiting)
        try:
            _queue_adding(group, rest)
        except OperationalError:
            _schedule(group, error, _GROWING_INTERVAL, waiting=group.waiting)
    elif is_current or not group.waiting:
        _end_scan(group, error, found.seconds)


def _end_scan(group: Group, error: str, seconds: float) -> None:
    growing = timezone.now() - group.matched_at < _GROWING_FOR and not error
    pause = _GROWING_INTERVAL if growing else _IDLE_INTERVAL
    _schedule(group, error, max(pause, timedelta(seconds=5 * seconds)))


def _schedule(group: Group, error: str, pause: timedelta, *, waiting: int = 0) -> None:
    # After an edit, the result is that of another pattern.
    spec = records.load(WatchSpec, group.spec)
    same = {"spec__folder": spec.folder} if spec.folder else {"spec__logs__0": spec.logs[0]}
    unchanged = Group.objects.filter(pk=group.pk, **same)
    _NEXT_SCAN.extend(unchanged.exclude(scan_after=None), pause, error=error, waiting=waiting)
