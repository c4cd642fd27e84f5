"""A run's logs of metrics, and the text that its trainer prints."""

from datetime import datetime
from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import get_run, role_required, user_of
from runs import editing
from runs.accounts.models import Role
from runs.logs.detect import FORMATS
from runs.models import Output
from runs.secrets import mask_secrets
from runs.series import catalog
from runs.tailing import manage_logs, output, rereading, step_keys
from runs.tailing.models import BadLine, Log, Segment

router = Router(tags=["logs"])

LineCount = Annotated[int, Field(ge=1, lt=2**31)]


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
    restart_row: int | None = Field(
        description="The row at which the log last went back to its first step."
    )
    size_bytes: int
    read_bytes: int
    progress: float | None = Field(
        description="From 0 to 1, while the log's history is being read."
    )
    modified_at: datetime | None = Field(description="Null while the file does not exist.")
    last_row_at: datetime | None
    error: str
    warning: str = Field(description="Why the log looks only partly understood, if it does.")
    is_changing_step_key: bool = Field(False, description="`step_key` is about to change.")

    @staticmethod
    def resolve_is_changing_step_key(log: Log) -> bool:
        return log.step_key_changes.exists()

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

    @staticmethod
    def resolve_reason(bad: BadLine) -> str:
        return mask_secrets(bad.reason)


class SegmentOut(Schema):
    first_row: int
    cause: str = Field(
        description="What happened to the previous file. Empty for the first segment."
    )
    started_at: datetime


class FormatIn(Schema):
    format: str = Field("", description=f"One of {', '.join(FORMATS)}. If empty, it is detected.")
    line_pattern: str = ""


class LogIn(FormatIn):
    path: str
    step_key: str = ""


class StepKeyIn(Schema):
    step_key: str | None = Field(description="Empty for the row number; null to detect it.")
    wait: bool = Field(True, description="If false, a long log is changed in the background.")


class Split(Schema):
    name: str = Field(description="The new run's name.")


class PrintedLine(Schema):
    id: int
    text: str


class Printed(Schema):
    lines: list[PrintedLine]
    unfinished: str
    error: str
    path: str = Field("", description="The file on the host. Empty if none is watched.")
    finished: bool = Field(False, description="The run has finished, or is archived.")


@router.get("/runs/{name}/logs", response=list[LogOut])
@paginate
def list_logs(request: HttpRequest, name: str) -> QuerySet[Log]:
    return get_run(name).logs.all()


@router.post("/runs/{name}/logs", response={201: LogOut})
@role_required(Role.OPERATOR)
def add_log(request: HttpRequest, name: str, body: LogIn) -> Status[Log]:
    log = manage_logs.attach_log(
        get_run(name),
        body.path,
        actor=user_of(request),
        log_format=body.format,
        line_pattern=body.line_pattern,
        step_key=body.step_key,
    )
    return Status(201, log)


@router.get("/runs/{name}/logs/{int:log_id}", response=LogOut)
def get_log(request: HttpRequest, name: str, log_id: int) -> Log:
    return manage_logs.log_of(get_run(name), log_id)


@router.delete("/runs/{name}/logs/{int:log_id}", response={204: None})
@role_required(Role.OPERATOR)
def stop_following_log(request: HttpRequest, name: str, log_id: int) -> Status[None]:
    """Stop reading a log. Its rows stay. A log without any rows is removed."""
    manage_logs.stop_following(manage_logs.log_of(get_run(name), log_id), actor=user_of(request))
    return Status(204, None)


@router.get("/runs/{name}/logs/{int:log_id}/bad-lines", response=list[BadLineOut])
@paginate
def list_bad_lines(request: HttpRequest, name: str, log_id: int) -> QuerySet[BadLine]:
    """The latest lines that could not be read in full, newest first."""
    return manage_logs.log_of(get_run(name), log_id).bad_lines.all()


@router.get("/runs/{name}/logs/{int:log_id}/segments", response=list[SegmentOut])
@paginate
def list_segments(request: HttpRequest, name: str, log_id: int) -> QuerySet[Segment]:
    return manage_logs.log_of(get_run(name), log_id).segments.all()


@router.put("/runs/{name}/logs/{int:log_id}/step-key", response=LogOut)
@role_required(Role.OPERATOR)
def set_step_key(request: HttpRequest, name: str, log_id: int, body: StepKeyIn) -> Log:
    log = manage_logs.log_of(get_run(name), log_id)
    return step_keys.set_step_key(log, body.step_key, actor=user_of(request), wait=body.wait)


@router.post("/runs/{name}/logs/{int:log_id}/reread", response=LogOut)
@role_required(Role.OPERATOR)
def reread_log(request: HttpRequest, name: str, log_id: int, body: FormatIn) -> Log:
    """Read a log again from its start, in another format.

    The answer is 409 if the file no longer holds the rows that were read.
    """
    return rereading.reread(
        manage_logs.log_of(get_run(name), log_id),
        log_format=body.format,
        line_pattern=body.line_pattern,
        actor=user_of(request),
    )


@router.post("/runs/{name}/split", response={201: Split})
@role_required(Role.OPERATOR)
def split_run(request: HttpRequest, name: str, body: Split) -> Status[Split]:
    """Make a new run from the rows since the log last went back to its first step."""
    later = editing.split_off(get_run(name), body.name, actor=user_of(request))
    return Status(201, Split(name=later.name))


@router.get("/runs/{name}/output", response=Printed, tags=["runs"])
def get_output(
    request: HttpRequest, name: str, after: int = 0, last: Query[LineCount | None] = None
) -> dict[str, Any]:
    """The stored lines of what the trainer printed, after the line whose id is `after`.

    With `last`, only that many of the newest.
    """
    run = get_run(name)
    state = Output.objects.filter(run=run).first() or Output(run=run)
    if last:
        older = run.output_lines.order_by("-id").values_list("id", flat=True)[last : last + 1]
        after = max([after, *older])
    return {
        "lines": output.lines_after(run, after),
        "unfinished": output.unfinished_line(state),
        "error": state.error,
        "path": run.output_path,
        "finished": run.frozen,
    }
