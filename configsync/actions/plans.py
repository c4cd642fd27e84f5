"""Works out what a stop or a restart would do. The preview and the request both use this."""

import json
import posixpath
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from configsync.actions import cautions, jobs, processes, queries
from configsync.actions import launch as launches
from configsync.actions.cautions import Caution
from configsync.actions.launch import Launch, LaunchText
from configsync.actions.models import ACTING, Action, ActionKind
from configsync.pushes.proposals import Proposal
from runs import crypto
from runs.accounts.models import User
from runs.discovery import programs
from runs.discovery.procfs import is_launch_variable
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts import slurm
from runs.hosts.connections import connect_to_change
from runs.masking import output_masker
from runs.models import Run
from runs.remote.files import FileError, Files, HostError
from runs.text import duration
from runs.trainers import queries as trainers
from runs.trainers.models import State, Trainer

USUAL_WAIT_SECONDS = 60
MAX_WAIT_SECONDS = 3600
_OWN_OUTPUT = "tailboard-output.log"
_MAY_NOT_RESUME = (
    "Tailboard cannot know whether this command resumes from a checkpoint. If it starts afresh, "
    "it may overwrite the run's checkpoints."
)


class LaunchRefused(TailboardError):
    """The command cannot be run as it stands. An admin can correct `text` and try again."""

    def __init__(self, cause: TailboardError, text: LaunchText) -> None:
        super().__init__(str(cause))
        self.text = text


@dataclass(frozen=True, slots=True)
class Options:
    wait_seconds: int = USUAL_WAIT_SECONDS
    kill: bool = False
    # An admin's changes to what the process showed.
    edits: LaunchText = field(default_factory=LaunchText)
    # An armed restart repeats an earlier one's launch, in place of the process's own.
    launch: Launch | None = None
    # It is written before the trainer is stopped.
    push: Proposal | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    kind: str
    trainer: Trainer
    options: Options
    is_running: bool
    launch: Launch | None
    cautions: list[Caution]

    @property
    def run(self) -> Run:
        return self.trainer.run

    @property
    def basis(self) -> str:
        """A digest of everything but the wait and SIGKILL, which are chosen beside the preview."""
        trainer, push = self.trainer, self.options.push
        parts = [
            *(self.kind, self.run.host.identity, trainer.pk, trainer.pid, trainer.start_ticks),
            *(trainer.slurm_job, self.launch and asdict(self.launch), push and push.digest),
        ]
        return crypto.digest(json.dumps(parts, sort_keys=True).encode())

    @property
    def digest(self) -> str:
        return digest_of(self.basis, self.options)

    @property
    def text(self) -> LaunchText | None:
        return launches.as_text(self.launch, output_masker(self.run)) if self.launch else None

    @property
    def warnings(self) -> list[str]:
        return [each.sentence for each in self.cautions]

    @property
    def steps(self) -> list[str]:
        """What would be done, in order, with no secret in it."""
        wait, kill = duration(self.options.wait_seconds), self.options.kill
        then = "If it is still there, send it SIGKILL" if kill else "Never send it SIGKILL"
        return self._steps(f"Wait up to {wait} for it to exit. {then}.")

    @property
    def outline(self) -> list[str]:
        """The steps, for a form in which the wait and SIGKILL are still to be chosen."""
        return self._steps("Wait for it to exit.")

    def _steps(self, wait: str) -> list[str]:
        push, job, host = self.options.push, self.trainer.slurm_job, self.run.host.name
        steps = [f"Write the new values to {push.config.path}."] if push else []
        if job and self.kind == ActionKind.STOP:
            return [f"Run `scancel {job}` on {host}. Slurm sends SIGTERM, and later SIGKILL."]
        if job:
            return [*steps, f"Run `scontrol requeue {job}` on {host}, which runs its script again."]
        if self.is_running:
            steps += [f"Send SIGTERM to {self.trainer.label.lower()} on {host}.", wait]
        if self.kind == ActionKind.RESTART:
            once = "Once it is gone, start" if self.is_running else "Start"
            steps.append(
                f"{once} the command on {host}, detached, and append its output. Of the old "
                "trainer's environment, it gets only the variables that are shown here."
            )
        return steps


def digest_of(basis: str, options: Options) -> str:
    return crypto.digest(json.dumps([basis, options.wait_seconds, options.kill]).encode())


def plan(run: Run, kind: str, options: Options, *, actor: User | None = None) -> Plan:
    """This reads the host, so call it in no transaction. Only an admin `actor` may edit."""
    if not 1 <= options.wait_seconds <= MAX_WAIT_SECONDS:
        raise TailboardError(f"The time to wait must be from 1 to {MAX_WAIT_SECONDS} seconds.")
    trainer = linked_trainer(run)
    if busy := Action.objects.filter(trainer=trainer, state__in=ACTING).first():
        raise Conflict(f"{busy.title} of this trainer is under way. Wait for its outcome.")
    with connect_to_change(run.host) as files:
        if trainer.slurm_job:
            is_running, launch = _job_is_running(files, trainer, options), None
        else:
            is_running = bool(processes.of_trainer(files, trainer))
            launch = _launch(files, trainer, options, actor) if kind == ActionKind.RESTART else None
        if kind == ActionKind.STOP and not is_running:
            raise Conflict(f"{trainer.label} is not running, so there is nothing to stop.")
        found = cautions.about_link(trainer) if is_running else []
        if kind == ActionKind.RESTART:
            found = [*_about_resuming(trainer, launch), *found, *_about_push(options.push)]
            pushed = [change.key for change in options.push.plan.changes] if options.push else []
            found += cautions.about_restart(files, trainer, pushed)
    return Plan(kind, trainer, options, is_running, launch, found)


