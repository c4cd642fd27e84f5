"""A run's verdict, and where its two sides come from."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Schema, Status
from ninja.pagination import paginate

from configsync import reconciling, sources, verdicts
from configsync.models import ConfigFile, Watch
from configsync.repos import syncing
from dashboard.access import role_required, run_named, user_of
from dashboard.api import rules, snapshots
from dashboard.api.snapshots import LineOut
from runs.accounts.models import Role
from runs.errors import NotFound
from runs.models import Run

router = Router(tags=["drift"])
router.add_router("", rules.router)
router.add_router("", snapshots.router)


class CommitOut(Schema):
    id: str
    author: str
    subject: str
    date: str


class DriftedKeyOut(Schema):
    key: str
    kind: str
    repo: str | None
    live: str | None
    reload: str
    moved: str | None = None
    config: int
    mover: str
    commit: CommitOut | None
    since: str
    since_step: int | float | None
    steps: int | float | None
    at_least: bool
    uncommitted: bool
    override: bool
    cause: str
    cost: str


class ValidationOut(Schema):
    name: str
    state: str
    detail: str


class DriftOut(Schema):
    state: str
    notes: list[str]
    changes: list[DriftedKeyOut]
    compared: int
    skipped: int
    checks: list[ValidationOut]


class RepoIn(Schema):
    repo: str = ""
    ref: str = ""
    worktree: bool = False
    rules: str = ""


class RepoOut(RepoIn):
    pinned: str
    commit: str
    error: str
    fetched_at: datetime | None


class PinIn(Schema):
    commit: str = ""


class ConfigIn(Schema):
    path: str = ""
    layers: list[str] = []


class ConfigOut(ConfigIn):
    id: int


class PatchOut(Schema):
    text: str
    command: str
    left_out: dict[str, str]


@router.get("/runs/{name}/drift", response=DriftOut)
def drift(request: HttpRequest, name: str) -> dict[str, Any]:
    return verdicts.drift_json(run_named(name))


@router.post("/runs/{name}/drift/refresh", response=DriftOut)
@role_required(Role.OPERATOR)
def refresh_repo(request: HttpRequest, name: str) -> dict[str, Any]:
    """Read the repo now, for every run that follows it. Call it from CI after a `git push`."""
    run = run_named(name)
    syncing.refresh(run)
    return verdicts.drift_json(run)


@router.get("/runs/{name}/repo", response=RepoOut)
def repo(request: HttpRequest, name: str) -> RepoOut:
    return _repo_of(run_named(name))


@router.put("/runs/{name}/repo", response=RepoOut)
@role_required(Role.OPERATOR)
def follow_repo(request: HttpRequest, name: str, body: RepoIn) -> RepoOut:
    """Follow a ref or the working tree, which undoes a pin. An empty `repo` keeps the run's."""
    run = run_named(name)
    sources.follow(run, **body.dict(), actor=user_of(request))
    return _repo_of(run)


@router.post("/runs/{name}/pin", response=RepoOut)
@role_required(Role.OPERATOR)
def pin_run(request: HttpRequest, name: str, body: PinIn) -> RepoOut:
    """Stay at a commit: by default, the one that the run was last compared with."""
    run = run_named(name)
    sources.pin(run, commit=body.commit, actor=user_of(request))
    return _repo_of(run)


@router.get("/runs/{name}/configs", response=list[ConfigOut])
@paginate
def configs(request: HttpRequest, name: str) -> Any:
    return run_named(name).configs.all()


@router.post("/runs/{name}/configs", response={201: ConfigOut})
@role_required(Role.OPERATOR)
def add_config(request: HttpRequest, name: str, body: ConfigIn) -> Status[ConfigFile]:
    """`path` is on the host, and `layers` are in the repo, lowest first."""
    return Status(201, sources.add_config(run_named(name), **body.dict(), actor=user_of(request)))


@router.delete("/runs/{name}/configs/{config_id}", response={204: None})
@role_required(Role.OPERATOR)
def remove_config(request: HttpRequest, name: str, config_id: int) -> Status[None]:
    config = sources.config_numbered(run_named(name), config_id)
    sources.remove_config(config, actor=user_of(request))
    return Status(204, None)


@router.get("/runs/{name}/configs/{config_id}/diff", response=list[LineOut])
def config_diff(request: HttpRequest, name: str, config_id: int) -> Any:
    """The lines that differ, from the repo's top layer to the live file."""
    return reconciling.file_diff(sources.config_numbered(run_named(name), config_id))


@router.get("/runs/{name}/configs/{config_id}/patch", response=PatchOut)
def config_patch(
    request: HttpRequest, name: str, config_id: int, key: Query[list[str] | None] = None
) -> Any:
    """A patch that gives the repo the live values: of these keys, or of all that differ."""
    return reconciling.keep_live(sources.config_numbered(run_named(name), config_id), key)


def _repo_of(run: Run) -> RepoOut:
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    if watch is None or watch.repo is None:
        raise NotFound(f"{run.name} has no repo.")
    return RepoOut(
        repo=watch.repo.location,
        ref="" if watch.worktree else watch.ref,
        worktree=watch.worktree,
        rules=watch.rules_path,
        pinned=watch.pinned,
        commit=watch.commit,
        error=watch.repo_error,
        fetched_at=watch.repo.fetched_at,
    )
