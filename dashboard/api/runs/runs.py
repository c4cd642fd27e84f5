"""Runs and groups of runs: watching, listing, changing and deleting them."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal

from django.conf import settings
from django.db.models import prefetch_related_objects
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from configsync.code.diffs import codes_by_run
from configsync.reporting import drift_status
from configsync.reporting.flag_details import FlagDetail, flag_details
from configsync.scanning import watching
from dashboard import access
from dashboard.access import role_required, user_of
from dashboard.api.runs.code import RunCode, code_json
from dashboard.queries import evidence, run_status
from runs import attaching, editing
from runs.accounts import users
from runs.accounts.models import Role
from runs.alerts import incidents
from runs.groups import service
from runs.hosts import registry
from runs.models import Group, Run
from runs.spec import WatchSpec
from runs.status import activity
from runs.trainers import queries as trainers
from runs.trainers.models import State

router = Router(tags=["runs"])

_WAITING = "How many matches of the group are still being added, in the background"


class Listed(Schema):
    name: str
    url: str
    host: str
    project: str = ""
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
    log_errors: list[str] = Field([], description="Why a log cannot be read, such as its format")
    log_warnings: list[str] = Field([], description="Why a log looks only partly understood")
    rows: int
    bad_rows: int
    backfill: float | None = Field(description="From 0 to 1, while the log's history is being read")
    step: int | float | None
    step_unit: str = Field("step", description="What `step` counts: step, epoch or episode")
    step_budget: float | None
    steps_per_second: float | None
    seconds_left: float | None
    main_metric: str
    last_value: float | None


class RunTrainer(Schema):
    """The run's trainer: the one that is running, or else the last one to end."""

    state: Literal["running", "completed", "crashed", "ended", "unknown"]
    pid: int | None = None
    slurm_job: str | None = None
    command: str | None = None
    folder: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = Field(None, description="When Tailboard found that it was gone")
    cause: str | None = Field(None, description="What shows how it ended")
    last_lines: list[str] = Field([], description="What it printed last, once it has ended")
    flags: dict[str, str] = Field({}, description="The config keys that its command line sets")
    flag_details: list[FlagDetail] = Field([], description="Each flag beside the files' values")
    overrides: list[str] = Field([], description="Says which flags override the host's config")
    why_unknown: str | None = Field(None, description="Why its state is `unknown`, if it is")


class RunIncident(Schema):
    id: int
    kind: str
    title: str


class Detailed(Listed):
    incidents: list[RunIncident] = Field(
        [], description="The open incidents of the run, and of its host while the run is unfinished"
    )
    trainer: RunTrainer
    code: RunCode
    pinned_metrics: list[str]
    drift: dict[str, Any] = Field(
        description="The drift status, in the form of `tailboard diff --json`"
    )
    evidence: list[dict[str, Any]]
    problems: list[str] = Field(
        description="The reasons, other than drift, for which `tailboard status` exits with 1"
    )
    evidence_error: str = Field(
        "",
        description="Why the evidence could not be checked. It is also in `problems`, but makes "
        "`tailboard status` exit with 2",
    )
    unconfirmed_keys: list[str] = Field(
        [], description="Changed since the running trainer started, and not known to be in use"
    )
    unevaluated_rules: list[str] = Field(
        [], description="Each rule that cannot be evaluated or still waits for rows, and why"
    )
    errors: list[str] = Field(description="Why the host or any of the run's files cannot be read")


class Listing(Schema):
    items: list[Listed]
    count: int


class DetailedListing(Schema):
    items: list[Detailed]
    count: int
    without_repo: list[str] = Field(
        description="Those of the runs that have a live config, and no repo to compare it with"
    )


class Search(Schema):
    q: str = ""
    tag: str = ""
    group: str = ""
    project: str = ""
    archived: bool = False
    sort: Literal["attention", "name", "newest", "rows"] = "attention"
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)


class NewRun(Schema, extra="forbid"):
    """The options of `tailboard watch`."""

    name: str
    host: str
    logs: list[str] = []
    folder: str = Field("", description="A trainer's output folder, or a folder of them")
    pid: int | None = Field(
        None, gt=0, description="A trainer from the host's scan. It supplies all that is left empty"
    )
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
    project: str = Field("", description="It is made if need be. By default, that of the repo")
    tags: list[str] = []
    wait: bool = Field(
        True, description="If false, the reply to a large group has only its first runs"
    )


class Attached(Schema):
    runs: list[Listed]
    group: str | None
    warnings: list[str]
    waiting: int = Field(0, description=_WAITING)