def linked_trainer(run: Run) -> Trainer:
    """The run's latest trainer, unless there is any doubt about which that is."""
    if run.archived:
        raise TailboardError(f"{run.name} is archived. Bring it back first.")
    trainer = trainers.latest(run)
    if trainer is None or trainers.state_of(run, trainer) == State.UNKNOWN:
        why = trainers.why_unknown(run, trainer)
        raise TailboardError(f"Tailboard does not know the trainer of {run.name}. {why}")
    if len(living := list(run.trainers.living())) > 1:
        labels = ", ".join(each.label.lower() for each in living)
        raise TailboardError(
            f"{run.name} has several trainers ({labels}), and Tailboard does not guess which to "
            "stop. End the wrong one on the host."
        )
    if living and trainers.is_unproven(trainer) and not queries.started(trainer):
        raise TailboardError(
            f"{trainer.label} may not be the trainer of {run.name}: it is linked only because "
            f"{trainer.get_link_display()}, and the run has had no row since it started."
        )
    trainer.run = run
    return trainer


def _job_is_running(files: Files, trainer: Trainer, options: Options) -> bool:
    if options.kill or options.edits != LaunchText():
        raise TailboardError(
            f"{trainer.label} is stopped and started by Slurm, which runs the job's own script "
            "and sends SIGKILL by itself. Leave out the command and the option to kill."
        )
    job = jobs.of_trainer(files, trainer)
    if not jobs.is_same_life(job, trainer):
        raise TailboardError(
            f"{trainer.label} has been put back in the queue since Tailboard saw it running, and "
            f"is now {slurm.describe_state(job.state)}. Try again once it is shown as running."
        )
    return job.state not in slurm.ENDED


def _launch(files: Files, trainer: Trainer, options: Options, actor: User | None) -> Launch:
    launch, mask = options.launch or _launch_of(files, trainer), output_masker(trainer.run)
    try:
        edited = launches.edited(launch, options.edits, mask)
        if edited != launch and not (actor and actor.is_admin):
            raise Forbidden("Only an admin can change the command, folder, variables or output.")
        if not edited.output:
            path = posixpath.join(edited.folder, _OWN_OUTPUT)
            edited = replace(edited, output=path, error_output=path)
        is_one_rank = trainer.variables.get("WORLD_SIZE", "1") != "1"
        if is_one_rank and edited.arguments == trainer.arguments:
            raise TailboardError(
                "The trainer's ranks were started one by one, and this command would start only "
                "one of them. An admin can type in the script or launcher that starts them all."
            )
        launches.check(edited)
        processes.check_startable(files, edited)
    except (Forbidden, HostError):
        raise
    except TailboardError as cause:
        typed = {name: text for name, text in asdict(options.edits).items() if text is not None}
        raise LaunchRefused(cause, replace(launches.as_text(launch, mask), **typed)) from None
    return edited


def _launch_of(files: Files, trainer: Trainer) -> Launch:
    variables = {name: text for name, text in trainer.variables.items() if is_launch_variable(name)}
    folder = _start_folder(files, trainer, trainer.variables.get("PWD", ""))
    output = trainer.output_path
    if not output and trainer.run.output_path:
        with suppress(FileError):
            output = files.resolve(trainer.run.output_path)
    return Launch(trainer.arguments, folder, variables, output, trainer.error_path or output)


def _start_folder(files: Files, trainer: Trainer, pwd: str) -> str:
    """A trainer can leave the folder where it was started, as Hydra's do. Its script stays there.

    `PWD` alone does not show that: a program that starts a trainer elsewhere passes its own on.
    """

    def holds(folder: str, name: str) -> bool:
        with suppress(FileError):
            return bool(files.stat(posixpath.join(folder, name)))
        return False

    if not (pwd and trainer.script_arguments) or pwd == trainer.folder:
        return trainer.folder
    script, *words = programs.invocation(trainer.script_arguments)
    module = script.partition(".")[0]
    for name in [script, module, f"{module}.py", *(each.rpartition("=")[2] for each in words[:20])]:
        if name and holds(pwd, name) != holds(trainer.folder, name):
            return pwd if holds(pwd, name) else trainer.folder
    return trainer.folder


def _about_resuming(trainer: Trainer, launch: Launch | None) -> list[Caution]:
    earlier = queries.last_seen_to_start(trainer.run, launch, trainer.slurm_job)
    seen = "resumed" if earlier and earlier.resumed else "seemed to start afresh"
    then = f" In {earlier.subject}, it {seen}." if earlier else ""
    overwrites = "Slurm overwrites the job's output file, unless the job has `--open-mode=append`."
    return [Caution(_MAY_NOT_RESUME + then), *([Caution(overwrites)] if trainer.slurm_job else [])]


def _about_push(push: Proposal | None) -> list[Caution]:
    return [Caution(each) for each in push.warnings_for(with_restart=True)] if push else []
