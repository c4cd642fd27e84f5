"""Turns a pattern's new matches into runs.

Finding them needs only the host, and adding them only the repo and the database. So the first can
share the follower's connection, while the second stays out of the follower's process.
"""

import posixpath
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

from runs import creating, records
from runs.accounts.models import User
from runs.creating import NewRun, add_spec_log, host_paths, prepare
from runs.discovery import patterns
from runs.errors import Forbidden
from runs.groups import relative_paths
from runs.groups.adding import add_in_batches
from runs.groups.relative_paths import Correction
from runs.hosts import grants, restrictions
from runs.hosts.restrictions import Granted
from runs.layouts.reading import RunLayout
from runs.models import Group, Match, Run
from runs.remote.files import FileError, Files
from runs.spec import WatchSpec
from runs.tailing.manage_logs import MAX_LOGS


@dataclass(frozen=True, slots=True)
class FoundRun:
    layout: RunLayout
    granted: Granted


@dataclass(frozen=True, slots=True)
class Found:
    """The result of one scan."""

    # The group's spec when it was scanned.
    spec: dict[str, Any]
    # The matches that have no run yet, in the order to add them.
    new: dict[str, Granted] = field(default_factory=dict)
    corrections: list[Correction] = field(default_factory=list)
    # The last refusal: a match that is refused does not hold up the others.
    error: str = ""
    seconds: float = 0
    # For a group that follows a folder: the runs that are new or have a new part, and by each
    # part of every run, what tells that run from the others.
    runs: list[FoundRun] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Found":
        return records.load(cls, data)


def find(group: Group, files: Files) -> Found:
    """Raises `TooWide` past a limit, so that no match is added. The group need not be saved."""
    began, template = time.monotonic(), records.load(WatchSpec, group.spec)
    pattern = template.logs[0]
    known = set(group.matches.values_list("path", flat=True)) if group.pk else set()
    matches = patterns.matches(files, pattern, known)
    patterns.check_count(pattern, len(known.union(matches)))
    if not known:
        _check_logs_per_run(pattern, matches)
    corrections = relative_paths.find_corrections(template, known.union(matches), files)
    template = relative_paths.corrected(template, corrections)
    new, error = {}, ""
    for match in (each for each in matches if each not in known):
        try:
            paths = host_paths(relative_paths.spec_for(template, match))
            new[match] = grants.check_on_host(active_owner(group), group.host, files, paths)
        except (Forbidden, FileError) as refusal:
            error = str(refusal)
    return Found(group.spec, new, corrections, error, time.monotonic() - began)


def active_owner(group: Group) -> User:
    if group.owner is None or not group.owner.is_active:
        raise Forbidden(
            "The group's owner is gone (removed or disabled), so no new runs are added. "
            "An admin who edits the group becomes its owner."
        )
    return group.owner


def _check_logs_per_run(pattern: str, matches: list[str]) -> None:
    logs = Counter(_run_key(pattern, match) for match in matches)
    for (folder, _), number in logs.most_common(1):
        if number > MAX_LOGS:
            raise patterns.TooWide(
                f"{pattern} matches {number:,} logs of one run in {folder}, and a run has at most "
                f"{MAX_LOGS}; make it narrower."
            )


def _run_key(pattern: str, match: str) -> tuple[str, str]:
    """Matches that share it are the logs of one run."""
    return posixpath.dirname(match), patterns.label(pattern, match)


def add(group: Group, found: Found, seconds: float) -> str:
    """Returns the last refusal."""
    relative_paths.apply(group, found.corrections)
    template = records.load(WatchSpec, group.spec)
    known = set(group.matches.values_list("path", flat=True))

    def prepare_match(match: str) -> NewRun:
        spec, granted = relative_paths.spec_for(template, match), found.new[match]
        return prepare(group.host, spec, actor=group.owner, group=group, granted=granted)

    new, save = [match for match in found.new if match not in known], partial(_save, group, found)
    return add_in_batches(group, new, prepare_match, save, seconds) or found.error


def _save(group: Group, found: Found, batch: list[NewRun]) -> None:
    """The first match of each run makes the run. The others become further logs of it."""
    key_of = partial(_run_key, group.spec["logs"][0])
    known = dict(group.matches.values_list("path", "run"))
    by_match = {new.spec.logs[0]: new for new in batch if new.spec.logs[0] not in known}
    folders = set(map(posixpath.dirname, by_match))
    run_ids = {key_of(path): known[path] for path in known if posixpath.dirname(path) in folders}
    first: dict[tuple[str, str], NewRun] = {}
    for match, new in by_match.items():
        if (key := key_of(match)) not in run_ids:
            first.setdefault(key, new)
    names = free_names(group, [label for _, label in first])
    creating.store(dict(zip(names, first.values(), strict=True)))
    run_ids |= {key: new.run.pk for key, new in first.items()}
    for match, new in by_match.items():
        if new.run.pk is None and (run_id := run_ids[key_of(match)]):
            for run in Run.objects.filter(pk=run_id).exclude(logs__path=match):
                restrictions.restrict(run, found.new[match])
                add_spec_log(run, match, new.spec)
    Match.objects.bulk_create(
        Match(group=group, path=match, run_id=run_ids[key_of(match)]) for match in by_match
    )


def free_names(group: Group, labels: list[str]) -> list[str]:
    """For each label, a name that no run has."""
    likely = {name for label in labels for name in islice(_names_for(group, label), 2)}
    taken = set(Run.objects.filter(name__in=likely).values_list("name", flat=True))

    def is_free(name: str) -> bool:
        return name not in taken and (name in likely or not Run.objects.filter(name=name).exists())

    names = []
    for label in labels:
        names.append(next(filter(is_free, _names_for(group, label))))
        taken.add(names[-1])
    return names


def _names_for(group: Group, label: str) -> Iterator[str]:
    yield creating.name_from(label)
    yield (longer := creating.name_from(f"{group.name}-{label}"))
    yield from (f"{longer[: creating.MAX_NAME_CHARACTERS - 6]}-{number}" for number in count(2))
