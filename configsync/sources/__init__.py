"""Changes to what a run is compared with: its repo, its ref and its config files."""

from collections.abc import Callable

from django.db import transaction

from configsync.models import ConfigFile, Watch, lock_watch
from configsync.pipeline import settings_changed
from configsync.repo_sync import source_of
from configsync.repos.copies import RepoCopy
from configsync.repos.locations import Location, locate
from configsync.snapshots.repo import describe_ref
from configsync.sources import setup
from runs import projects
from runs.accounts.models import User
from runs.audit import events
from runs.errors import Conflict, NotFound, TailboardError
from runs.hosts import follower, grants
from runs.hosts.connections import connect
from runs.hosts.restrictions import restrict
from runs.models import Run

_ATTEMPTS = 3


def follow(
    run: Run, *, repo: str = "", ref: str = "", worktree: bool = False, rules: str = "", actor: User
) -> None:
    """Follow a ref or the working tree, of another repo if one is given. This undoes a pin."""

    def choose(watch: Watch) -> str:
        if not repo and watch.repo is None:
            raise TailboardError("Give the repo as a folder or a URL.")
        location = locate(repo) if repo else _location(watch)
        assert location is not None
        if repo:
            watch.repo = setup.known_repo(location, actor)
        setup.set_source(watch, location, ref=ref, worktree=worktree, rules=rules)
        return ""

    def describe(watch: Watch) -> str:
        assert watch.repo is not None
        rules_file = watch.rules_path or "the default file"
        return f"{watch.repo.location} {describe_ref(watch)}, rules from {rules_file}"

    _change(run, actor, choose, "repo.followed", describe)


def pin(run: Run, *, commit: str = "", actor: User) -> None:
    """Keep comparing with one commit: by default, the one that the run was last compared with."""

    def choose(watch: Watch) -> str:
        if watch.repo is None:
            raise TailboardError(f"{run.name} has no repo.")
        copies = [RepoCopy.unseal(config.sealed_repo) for config in watch.run.configs.all()]
        if watch.worktree and not commit and any(copy.edited is not None for copy in copies):
            raise Conflict("The working tree has uncommitted edits. Commit them, then pin the run.")
        return commit or watch.commit

    _change(run, actor, choose, "repo.pinned", lambda watch: watch.pinned)


def add_config(run: Run, *, path: str, layers: list[str], actor: User) -> ConfigFile:
    check_may_change(run, actor)
    if not path and not layers:
        raise TailboardError("Give the config's path on the host, in the repo, or both.")
    config = setup.new_config(run, _location(Watch.objects.filter(run=run).first()), path, layers)
    if path and not actor.is_admin:
        with connect(run.host) as files:
            granted = grants.check_on_host(actor, run.host, files, [path])
        # The restriction is stored first, so that the config never exists without it.
        with transaction.atomic():
            restrict(run, granted)

    def choose(watch: Watch) -> str:
        others = watch.run.configs.all()
        if any((each.path or each.layers) == (path or config.layers) for each in others):
            raise Conflict(f"{run.name} already watches {config.name}.")
        return ""

    _change(run, actor, choose, "config.added", lambda watch: config.name, added=config)
    return config


def _change(
    run: Run,
    actor: User,
    choose: Callable[[Watch], str],
    action: str,
    describe: Callable[[Watch], str],
    added: ConfigFile | None = None,
) -> None:
    """Read the repo with no lock, and store the result only if the run is still as it was.

    `choose` sets the source on a copy of the watch, and returns the commit to pin it to, if any.
    `describe` gives the detail of the audit event.
    """
    check_may_change(run, actor)
    for _ in range(_ATTEMPTS):
        draft = Watch.objects.filter(run=run).first() or Watch(run_id=run.pk)
        configs = list(ConfigFile.objects.filter(run=run))
        before = source_of(draft), configs
        commit = choose(draft)
        seen = setup.read_source(draft, [*configs, *filter(None, [added])], actor, pin=commit)
        with transaction.atomic():
            watch = _lock_for_change(run, actor)
            if (source_of(watch), list(watch.run.configs.all())) != before:
                continue
            if draft.repo and not watch.repo_id:
                projects.follow_repo(run, draft.repo.location)
            for field in ("repo", "ref", "worktree", "pinned", "rules_path"):
                setattr(watch, field, getattr(draft, field))
            setup.store(watch, seen, added=added)
            events.record(action, actor=actor, run=run.name, detail=describe(watch))
            return
    raise Conflict(f"The repo or the configs of {run.name} changed meanwhile. Try again.")


@transaction.atomic
def remove_config(config: ConfigFile, *, actor: User) -> None:
    """Stop watching a config, and delete its snapshots. The files themselves are not touched."""
    watch = _lock_for_change(config.run, actor)
    events.record("config.removed", actor=actor, run=config.run.name, detail=config.name)
    config.delete()
    settings_changed(watch)
    follower.refresh(config.run.host_id, config.run.pk)


def get_config(run: Run, config_id: int) -> ConfigFile:
    if (config := run.configs.filter(pk=config_id).first()) is None:
        raise NotFound(f"{run.name} has no config file {config_id}.")
    return config


# Release 0.1.0 offered `get_config` under this name.
config_numbered = get_config


def check_may_change(run: Run, actor: User) -> None:
    grants.require_manager(actor, run)
    if run.frozen:
        raise TailboardError(
            f"{run.name} has finished, so its drift status no longer changes. "
            "Reopen the run in its settings first."
        )


def _lock_for_change(run: Run, actor: User) -> Watch:
    if Run.objects.filter(pk=run.pk).exists():
        Watch.objects.get_or_create(run=run)
    if (watch := lock_watch(run.pk)) is None:
        raise NotFound(f"The run {run.name} has been deleted.")
    check_may_change(watch.run, actor)
    return watch


def _location(watch: Watch | None) -> Location | None:
    return setup.location_of(watch.repo) if watch and watch.repo else None
