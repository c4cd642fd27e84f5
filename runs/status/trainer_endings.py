"""Decides how each trainer ended, and opens and resolves the incident of a crash or an ending."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind, pulse_of
from runs.models import Run
from runs.series.models import Head
from runs.series.rows import latest_rows
from runs.series.summary import Summary, summaries
from runs.status import step_budget
from runs.tailing.models import RunFolder
from runs.text import counted, duration, figure
from runs.trainers import endings, last_lines, queries, stored_output
from runs.trainers.endings import HostEvidence, Outcome, Steps
from runs.trainers.models import Link, Search, State, StopPurpose, Trainer, seal

_KINDS = {State.CRASHED: Kind.CRASHED, State.ENDED: Kind.ENDED}
_KEPT_LINES = 200
_MAILED_LINES = 15
_POINTER = re.compile(r"(\[\w+\]:)? +[~^]+")
_STRIDE_ROWS = 20
# Time for the last rows to be read, and for a trainer that was restarted at once to be found.
_GRACE = timedelta(seconds=2)
# A watched folder is listed at least once in this many of its host's intervals.
_LISTING_INTERVALS = 4
# On NFS, a job's last rows can arrive a minute after its ending.
_LATE_ROWS_OF_JOB = timedelta(seconds=75)
# How long to wait for such rows, where a trainer was linked only by its folder.
_DOUBT = timedelta(seconds=8)
# A trainer that comes back must run at least this long to show that it is in no crash loop.
_LEAST_RECOVERY = timedelta(seconds=15)
_LONGEST_RECOVERY = timedelta(minutes=10)
_SHORT_RUN = timedelta(seconds=30)
_LOOP_WINDOW = timedelta(hours=1)


def conclude_gone(reopen: Callable[[Run], None]) -> None:
    """Give a state to each trainer that has been found gone.

    `reopen` is for a finished run that turns out to have crashed, so that it can have an incident.
    """
    gone = Trainer.objects.filter(state=State.RUNNING, ended_at__lte=timezone.now() - _GRACE)
    for trainer in gone.select_related("run__host").order_by("ended_at"):
        run, evidence = trainer.run, HostEvidence(**trainer.host_evidence)
        steps = _steps(run, summaries([run])[run.pk], trainer.script_arguments)
        if trainer.last_step is not None and trainer.last_step > (steps.last or 0):
            # The log now ends with the rows of a trainer that started again from an earlier step.
            steps = replace(steps, last=trainer.last_step, stride=1)
        lines, evidence = _own_lines(trainer, evidence)
        folder = RunFolder.objects.filter(run=run).first()
        finished_by = folder.layout.finished_by if folder else ""
        outcome = endings.decide(evidence, last_lines.read(lines), steps, finished_by)
        if trainer.stop_purpose:
            # A trainer may answer SIGTERM with a traceback, or with its usual closing line.
            outcome = Outcome(State.ENDED, trainer.stop_cause, trainer.get_stop_purpose_display())
        elif folder and outcome.state == State.ENDED and _awaits_listing(trainer):
            continue
        is_unexplained = outcome.state == State.ENDED and not outcome.summary
        if is_unexplained and trainer.link == Link.FOLDER and not run.frozen:
            # The link was a guess. If rows keep coming, this was some other program.
            if _is_written_since(run, trainer):
                outcome = Outcome(State.UNKNOWN, "Rows kept arriving after its process was gone.")
            elif trainer.ended_at and timezone.now() < trainer.ended_at + _DOUBT:
                continue
        if outcome.state == State.CRASHED or run.frozen or _has_read_logs(trainer, evidence):
            with transaction.atomic():
                if outcome.state == State.CRASHED and evidence.is_failed_job:
                    reopen(run)
                _conclude(trainer, outcome, lines, steps)


def conclude_unseen(run: Run, summary: Summary, *, has_reached_budget: bool) -> Trainer | None:
    """Record how a silent run ended, if its own files show it, although no trainer was seen."""
    folder = RunFolder.objects.filter(run=run).first()
    finished_by = folder.layout.finished_by if folder else ""
    checked = f"{summary.rows} {stored_output.newest_id(run)} {has_reached_budget} {finished_by}"
    if not Search.objects.filter(run=run).exclude(checked=checked).update(checked=checked):
        return None
    previous = queries.latest(run)
    lines = stored_output.last_lines(run, after=previous.output_line if previous else 0)
    steps = _steps(run, summary, ())
    outcome = endings.decide_unseen(last_lines.read(lines), steps, finished_by)
    if outcome is None and has_reached_budget and steps.budget:
        outcome = endings.at_budget(steps.budget)
    return _record_unseen(run, outcome, lines, steps) if outcome else None


def conclude_short_run(run: Run, summary: Summary) -> Trainer | None:
    """A sweep's run that came and went between two searches has not stalled: it is over."""
    search = Search.objects.filter(run=run, error="").first()
    alive_at = pulse_of(run).alive_at
    if not (run.group_id and search and alive_at) or search.tied or run.trainers.exists():
        return None
    seen = Trainer.objects.filter(run__group=run.group_id, seen_at__isnull=False)
    if alive_at - run.created_at > _SHORT_RUN and not seen.exists():
        return None
    cause = "It stopped writing before Tailboard saw its trainer, so how it ended is not known."
    return _record_unseen(run, Outcome(State.UNKNOWN, cause), (), Steps(summary.step))


