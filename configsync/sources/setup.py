"""Gives a run its repo, rules and config files, and checks each of them at once.

Git runs before the transaction that stores the result, so that a slow remote holds no row.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import TypeVar, cast

from django.db import transaction
from django.utils import timezone

from configsync import run_rules
from configsync.comparison import hydra
from configsync.formats import check_filename
from configsync.models import Condition, ConfigFile, Repo, Watch, lock_watch
from configsync.pipeline import runs_added, settings_changed
from configsync.pushes.models import Push
from configsync.repos.cache import reading
from configsync.repos.copies import RepoCopy
from configsync.repos.git import RepoError
from configsync.repos.host_clones import clone_on
from configsync.repos.locations import Location, checked_line, locate, path_in
from configsync.repos.reader import RepoReader
from configsync.snapshots import repo
from configsync.snapshots.load import repo_reading
from configsync.snapshots.repo import apply_repo_snapshot
from runs import crypto
from runs.accounts.models import User
from runs.alerts import incidents
from runs.alerts.models import Kind
from runs.errors import Forbidden, TailboardError
from runs.hosts import follower
from runs.models import Group, Run
from runs.spec import Option, OptionError, WatchSpec

# One fetch serves a group's check and its first runs.
_GROUP_FETCH_SECONDS = 10
_COMPARED_PATHS = 10_000

_Result = TypeVar("_Result")
_shared_reads: ContextVar[dict[object, object] | None] = ContextVar("shared_reads", default=None)


class _Uncommitted(OptionError, RepoError):
    pass


@dataclass(frozen=True, slots=True)
class NewConfig:
    """A run's repo, rules and config, read and checked. Nothing of it is saved yet."""

    watch: Watch
    config: ConfigFile | None
    seen: repo.RepoSnapshot | None
    actor: User | None

    @property
    def repo_location(self) -> str:
        return (self.watch.repo.folder or self.watch.repo.location) if self.watch.repo else ""


def prepare(run: Run, spec: WatchSpec, actor: User | None) -> NewConfig | None:
    """Read and check the repo, outside any transaction."""
    _check_options(spec)
    if not (spec.repo or spec.host_repo or spec.config):
        return None
    watch, config = _plan(run, spec, actor)
    # A working tree has no commit to stay at.
    pin = watch.ref if spec.pin and not spec.worktree else ""

    def read() -> tuple[repo.RepoSnapshot | None, str]:
        _inherit_rules(watch, actor)
        return read_source(watch, [config], actor, pin=pin), watch.pinned

    # A group's runs have one ref and one rules file. A Hydra run needs more of the repo's files.
    wanted = (watch.repo and watch.repo.location, *config.layers, hydra.is_dump(config.path))
    seen, watch.pinned = _shared(("files", *wanted), read)
    return NewConfig(watch, config if config.path or config.layers else None, seen, actor)


def store_new(prepared: Sequence[NewConfig]) -> None:
    """Inside the transaction that has saved the runs and their logs."""
    # The group's rules may have been edited while git ran, so they are read once more.
    with shared_reads():
        for new in prepared:
            watch, configs = new.watch, [new.config] if new.config else []
            _inherit_rules(watch, new.actor)
            if watch.repo is not None:
                watch.repo = _shared(("repo", watch.repo.location), partial(_save_repo, watch.repo))
            if new.seen is not None:
                apply_repo_snapshot(watch, configs, new.seen)
    runs_added([(new.watch, new.config) for new in prepared])


def check(spec: WatchSpec, actor: User | None) -> WatchSpec:
    """Check the repo of a group, whose runs come later. Returns the spec without credentials."""
    _check_options(spec)
    if spec.host_repo and not spec.repo:
        # The clone is checked as each run is added.
        return spec
    watch, config = _plan(Run(), spec, actor)
    if watch.repo is None:
        return spec
    read_source(watch, [config], actor)
    _save_repo(watch.repo)
    return replace(
        spec, repo=watch.repo.location, repo_configs=config.layers, rules=watch.rules_path
    )


@transaction.atomic
def copy(source: Run, into: Run, actor: User | None) -> None:
    """Have another run watch the same repo, rules and files, with a history of its own."""
    if (watch := lock_watch(source.pk)) is None:
        return
    watch.pk, watch.run = None, into
    watch.gap_start = watch.gap_end = watch.gap_position = None
    watch.save(force_insert=True)
    for each in source.configs.all():
        _add_like(each, into, each.path)
    settings_changed(watch)
    follower.refresh(into.host_id, into.pk)


def move_config(run: Run, old: str, new: str, same_file: bool) -> bool:
    """Inside a transaction: compare another file on the host. Returns whether `old` was watched.

    Another file gets a config of its own, or its first read would count as an edit on the host.
    """
    watch = lock_watch(run.pk)
    if watch is None or (config := run.configs.filter(path=old).first()) is None:
        return False
    if run.configs.filter(path=new).exists():
        _retire(config, new)
    elif same_file:
        run.configs.filter(pk=config.pk).update(path=new)
    else:
        _retire(config, new)
        _add_like(config, run, new)
    settings_changed(watch)
    return True


