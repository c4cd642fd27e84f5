"""The checkpoints that a run's trainer has saved on its host."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Field, Router, Schema

from configsync.checkpoints import service
from dashboard.access import get_run, role_required, user_of
from dashboard.queries.checkpoints import RunCheckpoints, checkpoints_of
from runs.accounts.models import Role
from runs.series.direction import Direction

router = Router(tags=["runs"])


class ChangeAfterCheckpoint(Schema):
    id: str
    title: str
    url: str
    changes: list[str]


class CheckpointOut(Schema):
    path: str = Field(alias="checkpoint.path")
    step: int | float | None = Field(alias="checkpoint.step", description="Null where unknown")
    step_is_inferred: bool = Field(
        alias="checkpoint.step_is_inferred", description="The name does not state the step"
    )
    epoch: int | None = Field(alias="checkpoint.epoch", description="As in the name")
    size_bytes: int | None = Field(alias="checkpoint.size_bytes")
    saved_at: datetime = Field(alias="checkpoint.saved_at", description="By the host's clock")
    is_empty: bool = Field(alias="checkpoint.is_empty")
    is_small: bool = Field(
        alias="checkpoint.is_small", description="It is under half the size of the one before"
    )
    value: float | None = Field(
        alias="checkpoint.value", description="With a `value_step`, null means NaN or infinite"
    )
    value_step: int | float | None = Field(alias="checkpoint.value_step")
    is_best: bool
    last_before: list[ChangeAfterCheckpoint]


class CheckpointsOut(Schema):
    items: list[CheckpointOut]
    metric: str
    direction: Direction | None
    chosen_folder: str
    searched: list[str]
    warnings: list[str]


class CheckpointFolder(Schema):
    path: str = Field(description="Empty to have Tailboard search for the checkpoints")


@router.get("/runs/{name}/checkpoints", response=CheckpointsOut)
def list_checkpoints(
    request: HttpRequest, name: str, metric: str = "", direction: Direction | None = None
) -> RunCheckpoints:
    """List the checkpoints on the host now, the latest first.

    By default the values are the main metric's, and its name decides which of them is best.
    """
    return checkpoints_of(get_run(name), metric, direction)


@router.put("/runs/{name}/checkpoints/folder", response=CheckpointFolder)
@role_required(Role.OPERATOR)
def choose_checkpoint_folder(
    request: HttpRequest, name: str, body: CheckpointFolder
) -> dict[str, str]:
    run = get_run(name)
    service.choose_folder(run, body.path, actor=user_of(request))
    return {"path": service.chosen_folder(run)}
