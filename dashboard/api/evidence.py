from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router, Schema, Status

from configsync.evidence import effects, gate, processes, suggesting
from configsync.evidence.models import ProcessWatch, Start
from configsync.evidence.processes import Trainer
from configsync.evidence.results import Bound, Effect, Streak
from configsync.evidence.suggesting import Suggestion
from dashboard.access import role_required, run_named, user_of
from runs.accounts.models import Role
from runs.models import Run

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


class TrainerProcesses(ProcessPattern):
    trainers: list[Trainer] | None = None
    error: str = ""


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
    """What the trainer's own output says is in effect. Unless `current`, it may be out of date."""
    run = run_named(name)
    return {
        "current": effects.is_current(run),
        "evidence": gate.evidence_json(run),
        "in_effect": effects.in_effect(run),
        "bounds": effects.bounds(run),
        "alerts": effects.streaks(run),
        "gate": gate.problems(run),
        "suggestions": suggesting.suggestions(run),
        "process": _process(run),
        "start": run.starts.order_by("at").last(),
    }


@router.post("/runs/{name}/restarts", response={201: TrainerStart})
@role_required(Role.OPERATOR)
def record_restart(request: HttpRequest, name: str) -> Status[Start]:
    """Record that the trainer has just been restarted on its present config."""
    return Status(201, processes.record_restart(run_named(name), actor=user_of(request)))


@router.put("/runs/{name}/process", response=TrainerProcesses)
@role_required(Role.ADMIN)
def set_process_pattern(request: HttpRequest, name: str, body: ProcessPattern) -> ProcessWatch:
    """A regular expression that finds the trainer's command line. An empty one stops looking."""
    run = run_named(name)
    processes.set_pattern(run, body.pattern, actor=user_of(request))
    return _process(run)


def _process(run: Run) -> ProcessWatch:
    return ProcessWatch.objects.filter(run=run).first() or ProcessWatch()
