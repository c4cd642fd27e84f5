from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, run_named, user_of
from runs.accounts.models import Role
from runs.logs.detect import FORMATS
from runs.series import catalog
from runs.tailing import logs, rereading, splitting
from runs.tailing.models import BadLine, Log, Segment

router = Router(tags=["logs"])


class LogOut(Schema):
    id: int
    path: str
    closed: bool
    format: str
    line_pattern: str
    step_key: str = Field(description="Empty where the row number is the step.")
    epoch_key: str
    time_key: str
    rows: int
    bad_rows: int
    bad_values: int
    resumes: int
    restart_row: int | None = Field(description="Where it last went back to its first step.")
    size_bytes: int
    read_bytes: int
    progress: float | None = Field(description="From 0 to 1 during a backfill.")
    modified_at: datetime | None = Field(description="Null while the file does not exist.")
    last_row_at: datetime | None
    error: str

    @staticmethod
    def resolve_resumes(log: Log) -> int:
        return catalog.resume_count(log)

    @staticmethod
    def resolve_restart_row(log: Log) -> int | None:
        return catalog.restart_row(log)


class BadLineOut(Schema):
    line: int
    reason: str
    bad_values: int = Field(alias="values", description="Zero where the whole line was skipped.")
    seen_at: datetime


class SegmentOut(Schema):
    first_row: int
    cause: str = Field(description="What became of the file before; empty for the first.")
    started_at: datetime


class FormatIn(Schema):
    format: str = Field("", description=f"One of {', '.join(FORMATS)}; detected where empty.")
    line_pattern: str = ""


class LogIn(FormatIn):
    path: str
    step_key: str = ""


class StepKeyIn(Schema):
    step_key: str | None = Field(description="Empty for the row number; null to detect it.")


class Split(Schema):
    name: str = Field(description="The new run's.")


@router.get("/runs/{name}/logs", response=list[LogOut])
@paginate
def list_logs(request: HttpRequest, name: str) -> QuerySet[Log]:
    return run_named(name).logs.all()


@router.post("/runs/{name}/logs", response={201: LogOut})
@role_required(Role.OPERATOR)
def add_log(request: HttpRequest, name: str, body: LogIn) -> Status[Log]:
    log = logs.attach_log(
        run_named(name),
        body.path,
        actor=user_of(request),
        log_format=body.format,
        line_pattern=body.line_pattern,
        step_key=body.step_key,
    )
    return Status(201, log)


@router.get("/runs/{name}/logs/{int:log_id}", response=LogOut)
def get_log(request: HttpRequest, name: str, log_id: int) -> Log:
    return logs.log_of(run_named(name), log_id)


@router.delete("/runs/{name}/logs/{int:log_id}", response={204: None})
@role_required(Role.OPERATOR)
def stop_following_log(request: HttpRequest, name: str, log_id: int) -> Status[None]:
    """Its rows stay. A log without any is removed."""
    logs.stop_following(logs.log_of(run_named(name), log_id), actor=user_of(request))
    return Status(204, None)


@router.get("/runs/{name}/logs/{int:log_id}/bad-lines", response=list[BadLineOut])
@paginate
def list_bad_lines(request: HttpRequest, name: str, log_id: int) -> QuerySet[BadLine]:
    """The latest ones, newest first."""
    return logs.log_of(run_named(name), log_id).bad_lines.all()


@router.get("/runs/{name}/logs/{int:log_id}/segments", response=list[SegmentOut])
@paginate
def list_segments(request: HttpRequest, name: str, log_id: int) -> QuerySet[Segment]:
    return logs.log_of(run_named(name), log_id).segments.all()


@router.put("/runs/{name}/logs/{int:log_id}/step-key", response=LogOut)
@role_required(Role.OPERATOR)
def set_step_key(request: HttpRequest, name: str, log_id: int, body: StepKeyIn) -> Log:
    log = logs.log_of(run_named(name), log_id)
    return rereading.set_step_key(log, body.step_key, actor=user_of(request))


@router.post("/runs/{name}/logs/{int:log_id}/reread", response=LogOut)
@role_required(Role.OPERATOR)
def reread_log(request: HttpRequest, name: str, log_id: int, body: FormatIn) -> Log:
    """409 where the file no longer holds the rows that were read."""
    return rereading.reread(
        logs.log_of(run_named(name), log_id),
        log_format=body.format,
        line_pattern=body.line_pattern,
        actor=user_of(request),
    )


@router.post("/runs/{name}/split", response={201: Split})
@role_required(Role.OPERATOR)
def split_run(request: HttpRequest, name: str, body: Split) -> Status[Split]:
    """Make a new run of the rows since the latest return to the first step."""
    later = splitting.split_off(run_named(name), body.name, actor=user_of(request))
    return Status(201, Split(name=later.name))
