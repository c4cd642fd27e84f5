"""A log pattern: each match, now or later, becomes a run in the pattern's group."""

import posixpath
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import chain, count

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.module_loading import import_string

from runs import names, patterns
from runs.accounts import grants
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.hosts import following
from runs.hosts.connections import connect
from runs.hosts.models import Connection, Host
from runs.models import Group, Run
from runs.remote.files import Files
from runs.spec import WatchSpec
from runs.text import storable
from runs.watch import add_spec_log, check_spec, host_paths, watch

MAX_RUNS = 2000
# Scans slow down once a sweep has stopped growing, since login nodes are shared.
_GROWING_FOR = timedelta(hours=1)
_GROWING_INTERVAL = timedelta(seconds=5)
_SETTLED_INTERVAL = timedelta(seconds=60)


def named(name: str) -> Group:
    if (group := Group.objects.filter(name=storable(name)).first()) is None:
        raise NotFound(f"There is no group named {name!r}.")
    return group


def start(name: str, host: Host, spec: WatchSpec, *, actor: User) -> Group:
    """Follow the pattern that is the spec's first log. Its other paths start at each match."""
    check_spec(spec)
    if any(patterns.is_pattern(path) for path in host_paths(spec)[1:]):
        raise TailboardError("Only the first log can be a pattern; other paths are relative to it.")
    # A wrong repo is refused now, not at the first match.
    for checker in settings.SPEC_CHECKERS:
        spec = import_string(checker)(spec, actor)
    try:
        with transaction.atomic():
            group = Group.objects.create(
                name=names.check(name),
                host=host,
                owner=actor,
                spec=asdict(spec),
                scan_after=timezone.now(),
            )
            record("group.added", actor=actor, subject=f"group {name}", detail=spec.logs[0])
    except IntegrityError:
        raise Conflict(f"There is already a group named {name!r}; choose another name.") from None
    scan(group.pk)
    return Group.objects.get(pk=group.pk)


@transaction.atomic
def stop(group: Group, *, actor: User) -> None:
    """Take no new matches. The group's runs stay."""
    if not actor.is_admin and group.owner_id != actor.pk:
        raise Forbidden("Only the group's owner or an admin can stop it.")
    Group.objects.filter(pk=group.pk).update(scan_after=None, error="")
    record("group.stopped", actor=actor, subject=f"group {group.name}")


def claim_due() -> list[int]:
    """The groups to scan now. Each is put off, so that a slow scan is not started twice."""
    now = timezone.now()
    due = Group.objects.filter(scan_after__lte=now).exclude(host__connection=Connection.PAUSED)
    return [
        pk
        for pk in due.values_list("pk", flat=True)
        if due.filter(pk=pk).update(scan_after=now + 5 * _SETTLED_INTERVAL)
    ]


def scan(group_id: int) -> None:
    group = Group.objects.select_related("host", "owner").get(pk=group_id)
    began = timezone.now()
    try:
        with connect(group.host) as files:
            error = _take_matches(group, files)
    except TailboardError as failure:
        error = str(failure)
    group.refresh_from_db(fields=["matched_at"])
    now = timezone.now()
    growing = now - group.matched_at < _GROWING_FOR and not error
    pause = max(_GROWING_INTERVAL if growing else _SETTLED_INTERVAL, 5 * (now - began))
    followed = Group.objects.filter(pk=group_id, scan_after__isnull=False)
    followed.update(error=error, scan_after=now + pause)


def _take_matches(group: Group, files: Files) -> str:
    """Returns the last error: a match that is refused does not hold up the others."""
    template = WatchSpec(**group.spec)
    known, error = set(group.matches.values_list("path", flat=True)), ""
    for match in patterns.matches(files, template.logs[0]):
        if match in known:
            continue
        spec = _spec_for(template, match)
        try:
            if group.owner is None or not group.owner.is_active:
                raise Forbidden("The group's owner is gone, so it takes no new runs.")
            if not group.owner.is_admin:
                grants.check(group.owner, group.host, [files.resolve(p) for p in host_paths(spec)])
            _take(group.pk, spec)
        except (Forbidden, Conflict) as refusal:
            error = str(refusal)
    return error


def _spec_for(template: WatchSpec, match: str) -> WatchSpec:
    def beside(path: str) -> str:
        if not path or path.startswith("~"):
            return path
        return posixpath.normpath(posixpath.join(posixpath.dirname(match), path))

    return replace(
        template,
        logs=[match, *map(beside, template.logs[1:])],
        config=beside(template.config),
        output=beside(template.output),
        heartbeat=beside(template.heartbeat),
        pin=bool(template.repo) and not template.worktree,
    )


@transaction.atomic
def _take(group_id: int, spec: WatchSpec) -> None:
    group = Group.objects.select_for_update(no_key=True).get(pk=group_id)
    match, pattern = spec.logs[0], group.spec["logs"][0]
    folder = posixpath.dirname(match)
    near = dict(group.matches.filter(path__startswith=folder).values_list("path", "run"))
    if match in near:
        return
    if group.matches.count() >= MAX_RUNS:
        raise TailboardError(f"{pattern} matches over {MAX_RUNS:,} logs; make it narrower.")
    label = patterns.label(pattern, match)
    siblings = [
        run_id
        for other, run_id in near.items()
        if posixpath.dirname(other) == folder and patterns.label(pattern, other) == label
    ]
    if siblings:
        run_id = siblings[0]
        for run in Run.objects.filter(pk=run_id).exclude(logs__path=match):
            add_spec_log(run, match, spec)
            following.refresh(run.host_id, run.pk)
    else:
        name = _free_name(group, label)
        run_id = watch(name, group.host, spec, actor=group.owner, group=group).pk
    group.matches.create(path=match, run_id=run_id)
    group.matched_at = timezone.now()
    group.save(update_fields=["matched_at"])


def _free_name(group: Group, label: str) -> str:
    longer = names.made_from(f"{group.name}-{label}")
    numbered = (f"{longer[: names.MAX_CHARACTERS - 6]}-{number}" for number in count(2))
    choices = chain([names.made_from(label), longer], numbered)
    return next(name for name in choices if not Run.objects.filter(name=name).exists())
