"""Checks that a Slurm job is a run's own, before it is cancelled or requeued."""

from runs.errors import TailboardError
from runs.hosts import slurm
from runs.hosts.restrictions import all_folders
from runs.hosts.slurm import Job
from runs.remote.files import Files
from runs.remote.restricted import folder_holding
from runs.trainers.models import Trainer


def of_trainer(files: Files, trainer: Trainer) -> Job:
    """The job as it is now, if it is the account's own and works in the run's folder."""
    run, label = trainer.run, trainer.label
    found = [job for job in slurm.own_jobs(files) if job.belongs_to(trainer.slurm_job)]
    if not found:
        raise TailboardError(
            f"Slurm does not list job {trainer.slurm_job} as one of this account's. It is another "
            "account's, or Slurm has forgotten it and it must be submitted again."
        )
    if found[0].id != trainer.slurm_job or found[1:]:
        raise TailboardError(
            f"{label} has several tasks, and which of them trains {run.name} is not known. Give "
            f"the run the id of its own task, such as {found[0].id}."
        )
    job = found[0]
    paths = [*run.logs.values_list("path", flat=True), *filter(None, [run.output_path])]
    folder, *real = (
        p if isinstance(p, str) else "" for p in files.resolve_many([job.folder, *paths])
    )
    is_known, granted = job.folder.startswith("/") and len(folder) > 1, all_folders(run)
    holds_files = is_known and any(folder_holding(path, [folder]) for path in real)
    if not holds_files or (granted and not folder_holding(folder, granted)):
        raise TailboardError(
            f"{label} does not work in the folder of {run.name}, so it may be another run's job. "
            "Tailboard leaves it alone."
        )
    return job


def is_same_life(job: Job, trainer: Trainer) -> bool:
    """A job that is requeued waits, and then starts again, under the same id."""
    return job.state not in slurm.QUEUED and job.start_time == trainer.start_ticks