def add_found_config(run: Run, path: str, *, is_dump: bool) -> None:
    """Inside a transaction: watch a config that appeared in the run's folder, if it has none."""
    Watch.objects.get_or_create(run=run)
    watch = lock_watch(run.pk)
    if watch is None or run.configs.exclude(path="").exists():
        return
    config = run.configs.first() or ConfigFile(run=run)
    config.path, config.is_dump = path, is_dump
    repo.follow_comments(config, RepoCopy.unseal(config.sealed_repo).files)
    config.save()
    settings_changed(watch)


def _add_like(config: ConfigFile, run: Run, path: str) -> None:
    copied = ("layers", "sealed_repo", "is_dump", "allows_comments")
    run.configs.create(path=path, **{name: getattr(config, name) for name in copied})


def _retire(config: ConfigFile, new_path: str) -> None:
    """Stop comparing a config. Its snapshots stay in the run's history."""
    config.retired_at = timezone.now()
    config.save(update_fields=["retired_at"])
    # As when a config is removed, its pushes can no longer be written or rolled back.
    Push.objects.filter(config=config).update(config=None)
    # The file's drift was not fixed, so no recovery may be sent.
    listing = config.drifts.filter(closed=None).exclude(incident_key=None).values("incident_key")
    incidents.close_quietly(
        config.run.incidents.filter(kind=Kind.DRIFT, key__in=listing),
        f"The run now watches {new_path} instead of {config.path}.",
    )


@contextmanager
def shared_reads() -> Iterator[None]:
    """Inside it, the runs of a group that want the same of their repo share one read of it."""
    token = _shared_reads.set({})
    try:
        yield
    finally:
        _shared_reads.reset(token)


def _shared(key: tuple[object, ...], read: Callable[[], _Result]) -> _Result:
    known = _shared_reads.get()
    if known is None:
        return read()
    if key not in known:
        known[key] = read()
    return cast(_Result, known[key])


def read_source(
    watch: Watch, configs: list[ConfigFile], actor: User | None, *, pin: str = ""
) -> repo.RepoSnapshot | None:
    """Fetch, read and check the repo, saving nothing. Call it outside any transaction."""
    if watch.repo is None:
        return None
    max_age_seconds = _GROUP_FETCH_SECONDS if pin and watch.run.group_id else 0
    with reading(watch.repo, max_age_seconds=max_age_seconds) as reader:
        if pin:
            watch.pinned = reader.commit(checked_line(pin, "commit"))
        return _read_and_check(watch, configs, reader, actor)


def store(watch: Watch, seen: repo.RepoSnapshot | None, *, added: ConfigFile | None = None) -> None:
    """Save the watch, a new config and what `read_source` returned. The caller holds the lock."""
    if watch.repo is not None:
        watch.repo = _save_repo(watch.repo)
    watch.save()
    if added is not None:
        added.save()
    configs = list(watch.run.configs.all())
    if seen is not None:
        # The new config had no id when its files were read.
        new_id = added.pk if added else 0
        copies = {config_id or new_id: copy for config_id, copy in seen.copies.items()}
        apply_repo_snapshot(watch, configs, replace(seen, copies=copies))
    settings_changed(watch)
    follower.refresh(watch.run.host_id, watch.run.pk)


def known_repo(location: Location, actor: User | None) -> Repo:
    """A repo is read with the instance's own access, so only an admin can name a new one.

    A new repo, or new credentials, come back unsaved: they are kept only once they have worked.
    """
    repo = Repo.objects.filter(location=location.shown, host=None).first()
    if actor is not None and not actor.is_admin:
        if repo is None:
            raise Forbidden(f"Only an admin can watch a repo for the first time: {location.shown}.")
        return repo
    # The same URL without credentials keeps those that it was given before.
    if repo is not None and location.url.rstrip("/") in ("", location.shown):
        return repo
    sealed_url = crypto.encrypt(location.url.encode()) if location.url else b""
    return Repo(location=location.shown, sealed_url=sealed_url)


def location_of(repo: Repo) -> Location:
    return Location(repo.location, "" if repo.is_local else repo.location)


def _save_repo(repo: Repo) -> Repo:
    if repo.pk is not None:
        return repo
    fields = ("sealed_url", "host", "folder", "granted_folders")
    defaults = {name: getattr(repo, name) for name in fields}
    return Repo.objects.update_or_create(location=repo.location, defaults=defaults)[0]


def new_config(run: Run, location: Location | None, path: str, layers: list[str]) -> ConfigFile:
    if layers and location is None:
        raise _needs_repo("repo_configs")
    in_repo = [path_in(location, layer) for layer in layers] if location else []
    for name in filter(None, [checked_line(path, "config's path"), *in_repo]):
        check_filename(name)
    if len(set(in_repo)) < len(in_repo):
        raise TailboardError("The same file in the repo is given twice.")
    if hydra.is_dump(path) and len(layers) > 1:
        raise TailboardError(
            "For a Hydra run, give only its primary config in the repo. "
            "Tailboard finds the other files from that config's `defaults` list."
        )
    return ConfigFile(run=run, path=path, layers=in_repo)


