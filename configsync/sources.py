"""Changes to what a run is compared with: its repo, its ref and its config files."""

from django.db import transaction

from configsync import attach
from configsync.drift.judging import judge, lock
from configsync.models import ConfigFile, Watch
from configsync.repos.copies import RepoCopy
from configsync.repos.locations import Location, locate
from configsync.repos.looks import place
from runs.accounts import grants
from runs.accounts.models import User
from runs.audit import events
from runs.errors import Conflict, NotFound, TailboardError
from runs.hosts import following
from runs.hosts.connections import connect
from runs.models import Run


@transaction.atomic
def follow(
    run: Run, *, repo: str = "", ref: str = "", worktree: bool = False, rules: str = "", actor: User
) -> None:
    """Follow a ref or the working tree, of another repo if one is given. This undoes a pin."""
    watch = _held(run, actor)
    if not repo and watch.repo is None:
        raise TailboardError("Give the repo as a folder or a URL.")
    location = locate(repo) if repo else _location(watch)
    assert location is not None
    if repo:
        watch.repo = attach.known_repo(location, actor)
    attach.set_source(watch, location, ref=ref, worktree=worktree, rules=rules)
    attach.settle(watch, actor)
    detail = f"{location.shown} {place(watch)}, rules from {watch.rules_path or 'the default file'}"
    events.record("repo.followed", actor=actor, run=run.name, detail=detail)


@transaction.atomic
def pin(run: Run, *, commit: str = "", actor: User) -> None:
    """Stay at a commit: by default, the one that the run was last compared with."""
    watch = _held(run, actor)
    if watch.repo is None:
        raise TailboardError(f"{run.name} has no repo.")
    copies = [RepoCopy.unseal(config.sealed_repo) for config in run.configs.all()]
    if watch.worktree and not commit and any(copy.edited is not None for copy in copies):
        raise Conflict("The working tree has uncommitted edits. Commit them, then pin the run.")
    attach.settle(watch, actor, pin=commit or watch.commit)
    events.record("repo.pinned", actor=actor, run=run.name, detail=watch.pinned)


def add_config(run: Run, *, path: str, layers: list[str], actor: User) -> ConfigFile:
    check_may_change(run, actor)
    if not path and not layers:
        raise TailboardError("Give the config's path on the host, in the repo, or both.")
    config = attach.new_config(run, _location(Watch.objects.filter(run=run).first()), path, layers)
    if path and not actor.is_admin:
        with connect(run.host) as files:
            grants.check(actor, run.host, [files.resolve(path)])
    with transaction.atomic():
        watch = _held(run, actor)
        if any((each.path or each.layers) == (path or config.layers) for each in run.configs.all()):
            raise Conflict(f"{run.name} already watches {config.name}.")
        config.save()
        attach.settle(watch, actor)
        events.record("config.added", actor=actor, run=run.name, detail=config.name)
    return config


@transaction.atomic
def remove_config(config: ConfigFile, *, actor: User) -> None:
    """Its snapshots go with it. The files stay where they are."""
    watch = _held(config.run, actor)
    events.record("config.removed", actor=actor, run=config.run.name, detail=config.name)
    config.delete()
    judge(watch)
    following.refresh(config.run.host_id, config.run.pk)


def config_numbered(run: Run, config_id: int) -> ConfigFile:
    if (config := run.configs.filter(pk=config_id).first()) is None:
        raise NotFound(f"{run.name} has no config file {config_id}.")
    return config


def check_may_change(run: Run, actor: User) -> None:
    grants.require_manager(actor, run)
    if run.frozen:
        raise TailboardError(f"{run.name} has finished and keeps its verdict. Reopen it first.")


def _held(run: Run, actor: User) -> Watch:
    check_may_change(run, actor)
    Watch.objects.get_or_create(run=run)
    watch = lock(run.pk)
    assert watch is not None
    return watch


def _location(watch: Watch | None) -> Location | None:
    if watch is None or watch.repo is None:
        return None
    return Location(watch.repo.location, watch.repo.location if watch.repo.is_remote else "")
