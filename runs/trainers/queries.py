"""Which trainer stands for a run, and what may be shown of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F, Max, Q, QuerySet

from runs.masking import output_masker
from runs.models import Run
from runs.text import first_few
from runs.trainers.last_lines import buried_error
from runs.trainers.models import Link, Search, State, Trainer

# Rows that arrive later than this after an ending are another trainer's.
LATE_ROWS = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class MaskedTrainer:
    """A trainer's own text, with secrets masked."""

    trainer: Trainer
    command: str
    cause: str
    last_lines: list[str]
    other_configs: list[str]

    @property
    def traceback(self) -> list[str]:
        """That of its crash, unless its output ends with it anyway."""
        return buried_error(self.last_lines, self.cause)


def latest_by_run(runs: Iterable[Run]) -> dict[int, Trainer]:
    """For each run that has had a trainer: the oldest living one, or else the last to end.

    While an older trainer lives beside a new one, the values that it read are still in use.
    """
    order = ("run", F("ended_at").desc(nulls_first=True), "started_at", "pk")
    found = Trainer.objects.filter(run__in=runs).order_by(*order).distinct("run")
    return {trainer.run_id: trainer for trainer in found.defer("sealed_last_lines")}


def latest(run: Run) -> Trainer | None:
    return latest_by_run([run]).get(run.pk)


def of_same_process(trainer: Trainer) -> QuerySet[Trainer]:
    """It, and the living trainers of other runs that are the same process or job."""
    identity = {name: getattr(trainer, name) for name in ("pid", "start_ticks", "slurm_job")}
    same = Q(run__host=trainer.run.host_id, ended_at=None, **identity)
    return Trainer.objects.filter(same | Q(pk=trainer.pk))


def is_unproven(trainer: Trainer) -> bool:
    """Whether it was linked by a guess, and the run has had no rows since it started."""
    if trainer.link not in (Link.FOLDER, Link.COMMAND, Link.OUTPUT):
        return False
    run = trainer.run
    ended_at = run.trainers.filter(pk__lt=trainer.pk).aggregate(last=Max("ended_at"))["last"]
    since = ended_at + LATE_ROWS if ended_at else trainer.started_at
    return not run.logs.filter(last_row_at__gte=since).exists()


def state_of(run: Run, trainer: Trainer | None) -> State:
    """A trainer is known to be running only while its host answers."""
    if trainer is None or trainer.superseded_at:
        return State.UNKNOWN
    is_watched = run.host.is_current and not run.archived
    return State(trainer.state) if trainer.state != State.RUNNING or is_watched else State.UNKNOWN


def why_unknown(run: Run, trainer: Trainer | None) -> str:
    """Why the state of the run's trainer is not known, if it is not."""
    return why_unknown_by_run({run: trainer})[run.pk]


def why_unknown_by_run(latest: Mapping[Run, Trainer | None]) -> dict[int, str]:
    unknown = [run.pk for run, each in latest.items() if state_of(run, each) == State.UNKNOWN]
    searches = Search.objects.in_bulk(unknown)
    return {run.pk: _why_unknown(run, each, searches.get(run.pk)) for run, each in latest.items()}


def _why_unknown(run: Run, trainer: Trainer | None, search: Search | None) -> str:
    if state_of(run, trainer) != State.UNKNOWN:
        return ""
    if trainer and not trainer.superseded_at:
        return trainer.cause or f"{run.host.name} is not being read, so the trainer cannot be seen."
    if search is None or run.frozen:
        return "Tailboard has not looked for the trainer" + ("." if run.frozen else " yet.")
    if search.tied:
        return (
            f"These fit the run equally well, so Tailboard cannot tell which is its trainer: "
            f"{first_few(search.tied, 6)}. A process pattern or a Slurm job id settles it."
        )
    return search.error or (
        f"No process of the account on {run.host.name} is known to write this run's log."
    )


def masked(run: Run, trainers: Iterable[Trainer]) -> list[MaskedTrainer]:
    if not (trainers := list(trainers)):
        return []
    mask = output_masker(run)
    return [
        MaskedTrainer(
            trainer,
            command=mask(" ".join(" ".join(trainer.arguments).split())),
            cause=mask(trainer.cause),
            last_lines=mask("\n".join(trainer.last_lines)).splitlines(),
            other_configs=[mask(path) for path in trainer.other_configs],
        )
        for trainer in trainers
    ]