class Changes(Schema, extra="forbid"):
    """Only the fields that are sent change."""

    name: str = ""
    project: str = Field("", description="The project to move it to, which is made if need be")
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


class GroupChanges(Schema, extra="forbid"):
    """The options of `tailboard watch`. Only those that are sent change."""

    host: str = ""
    logs: list[str] = Field([], description="The pattern, and then any further logs")
    folder: str = Field("", description="The folder that holds the runs, in place of a pattern")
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
    rules: str = ""
    project: str = ""
    tags: list[str] = []


class ListedGroup(Schema):
    name: str
    host: str = Field(alias="host.name")
    spec: dict[str, Any]
    scan_after: datetime | None = Field(description="Null once the group has stopped adding runs")
    error: str
    waiting: int = Field(0, description=_WAITING)


def _listed(one: run_status.RunStatus) -> dict[str, Any]:
    run = one.run
    assert one.summary is not None
    derived = (
        "connection",
        "activity",
        "needs_attention",
        "log_errors",
        "log_warnings",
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
        "project": run.project.name,
        "group": run.group and run.group.name,
        "owner": run.owner and run.owner.name,
        "drift_state": one.drift,
        "drifted_keys": one.drifted_keys,
        "open_incidents": one.open_incidents,
        "bad_rows": sum(log.bad_rows for log in run.logs.all()),
        "step_budget": one.budget,
    }


def _all_listed(statuses: Sequence[run_status.RunStatus]) -> list[dict[str, Any]]:
    return [_listed(one) for one in run_status.with_summaries(statuses)]


def _trainer(found: evidence.RunEvidence, why_unknown: str, *, brief: bool) -> dict[str, Any]:
    run, trainer = found.run, found.trainer
    fields: dict[str, Any] = {
        "state": trainers.state_of(run, trainer).value,
        "why_unknown": why_unknown or None,
    }
    if trainer is None:
        return fields
    fields |= {
        "pid": trainer.pid,
        "slurm_job": trainer.slurm_job or None,
        "folder": trainer.folder or None,
        "started_at": trainer.started_at,
        "ended_at": trainer.ended_at,
        "overrides": [
            each.sentence
            for each in found.review.effects.values()
            if each.overridden_by_flag and not each.change_blocked
        ],
    }
    # Masking the trainer's text and reading its flags each take the run's configs.
    if brief and trainer.state == State.RUNNING:
        return fields
    if brief and trainer.state == State.COMPLETED:
        return fields | {"cause": f"{trainer.title}."}
    (shown,) = trainers.masked(run, [trainer])
    flags = flag_details(run, trainer)
    return fields | {
        "command": shown.command or None,
        "cause": shown.cause or None,
        "last_lines": shown.last_lines,
        "flags": {flag.key: flag.value for flag in flags},
        "flag_details": flags,
    }


def _all_detailed(
    statuses: Sequence[run_status.RunStatus], *, brief: bool = False
) -> list[dict[str, Any]]:
    runs, listed = [one.run for one in statuses], _all_listed(statuses)
    codes, open_incidents = codes_by_run(runs), incidents.open_by_run(runs)
    drift, reviewed = drift_status.drift_json_by_run(runs), evidence.of_runs(runs)
    why_unknown = trainers.why_unknown_by_run({one.run: one.trainer for one in statuses})
    for one, fields in zip(statuses, listed, strict=True):
        run, found = one.run, reviewed[one.run.pk]
        errors = [
            run.host.trouble,
            run.host.watcher_error(run.pk),
            *(log.error for log in run.logs.all()),
            run.heartbeat_error,
        ]
        fields |= {
            "trainer": _trainer(found, why_unknown[run.pk], brief=brief),
            "code": code_json(codes.get(run.pk)),
            "incidents": open_incidents[run.pk],
            "pinned_metrics": run.pinned_metrics,
            "drift": drift[run.pk],
            "evidence": found.to_json(),
            "problems": found.problems(),
            "evidence_error": found.review.error,
            "unconfirmed_keys": found.review.maybe_unread,
            "unevaluated_rules": found.unevaluated_rules(),
            "errors": [error for error in errors if error],
        }
    return listed


def _detailed(run: Run) -> dict[str, Any]:
    return _all_detailed(run_status.statuses([run]))[0]


def _attached(runs: list[Run], group: Group | None, warnings: list[str]) -> dict[str, Any]:
    prefetch_related_objects(runs, "project")
    return {
        "runs": _all_listed(run_status.statuses(runs)),
        "group": group and group.name,
        "warnings": warnings,
        "waiting": group.waiting if group else 0,
    }