@transaction.atomic
def _record_unseen(
    run: Run, outcome: Outcome, lines: Sequence[str], steps: Steps
) -> Trainer | None:
    list(Run.objects.select_for_update(no_key=True).filter(pk=run.pk).only("pk"))
    if run.trainers.filter(superseded_at=None).filter(Q(ended_at=None) | Q(link=Link.UNSEEN)):
        return None
    written_at = _written_at(run)
    trainer = Trainer.objects.create(
        run=run,
        link=Link.UNSEEN,
        started_at=run.created_at,
        ended_at=timezone.now(),
        host_evidence=asdict(HostEvidence(log_time=written_at.timestamp() if written_at else None)),
        output_line=stored_output.newest_id(run),
    )
    _conclude(trainer, outcome, lines, steps)
    return trainer


def expect_stop(trainers: QuerySet[Trainer], purpose: StopPurpose, cause: str) -> None:
    """Call it before the trainers are told to stop, so that their ending is no incident."""
    trainers.filter(ended_at=None).update(stop_purpose=purpose, stop_cause=cause)


def stop_expecting(trainers: QuerySet[Trainer]) -> None:
    """The stop or the restart was given up, so an ending is a loss after all."""
    for trainer in trainers.exclude(stop_purpose="").select_for_update(no_key=True):
        Trainer.objects.filter(pk=trainer.pk).update(stop_purpose="", stop_cause="")
        if trainer.is_over and queries.latest(trainer.run) == trainer:
            incidents.sync(Kind.ENDED, trainer.run, [_problem(trainer)])


def check_recoveries(runs: Sequence[Run], latest: dict[int, Trainer]) -> None:
    """Notice the runs that are training again after an ending, and resolve their incidents."""
    still_open = Incident.objects.filter(kind__in=_KINDS.values(), resolved_at=None)
    with_incident = set(still_open.values_list("run", flat=True))
    for run in runs:
        trainer = latest.get(run.pk)
        if trainer and trainer.is_over and _is_written_since(run, trainer):
            trainer.superseded_at = timezone.now()
            Trainer.objects.filter(pk=trainer.pk).update(superseded_at=trainer.superseded_at)
        if run.pk in with_incident and (trainer is None or _has_recovered(run, trainer)):
            note = f"{trainer.label} is training now." if trainer and not trainer.ended_at else ""
            for kind in _KINDS.values():
                incidents.sync(kind, run, [], Ending(note or "The run is writing rows again."))


