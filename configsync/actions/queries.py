"""Reading stops and restarts."""

from django.db.models import QuerySet

from configsync.actions.launch import Launch, LaunchText, as_text
from configsync.actions.models import Action, ActionKind, ActionState
from runs.audit.models import AuditEvent
from runs.audit.search import mask_events
from runs.errors import NotFound
from runs.masking import output_masker
from runs.models import Run
from runs.text import sanitize
from runs.trainers.models import Trainer


def detailed() -> QuerySet[Action]:
    related = ("run__host", "trainer", "new_trainer", "requested_by", "approved_by", "arming")
    return Action.objects.select_related(*related)


def listed(*, run: str = "", state: str = "") -> QuerySet[Action]:
    """The actions that match the filters, newest first."""
    wanted = {"run__name": run, "state": state}
    return detailed().filter(**{name: sanitize(text) for name, text in wanted.items() if text})


def get_action(number: int) -> Action:
    if (action := detailed().filter(pk=number).first()) is None:
        raise NotFound(f"There is no stop or restart {number}.")
    return action


def waiting_count() -> int:
    return Action.objects.filter(state=ActionState.REQUESTED).count()


def timeline(action: Action) -> list[AuditEvent]:
    events = list(AuditEvent.objects.filter(subject=action.subject).order_by("id"))
    mask_events(events)
    return events


def launch_text(action: Action) -> LaunchText | None:
    return as_text(action.launch, output_masker(action.run)) if action.launch else None


def started(trainer: Trainer) -> bool:
    """Whether a restart started this very process."""
    same = {"started_pid": trainer.pid, "started_ticks": trainer.start_ticks}
    return bool(trainer.pid) and Action.objects.filter(run=trainer.run_id, **same).exists()


def judged_restarts(run: Run) -> QuerySet[Action]:
    """Those that were seen to resume or to start afresh, newest first."""
    return detailed().filter(run=run, kind=ActionKind.RESTART, resumed__isnull=False)


def last_seen_to_start(run: Run, launch: Launch | None, slurm_job: str) -> Action | None:
    """The latest such restart with this command, or of this job."""
    same = judged_restarts(run).filter(slurm_job=slurm_job)
    return next((each for each in same if each.launch == launch), None)