def _find(search: Search) -> tuple[list[run_status.RunStatus], int]:
    """One page of the runs, and the number of all."""
    found = run_status.find(
        text=search.q,
        tag=search.tag,
        group=search.group,
        project=search.project,
        archived=search.archived,
        sort=search.sort,
    )
    return found[search.offset :][: search.limit], len(found)


@router.get("/runs", response=Listing)
def list_runs(request: HttpRequest, search: Query[Search]) -> dict[str, Any]:
    page, count = _find(search)
    return {"items": _all_listed(page), "count": count}


@router.get("/status", response=DetailedListing)
def list_run_statuses(
    request: HttpRequest, search: Query[Search], brief: bool = False
) -> dict[str, Any]:
    """Like `/runs`, with all that `/runs/{name}` says of each run.

    `brief` is faster. A running or completed trainer then has no `command`, `last_lines`, `flags`
    or `flag_details`.
    """
    page, count = _find(search)
    lacking = [one.run.name for one in page if one.lacks_repo]
    return {"items": _all_detailed(page, brief=brief), "count": count, "without_repo": lacking}


@router.post("/runs", response={201: Attached})
@role_required(Role.OPERATOR)
def watch(request: HttpRequest, new: NewRun) -> Status[dict[str, Any]]:
    """Start watching a run. A pattern, or a folder of several runs, starts a group of runs."""
    spec = WatchSpec(**new.dict(exclude={"name", "host", "pid", "wait"}))
    host, actor = registry.named(new.host), user_of(request)
    if new.pid or (spec.slurm_job and not (spec.logs or spec.folder)):
        made = watching.watch(new.name, host, spec, actor=actor, pid=new.pid)
    else:
        made = attaching.attach(new.name, host, spec, actor=actor, wait=new.wait)
    return Status(201, _attached(made.runs, made.group, made.warnings))


@router.get("/runs/{name}", response=Detailed)
def get_run(request: HttpRequest, name: str) -> dict[str, Any]:
    return _detailed(access.get_run(name))


@router.patch("/runs/{name}", response=Detailed)
@role_required(Role.OPERATOR)
def change_run(request: HttpRequest, name: str, changes: Changes) -> dict[str, Any]:
    run, wanted = access.get_run(name), changes.dict(exclude_unset=True)
    if wanted.get("owner") is not None:
        wanted["owner"] = users.get_user(wanted["owner"])
    finished = wanted.pop("finished", None)
    editing.edit(run, actor=user_of(request), **wanted)
    if finished is not None:
        (activity.finish if finished else activity.reopen)(run, user_of(request))
    return _detailed(run)


@router.delete("/runs/{name}", response={204: None})
@role_required(Role.OPERATOR)
def delete_run(request: HttpRequest, name: str, confirm: str = "") -> Status[None]:
    """Delete a run and its stored rows. `confirm` must be the run's name."""
    editing.delete(access.get_run(name), actor=user_of(request), confirmation=confirm)
    return Status(204, None)


@router.get("/groups", response=list[ListedGroup])
@paginate
def list_groups(request: HttpRequest) -> Any:
    return Group.objects.select_related("host").order_by("name")


@router.get("/groups/{name}", response=ListedGroup)
def get_group(request: HttpRequest, name: str) -> Group:
    return service.get_group(name)


@router.patch("/groups/{name}", response=Attached)
@role_required(Role.OPERATOR)
def change_group(request: HttpRequest, name: str, changes: GroupChanges) -> dict[str, Any]:
    """Change a group's pattern or options, and restart it if it was stopped.

    The runs that it already has keep their files.
    """
    group, wanted = service.get_group(name), changes.dict(exclude_unset=True)
    host = registry.named(wanted.pop("host")) if "host" in wanted else None
    spec = WatchSpec(**group.spec | wanted)
    group, warnings = service.edit(group, spec, host=host, actor=user_of(request))
    return _attached(list(group.runs.order_by("name")), group, warnings)


@router.delete("/groups/{name}", response={204: None})
@role_required(Role.OPERATOR)
def delete_group(
    request: HttpRequest, name: str, with_runs: bool = False, confirm: str = ""
) -> Status[None]:
    """Delete a group. Its runs stay, unless `with_runs` is set and `confirm` is its name."""
    group = service.get_group(name)
    service.delete(group, actor=user_of(request), with_runs=with_runs, confirmation=confirm)
    return Status(204, None)


@router.post("/groups/{name}/stop", response=ListedGroup)
@role_required(Role.OPERATOR)
def stop_group(request: HttpRequest, name: str) -> Group:
    """Stop adding runs for new matches of the pattern. The group's runs stay."""
    service.stop(service.get_group(name), actor=user_of(request))
    return service.get_group(name)