@transaction.atomic
def _conclude(trainer: Trainer, outcome: Outcome, lines: Sequence[str], steps: Steps) -> None:
    fields = {
        "state": outcome.state,
        "summary": outcome.summary,
        "last_step": steps.last,
        "sealed_cause": seal([outcome.cause]),
        "sealed_last_lines": seal(_kept(lines, outcome.cause)),
    }
    undecided = Trainer.objects.filter(pk=trainer.pk, state=State.RUNNING)
    if not undecided.filter(stop_purpose=trainer.stop_purpose).update(**fields):
        return
    for name, value in fields.items():
        setattr(trainer, name, value)
    run = trainer.run
    living = list(run.trainers.living())
    # When one of two trainers goes, or a trainer is simply restarted, the run has lost nothing.
    had_twin = any(trainer.seen_at and each.started_at < trainer.seen_at for each in living)
    if outcome.state not in _KINDS or had_twin or (living and outcome.state == State.ENDED):
        return
    if trainer.stop_purpose:
        return
    if outcome.state == State.ENDED and incidents.open_of(Kind.CRASHED, run).exists():
        return
    incidents.sync(_KINDS[outcome.state], run, [_problem(trainer)])
    if outcome.state == State.CRASHED:
        incidents.sync(Kind.ENDED, run, [], Ending("The trainer has crashed since.", fixed=False))


def _kept(lines: Sequence[str], cause: str) -> list[str]:
    last, traceback = list(lines[-_KEPT_LINES:]), last_lines.buried_error(lines, cause)
    return (
        last if last_lines.buried_error(last, cause) or not traceback else [*traceback, "…", *last]
    )


def _problem(trainer: Trainer) -> Problem:
    run = trainer.run
    (shown,) = queries.masked(run, [trainer])
    lines = [shown.cause, _when(trainer)]
    if (count := len(_recent_crashes(run))) > 1 and trainer.state == State.CRASHED:
        lines.append(f"It has crashed {count} times in the last hour.")
    if traceback := _mailed(shown.traceback):
        lines += ["Its traceback ends with:", *traceback]
    elif printed := _mailed(shown.last_lines):
        lines += [f"The last {counted(len(printed), 'line')} of its output:", *printed]
    elif not (trainer.output_path or trainer.error_path or run.output_path):
        lines.append(
            "Its output went to no file, so Tailboard could not read it. To keep it, start the "
            "trainer as in `python -u train.py 2>&1 | tee -a train.log`."
        )
    return Problem(trainer.title, lines, run.get_absolute_url(), since=trainer.ended_at)


def _mailed(lines: Sequence[str]) -> list[str]:
    """A message keeps no indentation, so a traceback's `~~^~~` would point at nothing."""
    kept = [line for line in lines if line.strip() and not _POINTER.fullmatch(line)]
    return kept[-_MAILED_LINES:]


def _when(trainer: Trainer) -> str:
    step = trainer.last_step
    rows = "It had written no rows." if step is None else f"Its last step was {figure(step)}."
    if not (trainer.seen_at and trainer.ended_at):
        return f"Tailboard never saw it running. {rows}"
    life = duration(trainer.life.total_seconds())
    unseen = trainer.ended_at - trainer.seen_at
    if unseen > timedelta(minutes=3):
        return (
            f"{trainer.label} had run for {life} when Tailboard last saw it, "
            f"{duration(unseen.total_seconds())} before it found it gone. {rows}"
        )
    return f"{trainer.label} ran on {trainer.run.host.name} for {life}. {rows}"


def _own_lines(trainer: Trainer, evidence: HostEvidence) -> tuple[list[str], HostEvidence]:
    """The output of this life, from a file that earlier and later lives may also have written."""
    run, lines = trainer.run, trainer.last_lines
    overwritten = stored_output.overwritten_lines(run, after=trainer.output_line)
    if last_lines.read(overwritten).failure and not last_lines.read(lines).failure:
        return overwritten, replace(evidence, error_time=None)
    earlier = run.trainers.filter(ended_at__lt=trainer.ended_at).order_by("ended_at").last()
    if earlier is None or not (ending := earlier.last_lines[-3:]):
        return lines, evidence
    if evidence.error_time == earlier.host_evidence.get("error_time") and lines[-3:] == ending:
        return [], evidence
    ends = range(len(lines) - 1, len(ending) - 1, -1)
    return lines[next((at for at in ends if lines[at - len(ending) : at] == ending), 0) :], evidence


