"""Evidence: what a run's metrics and output show about the values that its trainer uses."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router, Schema, Status

from configsync.evidence import processes, queries
from configsync.evidence.models import Start
from configsync.evidence.results import Effect, Streak
from configsync.reporting import rule_suggestions
from configsync.reporting.rule_suggestions import Suggestion
from dashboard.access import get_run, role_required, user_of
from dashboard.queries import evidence
from runs.accounts.models import Role
from runs.models import Run
from runs.trainers import queries as trainers
from runs.trainers.models import Search

router = Router(tags=["evidence"])


class RuleVerdict(Schema):
    name: str
    repo: str
    live: str
    expect: str
    sentence: str


class TrainerStart(Schema):
    at: datetime
    recorded_by: str


class ProcessPattern(Schema):
    pattern: str = ""


class Trainer(Schema):
    pid: int
    identity: str
    command: str
    folder: str
    other_configs: list[str]


class TrainerProcesses(ProcessPattern):
    trainers: list[Trainer] | None = None
    error: str = ""


class Bound(Schema):
    """A config value that limits a metric, to draw on its chart."""

    metric: str
    operator: str
    key: str
    repo: float | None
    live: float | None


class RunEvidence(Schema):
    current: bool
    evidence: list[RuleVerdict]
    in_effect: dict[str, Effect]
    bounds: list[Bound]
    alerts: list[Streak]
    gate: list[str]
    suggestions: list[Suggestion]
    process: TrainerProcesses
    start: TrainerStart | None


@router.get("/runs/{name}/evidence", response=RunEvidence)
def get_evidence(request: HttpRequest, name: str) -> dict[str, Any]:
    """Which values the trainer uses, according to its own metrics and output.

    If `current` is false, this may be out of date.
    """
    run = get_run(name)
    reviewed = evidence.of_run(run)
    return {
        "current": queries.is_current(run),
        "evidence": reviewed.to_json(),
        "in_effect": queries.in_effect(run),
        "bounds": queries.bounds(run),
        "alerts": queries.streaks(run),
        "gate": reviewed.problems(),
        "suggestions": rule_suggestions.from_evidence(run),
        "process": _process(run),
        "start": processes.latest_start(run),
    }


@router.post("/runs/{name}/restarts", response={201: TrainerStart})
@role_required(Role.OPERATOR)
def record_restart(request: HttpRequest, name: str) -> Status[Start]:
    """Record that the trainer has just been restarted with the config that is on the host now."""
    return Status(201, processes.record_restart(get_run(name), actor=user_of(request)))


@router.put("/runs/{name}/process", response=TrainerProcesses)
@role_required(Role.ADMIN)
def set_process_pattern(request: HttpRequest, name: str, body: ProcessPattern) -> dict[str, Any]:
    """Set a regular expression that matches the trainer's command line.

    With an empty pattern, Tailboard finds the trainer by itself.
    """
    run = get_run(name)
    processes.set_pattern(run, body.pattern, actor=user_of(request))
    return _process(run)


def _process(run: Run) -> dict[str, Any]:
    search = Search.objects.filter(run=run).first()
    living = [
        {
            "pid": each.trainer.pid,
            "identity": f"{each.trainer.pid}@{each.trainer.start_ticks}",
            "command": each.command,
            "folder": each.trainer.folder,
            "other_configs": each.other_configs,
        }
        for each in trainers.masked(run, run.trainers.living().exclude(pid=None))
    ]
    return {
        "pattern": processes.pattern_of(run),
        "trainers": living if living or search else None,
        "error": search.error if search else "",
    }
