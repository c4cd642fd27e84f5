"""Gives a run its repo, rules and config files, and checks each of them at once."""

from dataclasses import replace

from django.db import transaction

from configsync import rulebook
from configsync.comparison import hydra
from configsync.drift.judging import judge, lock
from configsync.drift.readings import repo_reading
from configsync.formats import check_filename
from configsync.models import Condition, ConfigFile, Repo, Watch
from configsync.repos import looks
from configsync.repos.cache import open_repo
from configsync.repos.git import RepoError
from configsync.repos.locations import Location, checked_line, locate, path_in
from configsync.repos.reader import Reader
from configsync.repos.syncing import adopt
from runs import keys
from runs.accounts.models import User
from runs.errors import Forbidden, TailboardError
from runs.hosts import following
from runs.models import Run
from runs.spec import WatchSpec

# A pattern's matches are attached one after another, and one fetch serves them all.
_GROUP_FETCH_SECONDS = 10


@transaction.atomic
def attach(run: Run, spec: WatchSpec, actor: User | None) -> None:
    _check_options(spec)
    if not (spec.repo or spec.config):
        return
    watch, config = _plan(run, spec, actor)
    if sibling := run.group and Watch.objects.filter(run__group=run.group).first():
        watch.sealed_browser_rules = sibling.sealed_browser_rules
        watch.use_repo_rules, watch.kept_secrets = sibling.use_repo_rules, sibling.kept_secrets
    if watch.repo and actor and not actor.is_admin:
        # Or watching the same files at a ref without the rules would show their secrets.
        kept = watch.repo.watches.values_list("kept_secrets", flat=True).distinct()
        watch.kept_secrets = sorted(set(watch.kept_secrets).union(*kept))
    watch.save()
    if config.path or config.layers:
        config.save()
    # A working tree has no commit to stay at.
    settle(watch, actor, pin=watch.ref if spec.pin and not spec.worktree else "")


@transaction.atomic
def check(spec: WatchSpec, actor: User | None) -> WatchSpec:
    """For a pattern, whose runs come later. The spec that it returns holds no credentials."""
    _check_options(spec)
    if not spec.repo:
        return spec
    watch, config = _plan(Run(), spec, actor)
    assert watch.repo is not None
    _checked_look(watch, [config], open_repo(watch.repo), actor)
    return replace(
        spec, repo=watch.repo.location, repo_configs=config.layers, rules=watch.rules_path
    )


@transaction.atomic
def copy(source: Run, into: Run, actor: User | None) -> None:
    """Have another run watch the same repo, rules and files, with a history of its own."""
    if (watch := lock(source.pk)) is None:
        return
    watch.pk, watch.run = None, into
    watch.gap_start = watch.gap_end = watch.gap_position = None
    watch.save(force_insert=True)
    for each in source.configs.all():
        into.configs.create(path=each.path, layers=each.layers, sealed_repo=each.sealed_repo)
    judge(watch)
    following.refresh(into.host_id, into.pk)


def settle(watch: Watch, actor: User | None, *, pin: str = "") -> None:
    """With the lock, after a change to what is watched: read the repo, or refuse the change."""
    if watch.repo is not None:
        max_age_seconds = _GROUP_FETCH_SECONDS if pin and watch.run.group_id else 0
        reader = open_repo(watch.repo, max_age_seconds=max_age_seconds)
        if pin:
            watch.pinned = reader.commit(checked_line(pin, "commit"))
        configs = list(watch.run.configs.all())
        adopt(watch, configs, _checked_look(watch, configs, reader, actor))
    judge(watch)
    following.refresh(watch.run.host_id, watch.run.pk)


def known_repo(location: Location, actor: User | None) -> Repo:
    """A repo is read with the instance's own access, so only an admin can name a new one."""
    repo = Repo.objects.filter(location=location.shown).first()
    if actor is not None and not actor.is_admin:
        if repo is None:
            raise Forbidden(f"Only an admin can watch a repo for the first time: {location.shown}.")
        return repo
    repo = repo or Repo.objects.get_or_create(location=location.shown)[0]
    # The same URL without credentials keeps those that it was given before.
    if location.url and (not repo.sealed_url or location.url.rstrip("/") != location.shown):
        repo.sealed_url = keys.encrypt(location.url.encode())
        repo.save(update_fields=["sealed_url"])
    return repo


