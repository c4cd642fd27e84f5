"""Finding the trainers on a host, and the folders in which they are watched automatically."""

from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema, Status

from configsync.scanning import automatic, scan
from configsync.scanning.models import WatchedFolder
from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.hosts import registry

router = Router(tags=["hosts"])


class FoundTrainerOut(Schema):
    """Paths are absolute. What is not known, or lies outside your grants, is null."""

    pid: int | None = Field(description="Null for a Slurm job on another machine")
    command: str | None = Field(description="With secrets masked")
    folder: str | None
    logs: list[str]
    output: str | None
    config: str | None
    commit: str | None
    run: str | None = Field(description="The run that already watches it")
    name: str = Field(description="A name for its run")
    clone: str | None
    branch: str | None
    remote: str | None
    output_folder: str | None = Field(description="Logs that appear in it later are followed too")
    heartbeat: str | None
    slurm_job: str | None
    slurm_state: str | None
    uses_gpu: bool
    notes: list[str]


class ScanOut(Schema):
    trainers: list[FoundTrainerOut]
    notes: list[str] = Field(description="What could not be searched")


class WatchedFolderIn(Schema):
    path: str
    project: str = Field("", description="Of its runs. By default, that of each run's repo")
    tags: list[str] = Field([], description="For its runs")


class WatchedFolderOut(Schema):
    path: str
    project: str | None = Field(None, alias="project.name")
    tags: list[str]
    error: str = Field(description="Why the latest trainer in it could not be watched")


def _listed(trainer: scan.ScannedTrainer) -> dict[str, Any]:
    found, clone = trainer.found, trainer.clone
    texts = {
        "command": trainer.command,
        "config": found.config and found.config.path,
        "run": trainer.run and trainer.run.name,
        "clone": clone and clone.root,
        **{name: clone and getattr(clone, name) for name in ("commit", "branch", "remote")},
        **{
            name: getattr(found, name)
            for name in (
                *("pid", "folder", "output_folder", "output", "heartbeat"),
                *("slurm_job", "slurm_state"),
            )
        },
    }
    others = {"logs": found.logs, "name": trainer.name, "uses_gpu": found.uses_gpu}
    return {name: text or None for name, text in texts.items()} | others | {"notes": trainer.notes}


@router.get("/hosts/{name}/scan", response=ScanOut)
@role_required(Role.OPERATOR)
def scan_host(request: HttpRequest, name: str) -> dict[str, Any]:
    """List the trainers on a host. To watch one, send its `pid` to `POST /runs`."""
    result = scan.scan(registry.named(name), actor=user_of(request))
    return {"trainers": [_listed(each) for each in result.trainers], "notes": result.notes}


@router.get("/hosts/{name}/watched-folders", response=list[WatchedFolderOut])
@role_required(Role.ADMIN)
def list_watched_folders(request: HttpRequest, name: str) -> list[WatchedFolder]:
    return list(registry.named(name).watched_folders.order_by("path"))


@router.post("/hosts/{name}/watched-folders", response={201: WatchedFolderOut})
@role_required(Role.ADMIN)
def add_watched_folder(request: HttpRequest, name: str, body: WatchedFolderIn) -> Status:
    """Watch every trainer that writes its log in this folder, now or later."""
    host = registry.named(name)
    return Status(201, automatic.add_folder(host, **body.dict(), actor=user_of(request)))


@router.delete("/hosts/{name}/watched-folders", response={204: None})
@role_required(Role.ADMIN)
def remove_watched_folder(request: HttpRequest, name: str, path: str) -> Status:
    """The runs that the folder has added stay."""
    automatic.remove_folder(registry.named(name), path, actor=user_of(request))
    return Status(204, None)