def set_source(watch: Watch, location: Location, *, ref: str, worktree: bool, rules: str) -> None:
    if ref and worktree:
        raise TailboardError(
            "Follow either a branch, tag or commit, or the working tree, not both."
        )
    watch.ref, watch.worktree, watch.pinned = checked_line(ref, "ref") or "HEAD", worktree, ""
    watch.rules_path = path_in(location, rules) if rules else ""


def _check_options(spec: WatchSpec) -> None:
    for name in ("repo_configs", "rules", "ref", "worktree"):
        if getattr(spec, name) and not (spec.repo or spec.host_repo):
            raise _needs_repo(name)


def _needs_repo(name: str) -> OptionError:
    return OptionError(Option(name), " needs ", Option("repo"), ", which is not set.")


def _plan(run: Run, spec: WatchSpec, actor: User | None) -> tuple[Watch, ConfigFile]:
    def find_repo() -> tuple[Repo | None, Location | None]:
        if spec.repo:
            return known_repo(location := locate(spec.repo), actor), location
        if spec.host_repo:
            clone = clone_on(run.host, checked_line(spec.host_repo, "clone's folder"), actor)
            return clone, location_of(clone)
        return None, None

    found, location = _shared(("repo", spec.repo, spec.host_repo), find_repo)
    watch = Watch(run=run, repo=found)
    if location is not None:
        set_source(watch, location, ref=spec.ref, worktree=spec.worktree, rules=spec.rules)
    config = new_config(run, location, spec.config, spec.repo_configs)
    config.is_dump = spec.config_is_dump
    return watch, config


def _inherit_rules(watch: Watch, actor: User | None) -> None:
    group = watch.run.group
    if sibling := group and _shared(("sibling", group.pk), partial(_first_watch, group)):
        watch.sealed_browser_rules = sibling.sealed_browser_rules
        watch.operator_alerts = sibling.operator_alerts
        watch.use_repo_rules, watch.kept_secrets = sibling.use_repo_rules, sibling.kept_secrets
    if watch.repo and actor and not actor.is_admin:
        # Otherwise, watching the same files at a ref without the rules would show their secrets.
        others = Watch.objects.filter(repo__location=watch.repo.location)
        kept = others.values_list("kept_secrets", flat=True).distinct()
        known = _shared(("secrets", watch.repo.location), lambda: list(kept))
        watch.kept_secrets = sorted(set(watch.kept_secrets).union(*known))


def _first_watch(group: Group) -> Watch | None:
    return Watch.objects.filter(run__group=group).first()


def _read_and_check(
    watch: Watch, configs: list[ConfigFile], reader: RepoReader, actor: User | None
) -> repo.RepoSnapshot:
    if watch.worktree and not reader.has_working_tree:
        raise RepoError(
            f"The repo {reader.name} has no working tree on the machine that runs Tailboard. "
            "Give the folder of a checkout, or follow a branch instead."
        )
    seen = repo.read_repo_snapshot(watch, configs, reader)
    if seen.error:
        raise RepoError(seen.error)
    if watch.worktree and actor is not None and not actor.is_admin:
        _refuse_untracked(watch, configs, reader, seen.commit)
    if seen.rules_error:
        raise RepoError(seen.rules_error)
    watch.sealed_repo_rules = crypto.encrypt(seen.rules)
    for config in (each for each in configs if each.layers):
        files = seen.copies[config.pk].files
        reading = repo_reading(files, config, run_rules.stated_rules(watch))
        if reading.condition == Condition.MISSING:
            absent = next(path for path in config.layers if path not in files)
            raise _missing_file_error(watch, reader, seen.commit, absent)
        if reading.condition == Condition.INVALID:
            raise TailboardError(reading.error)
    return seen


def _refuse_untracked(
    watch: Watch, configs: list[ConfigFile], reader: RepoReader, commit: str
) -> None:
    """A working tree also holds files that were never meant to be shared, such as `.env`."""
    paths = [*filter(None, [watch.rules_path]), *(path for c in configs for path in c.layers)]
    [committed] = reader.trees([commit], paths)
    if untracked := [path for path in paths if path not in committed]:
        raise Forbidden(f"Only an admin can watch a file that is not committed: {untracked[0]}.")


def _missing_file_error(watch: Watch, reader: RepoReader, commit: str, path: str) -> RepoError:
    message = f"The repo {reader.name} has no file {path} {repo.describe_ref(watch)}."
    if not watch.worktree and reader.has_working_tree and reader.working([path]):
        remedy = " Commit it, or follow the working tree with "
        return _Uncommitted(message, remedy, Option("worktree"), ".")
    name, others = path.rpartition("/")[2], reader.paths_under(commit, "")
    namesakes = [each for each in others if f"/{each}".endswith(f"/{name}")]
    if similar := namesakes or get_close_matches(path, others[:_COMPARED_PATHS], cutoff=0.8):
        return RepoError(f"{message} Did you mean {similar[0]}?")
    return RepoError(
        f"{message} Give its path from the repo's top folder, and check that it is committed there."
    )
