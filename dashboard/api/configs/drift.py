"""A run's drift status, and the repo and the config files that are compared."""

from base64 import b64encode
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from configsync import repo_sync, sources
from configsync.comparison.patch import Patch
from configsync.drift import file_patch
from configsync.models import ConfigFile, Watch
from configsync.reporting import drift_status
from dashboard.access import get_run, role_required, user_of
from dashboard.api.configs import rules, snapshots
from dashboard.api.configs.snapshots import LineOut
from dashboard.queries import repo_files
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
    encoding_only: bool = False
    config: int
    mover: str = Field(description="Which side changed, where that is known")
    push: int | None = None
    commit: CommitOut | None
    since: str
    since_step: int | float | None
    steps: int | float | None
    at_least: bool
    uncommitted: bool
    override: bool
    reverted: bool
    cause: str
    cost: str
    live_in_use: bool = Field(False, description="The trainer is confirmed to use the host's value")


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
    base64: str = Field("", description="The exact bytes. `text` escapes any that are not UTF-8.")

    @staticmethod
    def resolve_base64(patch: Patch) -> str:
        return b64encode(patch.data).decode()


class RepoPlace(Schema):
    repo: str = Field("", description="An operator can give only a repo that was already added")
    path: str = Field(
        "", description="A folder in the repo or, with no repo, on the computer that runs Tailboard"
    )
    ref: str = ""


@router.get("/runs/{name}/drift", response=DriftOut)
def drift(request: HttpRequest, name: str) -> dict[str, Any]:
    """Whether the config on the host matches the repo's, and which keys differ."""
    return drift_status.drift_json(get_run(name))


@router.post("/runs/{name}/drift/refresh", response=DriftOut)
@role_required(Role.OPERATOR)
def refresh_repo(request: HttpRequest, name: str) -> dict[str, Any]:
    """Read the repo now, for every run that uses it. Call this from CI after a `git push`."""
    run = get_run(name)
    repo_sync.refresh(run)
    return drift_status.drift_json(run)


@router.get("/runs/{name}/repo", response=RepoOut)
def repo(request: HttpRequest, name: str) -> RepoOut:
    return _repo_of(get_run(name))


@router.put("/runs/{name}/repo", response=RepoOut)
@role_required(Role.OPERATOR)
def follow_repo(request: HttpRequest, name: str, body: RepoIn) -> RepoOut:
    """Compare with a ref or the working tree from now on, and no longer with a pinned commit.

    If `repo` is empty, the run keeps its repo.
    """
    run = get_run(name)
    sources.follow(run, **body.dict(), actor=user_of(request))
    return _repo_of(run)


@router.post("/runs/{name}/pin", response=RepoOut)
@role_required(Role.OPERATOR)
def pin_run(request: HttpRequest, name: str, body: PinIn) -> RepoOut:
    """Keep comparing with one commit: by default, the one that the run was last compared with."""
    run = get_run(name)
    sources.pin(run, commit=body.commit, actor=user_of(request))
    return _repo_of(run)


@router.post("/repos/files", response=repo_files.RepoListing, tags=["runs"])
@role_required(Role.OPERATOR)
def browse_repos(request: HttpRequest, place: RepoPlace) -> repo_files.RepoListing:
    """The known repos, a repo's committed files or, for an admin, the server's folders.

    It changes nothing, and is a POST because a repo's URL can hold a token.
    """
    return repo_files.browse(**place.dict(), actor=user_of(request))


@router.get("/runs/{name}/configs", response=list[ConfigOut])
@paginate
def configs(request: HttpRequest, name: str) -> Any:
    return get_run(name).configs.all()


@router.post("/runs/{name}/configs", response={201: ConfigOut})
@role_required(Role.OPERATOR)
def add_config(request: HttpRequest, name: str, body: ConfigIn) -> Status[ConfigFile]:
    """Watch another config. `path` is on the host, and `layers` are paths in the repo.

    Later layers override earlier ones.
    """
    return Status(201, sources.add_config(get_run(name), **body.dict(), actor=user_of(request)))


@router.delete("/runs/{name}/configs/{config_id}", response={204: None})
@role_required(Role.OPERATOR)
def remove_config(request: HttpRequest, name: str, config_id: int) -> Status[None]:
    config = sources.get_config(get_run(name), config_id)
    sources.remove_config(config, actor=user_of(request))
    return Status(204, None)


@router.get("/runs/{name}/configs/{config_id}/diff", response=list[LineOut])
def config_diff(request: HttpRequest, name: str, config_id: int) -> Any:
    """The lines that differ between the repo's file (the last, if several) and the host's."""
    return file_patch.file_diff(sources.get_config(get_run(name), config_id))


@router.get("/runs/{name}/configs/{config_id}/patch", response=PatchOut)
def config_patch(
    request: HttpRequest, name: str, config_id: int, key: Query[list[str] | None] = None
) -> Any:
    """A patch that gives the repo the host's values, of these keys or of all that differ."""
    return file_patch.keep_live(sources.get_config(get_run(name), config_id), key)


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