def _steps(run: Run, summary: Summary, arguments: Sequence[str]) -> Steps:
    heads = Head.objects.filter(log__run=run, rows__gt=0).select_related("log").order_by("log")
    leading = min(heads.only("first_x", "log"), key=lambda h: not h.log.step_key, default=None)
    if leading is None or summary.step is None:
        return Steps()
    rows = latest_rows(run, count=_STRIDE_ROWS)
    earlier = [row.step for row in rows if row.log_id == leading.pk and row.step < summary.step]
    from_flags = step_budget.from_arguments(arguments, leading.log.step_key)
    return Steps(
        last=summary.step,
        stride=summary.step - max(earlier, default=summary.step - 1),
        counts_from_zero=leading.first_x == 0,
        budget=from_flags or summary.step_budget,
    )


def _written_at(run: Run) -> datetime | None:
    return max(filter(None, (log.modified_at for log in run.logs.all())), default=None)


def _awaits_listing(trainer: Trainer) -> bool:
    """A library's record of the end is read only when the run's folder is next listed."""
    assert trainer.ended_at
    wait = _GRACE + timedelta(seconds=_LISTING_INTERVALS * trainer.run.host.interval_seconds)
    return timezone.now() < trainer.ended_at + wait


def _has_read_logs(trainer: Trainer, evidence: HostEvidence) -> bool:
    run, now = trainer.run, timezone.now()
    assert trainer.ended_at
    if any(log.progress is not None and not (log.closed or log.error) for log in run.logs.all()):
        return False
    if run.host.polled_at and run.host.polled_at > trainer.ended_at + _GRACE:
        return True
    written_at = _written_at(run)
    has_polled = now - trainer.ended_at > timedelta(seconds=run.host.interval_seconds + 1)
    return has_polled and (written_at.timestamp() if written_at else 0) >= (evidence.log_time or 0)


def _is_written_since(run: Run, trainer: Trainer) -> bool:
    late = _LATE_ROWS_OF_JOB if trainer.slurm_job else queries.LATE_ROWS
    log_time = trainer.host_evidence.get("log_time") or 0
    return any(
        log.last_row_at > trainer.ended_at + late and log.modified_at.timestamp() > log_time + 0.001
        for log in run.logs.all()
        if log.last_row_at and log.modified_at and trainer.ended_at
    )


def _recent_crashes(run: Run) -> list[Trainer]:
    recent = run.trainers.filter(state=State.CRASHED, ended_at__gt=timezone.now() - _LOOP_WINDOW)
    return list(recent.order_by("ended_at").defer("sealed_last_lines"))


def _has_recovered(run: Run, trainer: Trainer) -> bool:
    """A crash loop stays one incident: its trainers do not get further than those before them."""
    if (trainer.ended_at and not trainer.superseded_at) or not run.host.is_current:
        return False
    if not trainer.superseded_at and queries.is_unproven(trainer):
        return False
    if not (crashes := _recent_crashes(run)) or not incidents.open_of(Kind.CRASHED, run).exists():
        return True
    alive_at = pulse_of(run).alive_at
    began_at = trainer.superseded_at or trainer.started_at
    age = ((alive_at or began_at) if trainer.superseded_at else timezone.now()) - began_at
    if age >= min(max(2 * max(each.life for each in crashes), _LEAST_RECOVERY), _LONGEST_RECOVERY):
        return True
    step, crash_step = summaries([run])[run.pk].step, crashes[-1].last_step
    is_further = step is not None and (crash_step is None or step > crash_step)
    return len(crashes) == 1 and age >= _LEAST_RECOVERY and is_further
