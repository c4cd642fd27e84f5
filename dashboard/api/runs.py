"""Runs: watching, listing, changing and deleting them."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal

from django.conf import settings
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from configsync import verdicts
from configsync.evidence import gate
from dashboard import standing
from dashboard.access import role_required, run_named, user_of
from runs import attaching, editing, groups
from runs.accounts import users
from runs.accounts.models import Role
from runs.alerts import activity
from runs.hosts import registry
from runs.models import Group, Run
from runs.spec import WatchSpec

router = Router(tags=["runs"])


class Listed(Schema):
    name: str
    url: str
    host: str
    group: str | None
    owner: str | None
    tags: list[str]
    notes: str
    archived: bool
    created_at: datetime
    connection: str
    activity: str
    drift_state: str
    drifted_keys: list[str]
    open_incidents: int
    needs_attention: bool
    rows: int
    bad_rows: int
    backfill: float | None = Field(description="From 0 to 1, while history is being read")
    step: int | float | None
    step_budget: float | None
    steps_per_second: float | None
    seconds_left: float | None
    main_metric: str
    last_value: float | None


class Detailed(Listed):
    pinned_metrics: list[str]
    drift: dict[str, Any] = Field(description="As `tailboard diff --json`")
    evidence: list[dict[str, Any]]
    problems: list[str] = Field(description="Beside drift, why `tailboard status` exits 1")
    errors: list[str] = Field(description="What cannot be read")


class Listing(Schema):
    items: list[Listed]
    count: int


class Search(Schema):
    q: str = ""
    tag: str = ""
    group: str = ""
    archived: bool = False
    sort: Literal["attention", "name", "newest", "rows"] = "attention"
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)


class NewRun(Schema, extra="forbid"):
    """The options of `tailboard watch`."""

    name: str
    host: str
    logs: list[str]
    config: str = ""
    output: str = ""
    heartbeat: str = ""
    slurm_job: str = ""
    log_format: str = ""
    line_pattern: str = ""
    step_key: str = ""
    repo: str = ""
    repo_configs: list[str] = []
    ref: str = ""
    worktree: bool = False
    pin: bool = False
    rules: str = ""


class Attached(Schema):
    runs: list[Listed]
    group: str | None
    warnings: list[str]


class Changes(Schema, extra="forbid"):
    """Only the fields that are sent change."""

    name: str = ""
    tags: list[str] = []
    notes: str = ""
    archived: bool = False
    finished: bool = False
    owner: str | None = None
    main_metric: str = ""
    pinned_metrics: list[str] = []
    step_budget: float | None = None
    output_path: str = ""
    heartbeat_path: str = ""


class ListedGroup(Schema):
    name: str
    host: str = Field(alias="host.name")
    spec: dict[str, Any]
    scan_after: datetime | None = Field(description="Null once it takes no new runs")
    error: str


def _listed(one: standing.Standing) -> dict[str, Any]:
    run = one.run
    assert one.summary is not None
    derived = (
        "connection",
        "activity",
        "needs_attention",
        "backfill",
        "steps_per_second",
        "seconds_left",
    )
    return {
        **asdict(one.summary),
        **{
            name: getattr(run, name) for name in ("name", "tags", "notes", "archived", "created_at")
        },
        **{name: getattr(one, name) for name in derived},
        "url": settings.PUBLIC_URL + run.get_absolute_url(),
        "host": run.host.name,
        "group": run.group and run.group.name,
        "owner": run.owner and run.owner.name,
        "drift_state": one.drift,
        "drifted_keys": one.drifted_keys,
        "open_incidents": one.open_incidents,
        "bad_rows": sum(log.bad_rows for log in run.logs.all()),
        "step_budget": one.budget,
    }


def _all_listed(standings: Sequence[standing.Standing]) -> list[dict[str, Any]]:
    return [_listed(one) for one in standing.with_summaries(standings)]


def _detailed(run: Run) -> dict[str, Any]:
    listed = _listed(standing.standing_of(run))
    errors = [
        run.host.trouble,
        run.host.watcher_error(run.pk),
        *(log.error for log in run.logs.all()),
    ]
    return listed | {
        "pinned_metrics": run.pinned_metrics,
        "drift": verdicts.drift_json(run),
        "evidence": gate.evidence_json(run),
        "problems": gate.problems(run),
        "errors": [error for error in errors if error],
    }


@router.get("/runs", response=Listing)
def list_runs(request: HttpRequest, search: Query[Search]) -> dict[str, Any]:
    found = standing.find(
        text=search.q,
        tag=search.tag,
        group=search.group,
        archived=search.archived,
        sort=search.sort,
    )
    return {"items": _all_listed(found[search.offset :][: search.limit]), "count": len(found)}


@router.post("/runs", response={201: Attached})
@role_required(Role.OPERATOR)
def watch(request: HttpRequest, new: NewRun) -> Status[dict[str, Any]]:
    """Start following a run, or each match of a pattern."""
    spec = WatchSpec(**new.dict(exclude={"name", "host"}))
    made = attaching.attach(new.name, registry.named(new.host), spec, actor=user_of(request))
    listed = _all_listed(standing.standings(made.runs))
    group = made.group and made.group.name
    return Status(201, {"runs": listed, "group": group, "warnings": made.warnings})


@router.get("/runs/{name}", response=Detailed)
def get_run(request: HttpRequest, name: str) -> dict[str, Any]:
    return _detailed(run_named(name))


@router.patch("/runs/{name}", response=Detailed)
@role_required(Role.OPERATOR)
def change_run(request: HttpRequest, name: str, changes: Changes) -> dict[str, Any]:
    run, wanted = run_named(name), changes.dict(exclude_unset=True)
    if wanted.get("owner") is not None:
        wanted["owner"] = users.named(wanted["owner"])
    finished = wanted.pop("finished", None)
    editing.edit(run, actor=user_of(request), **wanted)
    if finished is not None:
        (activity.finish if finished else activity.reopen)(run, user_of(request))
    return _detailed(run)


@router.delete("/runs/{name}", response={204: None})
@role_required(Role.OPERATOR)
def delete_run(request: HttpRequest, name: str, confirm: str = "") -> Status[None]:
    """`confirm` must repeat the run's name."""
    editing.delete(run_named(name), actor=user_of(request), confirmation=confirm)
    return Status(204, None)


@router.get("/groups", response=list[ListedGroup])
@paginate
def list_groups(request: HttpRequest) -> Any:
    return Group.objects.select_related("host").order_by("name")


@router.post("/groups/{name}/stop", response=ListedGroup)
@role_required(Role.OPERATOR)
def stop_group(request: HttpRequest, name: str) -> Group:
    """Take no new matches. The group's runs stay."""
    groups.stop(groups.named(name), actor=user_of(request))
    return groups.named(name)