def new_config(run: Run, location: Location | None, path: str, layers: list[str]) -> ConfigFile:
    if layers and location is None:
        raise TailboardError("A config in the repo needs a repo: give one with --repo.")
    in_repo = [path_in(location, layer) for layer in layers] if location else []
    for name in filter(None, [checked_line(path, "config's path"), *in_repo]):
        check_filename(name)
    if len(set(in_repo)) < len(in_repo):
        raise TailboardError("The same file in the repo is given twice.")
    if hydra.is_dump(path) and len(layers) > 1:
        raise TailboardError(
            "Give a Hydra run its primary config alone: its defaults name the rest."
        )
    return ConfigFile(run=run, path=path, layers=in_repo)


def set_source(watch: Watch, location: Location, *, ref: str, worktree: bool, rules: str) -> None:
    if ref and worktree:
        raise TailboardError("Follow a ref or the working tree, not both.")
    watch.ref, watch.worktree, watch.pinned = checked_line(ref, "ref") or "HEAD", worktree, ""
    watch.rules_path = path_in(location, rules) if rules else ""


def _check_options(spec: WatchSpec) -> None:
    if not spec.repo and (spec.repo_configs or spec.rules or spec.ref or spec.worktree):
        raise TailboardError("--repo-config, --rules, --ref and --worktree need a --repo.")


def _plan(run: Run, spec: WatchSpec, actor: User | None) -> tuple[Watch, ConfigFile]:
    watch, location = Watch(run=run), locate(spec.repo) if spec.repo else None
    if location is not None:
        watch.repo = known_repo(location, actor)
        set_source(watch, location, ref=spec.ref, worktree=spec.worktree, rules=spec.rules)
    return watch, new_config(run, location, spec.config, spec.repo_configs)


def _checked_look(
    watch: Watch, configs: list[ConfigFile], reader: Reader, actor: User | None
) -> looks.Look:
    if watch.worktree and not reader.has_working_tree:
        raise RepoError(f"The repo {reader.name} has no working tree on this machine.")
    seen = looks.look(watch, configs, reader)
    if seen.error:
        raise RepoError(seen.error)
    if watch.worktree and actor is not None and not actor.is_admin:
        _refuse_untracked(watch, configs, reader, seen.commit)
    if seen.rules_error:
        raise RepoError(seen.rules_error)
    watch.sealed_repo_rules = keys.encrypt(seen.rules)
    for config in (each for each in configs if each.layers):
        files = seen.copies[config.pk].files
        reading = repo_reading(files, config, rulebook.stated_rules(watch))
        if reading.condition == Condition.MISSING:
            absent = next(path for path in config.layers if path not in files)
            raise RepoError(_absent(watch, reader, seen.commit, absent))
        if reading.condition == Condition.INVALID:
            raise TailboardError(reading.error)
    return seen


def _refuse_untracked(watch: Watch, configs: list[ConfigFile], reader: Reader, commit: str) -> None:
    """A working tree also holds files that were never meant to be shared, such as `.env`."""
    paths = [*filter(None, [watch.rules_path]), *(path for c in configs for path in c.layers)]
    [committed] = reader.trees([commit], paths)
    if untracked := [path for path in paths if path not in committed]:
        raise Forbidden(f"Only an admin can watch a file that is not committed: {untracked[0]}.")


def _absent(watch: Watch, reader: Reader, commit: str, path: str) -> str:
    message = f"The repo {reader.name} has no file {path} {looks.place(watch)}."
    if not watch.worktree and reader.has_working_tree and reader.working([path]):
        return f"{message} Commit it, or follow the working tree with --worktree."
    name = path.rpartition("/")[2]
    namesakes = [each for each in reader.paths_under(commit, "") if each.endswith(f"/{name}")]
    return f"{message} Did you mean {namesakes[0]}?" if namesakes else message
