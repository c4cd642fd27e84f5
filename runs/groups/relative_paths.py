"""A group's other paths: its config, output, heartbeat and further logs.

They start at each match's folder. A full path that lies in one match's folder, as the file picker
fills in, is made relative, or every run would be given that one run's file.
"""

import posixpath
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from django.db import transaction

from runs import creating, records
from runs.audit.events import record
from runs.creating import add_spec_log, host_paths
from runs.discovery import patterns
from runs.hosts import follower, restrictions
from runs.models import Group, Output, Run
from runs.remote.files import FileError, Files
from runs.spec import WatchSpec
from runs.tailing import commit, manage_logs


@dataclass(frozen=True, slots=True)
class Correction:
    given: str
    relative: str
    # The file that `given` names, spelled as the pattern's matches are.
    file: str


def beside(match: str, path: str) -> str:
    if not path or path.startswith("~"):
        return path
    return posixpath.normpath(posixpath.join(posixpath.dirname(match), path))


def spec_for(template: WatchSpec, match: str) -> WatchSpec:
    """What to watch for one match."""
    spec = _with_paths(template, {path: beside(match, path) for path in host_paths(template)[1:]})
    pin = bool(template.repo) and not template.worktree
    return replace(spec, logs=[match, *spec.logs[1:]], pin=pin)


def corrected(template: WatchSpec, corrections: list[Correction]) -> WatchSpec:
    return _with_paths(template, {each.given: each.relative for each in corrections})


def _with_paths(spec: WatchSpec, new: dict[str, str]) -> WatchSpec:
    return replace(
        spec,
        logs=[spec.logs[0], *(new.get(path, path) for path in spec.logs[1:])],
        config=new.get(spec.config, spec.config),
        output=new.get(spec.output, spec.output),
        heartbeat=new.get(spec.heartbeat, spec.heartbeat),
    )


def _full_paths(template: WatchSpec) -> list[str]:
    """A pattern that starts at the home folder has full paths that start there too."""
    root = patterns.split(template.logs[0])[0]
    starts = ("/", "~") if root == "." else ("/", "~", f"{root}/")
    return [path for path in dict.fromkeys(host_paths(template)[1:]) if path.startswith(starts)]


def find_corrections(
    template: WatchSpec, matches: Collection[str], files: Files | None = None
) -> list[Correction]:
    """With `files`, also for paths that reach a match's folder through `~` or a link."""
    pattern, found = template.logs[0], []
    for given in _full_paths(template) if matches else ():
        file = posixpath.normpath(given)
        relative = patterns.relative_to_match(pattern, matches, file)
        if relative in (None, file) and files is not None:
            file = _respelled(files, pattern, file)
            relative = patterns.relative_to_match(pattern, matches, file)
        if relative and relative != given:
            found.append(Correction(given, relative, file))
    return found


def _respelled(files: Files, pattern: str, path: str) -> str:
    root = patterns.split(pattern)[0]
    # Only its folder is resolved: each run's config may itself be a link to a shared one.
    folder, name = posixpath.split(path)
    with suppress(FileError):
        real, real_root = PurePosixPath(files.resolve(folder)), files.resolve(root)
        if real.is_relative_to(real_root):
            return str(root / real.relative_to(real_root) / name)
    return path


def explain(template: WatchSpec, corrections: list[Correction], *, has_matches: bool) -> list[str]:
    """Tell the user how Tailboard interprets each full path that they gave."""
    relative = {each.given: each.relative for each in corrections}
    notes = []
    for path in _full_paths(template):
        if path in relative:
            notes.append(
                f"{path} belongs to just one of the runs that the pattern matches. Tailboard will "
                f"look for {relative[path]} in the folder of each run's log, so that each run uses "
                "its own file."
            )
        elif has_matches:
            notes.append(
                f"All runs of this group will share the one file {path}, because it is not in the "
                "folder of any single run. If each run has its own file, give the path relative "
                f"to the folder of the run's log, such as {posixpath.basename(path)}."
            )
        else:
            notes.append(
                f"If {path} turns out to be in the folder of a run that the pattern matches, each "
                "run will use the file of that name in its own folder. Otherwise, all runs will "
                "share that one file."
            )
    return notes


def correct_all() -> None:
    """Correct the groups that release 0.1.0 stored with such a path, stopped ones included."""
    for group in Group.objects.all():
        template = records.load(WatchSpec, group.spec)
        if template.logs and _full_paths(template):
            matches = list(group.matches.values_list("path", flat=True))
            apply(group, find_corrections(template, matches))


def apply(group: Group, corrections: list[Correction]) -> None:
    """Correct the group's runs, and the group last, so that the work is redone after a crash."""
    if not corrections:
        return
    template = records.load(WatchSpec, group.spec)
    for run_id in group.runs.order_by("pk").values_list("pk", flat=True):
        for correction in corrections:
            _correct_run(run_id, template, correction)
    spec = records.dump(WatchSpec, corrected(template, corrections))
    Group.objects.filter(pk=group.pk, spec=group.spec).update(spec=spec)
    group.spec = spec


@transaction.atomic
def _correct_run(run_id: int, template: WatchSpec, correction: Correction) -> None:
    run = Run.objects.select_for_update(no_key=True).filter(pk=run_id).first()
    if run is None or (match := run.logs.first()) is None:
        return
    old, new = beside(match.path, correction.given), beside(match.path, correction.relative)
    if old == new:
        return
    # In the run that the file belongs to, only its spelling changes, and its history stays.
    same_file = new == correction.file and correction.given.startswith(("/", "~"))
    moved = [creating.config_setup().move_config(run, old, new, same_file)]
    moved += [_move_fields(run, old, new, same_file), _move_log(run, template, old, new, same_file)]
    if any(moved):
        for folder in restrictions.folders_for(run, match.path):
            restrictions.restrict(run, {new: folder})
        detail = f"The run now watches its own file {new} instead of {old}."
        record("run.edited", actor=None, run=run.name, detail=detail)
        follower.refresh(run.host_id, run.pk)


def _move_fields(run: Run, old: str, new: str, same_file: bool) -> bool:
    fields = [field for field in ("output_path", "heartbeat_path") if getattr(run, field) == old]
    Run.objects.filter(pk=run.pk).update(**dict.fromkeys(fields, new))
    if "output_path" in fields and not same_file:
        Output.objects.filter(run=run).delete()
    return bool(fields)


def _move_log(run: Run, template: WatchSpec, old: str, new: str, same_file: bool) -> bool:
    """A log that was another run's is closed, and keeps the rows that it has."""
    followed = {log.path: log for log in run.logs.all()[1:] if not log.closed}
    if old not in followed:
        return False
    log = manage_logs.lock(followed[old])
    is_followed = run.logs.filter(path=new, closed=False).exists()
    if same_file and not is_followed:
        commit.change(log, path=new)
        return True
    if log.rows:
        manage_logs.close(log)
    else:
        log.delete()
    if not is_followed:
        add_spec_log(run, new, template)
    return True
