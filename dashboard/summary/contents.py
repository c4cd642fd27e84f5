"""What a summary holds: what waits for a person, what ended and why, and what is best."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from configsync.actions import approvals as action_approvals
from configsync.actions import queries as actions
from configsync.actions.models import Action
from configsync.pushes import approvals as push_approvals
from configsync.pushes import queries as pushes
from configsync.pushes.models import Push
from configsync.trials import service as trials
from dashboard.queries import run_status
from dashboard.queries.selection import Selection
from dashboard.queries.table import rows
from dashboard.queries.table.best import best_of
from runs.accounts.models import User
from runs.alerts import incident_actions
from runs.errors import TailboardError
from runs.groups.service import get_group
from runs.models import Run
from runs.series.direction import better_direction
from runs.series.summary import Summary as Progress
from runs.series.summary import summaries
from runs.text import counted, duration, figure, first_few, number, one_line
from runs.trainers import queries as trainers
from runs.trainers.models import State, Trainer

MAX_HOURS = 24 * 366
# Masking a cause reads its run's secrets, which is slow for thousands of runs.
_MOST_CAUSES = 100
_FAILURES_FIRST = [State.CRASHED, State.ENDED]


@dataclass(frozen=True, slots=True)
class Entry:
    # The run, host or group that it is about.
    name: str
    text: str
    # The path of its page.
    link: str

    @property
    def line(self) -> str:
        return one_line(f"{self.name}: {self.text}")


@dataclass(frozen=True, slots=True)
class Waiting(Entry):
    # push, stop or restart; or trial, where a push did not pass its trial and is still in place
    kind: str
    # For a trial, that of its push.
    id: int
    may_decide: bool


@dataclass(frozen=True, slots=True)
class OpenIncident(Entry):
    id: int
    kind: str


@dataclass(frozen=True, slots=True)
class Ending(Entry):
    # completed, crashed, ended, stopped (on request), or finished (no trainer is known to be over)
    state: str
    cause: str
    # When Tailboard found that it was over.
    at: datetime


@dataclass(frozen=True, slots=True)
class Summary:
    since: datetime
    headline: str
    waiting: list[Waiting]
    incidents: list[OpenIncident]
    ended: list[Ending]
    best: list[Entry]
    unfinished: list[Entry]

    @property
    def parts(self) -> list[tuple[str, Sequence[Entry]]]:
        """Those that are not empty, each under its heading."""
        parts: dict[str, Sequence[Entry]] = {
            "Waiting for a decision": self.waiting,
            "Open incidents": self.incidents,
            "Best": self.best,
            "Ended": self.ended,
            "Not finished": self.unfinished,
        }
        return [(heading, entries) for heading, entries in parts.items() if entries]


def summarize(user: User, hours: float, *, project: str = "", group: str = "") -> Summary:
    """What waits and what is open are listed however old they are. Archived runs are left out."""
    if not 0 < hours <= MAX_HOURS:
        raise TailboardError("A summary covers more than 0 hours, and at most a year.")
    since = timezone.now() - timedelta(hours=hours)
    if group:
        get_group(group)
    runs = Selection(project=project, group=group).runs().select_related("host", "group", "project")
    waiting = _requests(user, runs) + _undecided_trials(user, runs)
    incidents = _open_incidents(runs if project or group else None)
    ended, unfinished = _endings(runs, since), _unfinished(runs)
    has_news = Q(logs__last_row_at__gte=since) | Q(name__in={each.name for each in ended})
    best = list(_best(runs.filter(has_news).distinct().order_by("name")))
    headline = _headline(hours, waiting, incidents, ended)
    return Summary(since, headline, waiting, incidents, ended, best, unfinished)


def _headline(
    hours: float, waiting: list[Waiting], incidents: list[OpenIncident], ended: list[Ending]
) -> str:
    over = len({each.name for each in ended})
    # The daily email comes a moment late, and should still say "24 h".
    hours = round(hours) if hours > 20 and abs(hours - round(hours)) < 0.1 else hours
    first = (
        f"In the last {duration(hours * 3600)}, {counted(over, 'run') if over else 'no run'} ended"
    )
    if crashed := len({each.name for each in ended if each.state == State.CRASHED}):
        first += f", {crashed:,} with a crash"
    own = sum(each.may_decide for each in waiting)
    counts = [
        (own, "decision", "waits for you", "wait for you"),
        (len(waiting) - own, "decision", "waits for someone else", "wait for someone else"),
        (len(incidents), "incident", "is open", "are open"),
    ]
    rest = [f"{counted(n, noun)} {one if n == 1 else many}." for n, noun, one, many in counts if n]
    return " ".join([f"{first}.", *(rest or ["Nothing waits for you."])])


def _requests(user: User, runs: QuerySet[Run]) -> list[Waiting]:
    """A push is named by its keys alone, since a value may be declared secret later."""
    requests: list[tuple[str, Push | Action, bool, str]] = [
        (
            "push",
            each,
            push_approvals.may_approve(user, each),
            f" changes {first_few(each.keys, 4)}",
        )
        for each in pushes.listed(state="requested").filter(run__in=runs)
    ]
    requests += [
        (each.kind, each, action_approvals.may_approve(user, each), "")
        for each in actions.listed(state="requested").filter(run__in=runs)
    ]
    waiting = []
    for kind, request, may_approve, what in sorted(requests, key=lambda r: r[1].requested_at):
        run, age = request.run.name, (timezone.now() - request.requested_at).total_seconds()
        reason = f": “{one_line(request.reason, 200)}”" if request.reason else "."
        asked = f"It was requested {duration(age)} ago by {request.requester}{reason}"
        text = f"{kind.capitalize()} {request.pk}{what}. {asked}"
        link = request.get_absolute_url()
        waiting.append(Waiting(run, text, link, kind, request.pk, may_approve))
    return waiting


def _undecided_trials(user: User, runs: QuerySet[Run]) -> list[Waiting]:
    unpassed = pushes.listed().filter(
        run__in=runs & Run.objects.unfrozen(), trial__state__in=trials.NOT_PASSED, trial__kept_by=""
    )
    return [
        Waiting(
            push.run.name,
            f"Push {push.pk} did not pass its trial. Keep its change, or roll it back.",
            push.get_absolute_url(),
            "trial",
            push.pk,
            user.is_operator,
        )
        for push in filter(trials.is_undecided, unpassed)
    ]


def _open_incidents(runs: QuerySet[Run] | None) -> list[OpenIncident]:
    found = incident_actions.listed().filter(resolved_at=None)
    if runs is not None:
        found = found.filter(Q(run__in=runs) | Q(run=None, host__in=runs.values("host")))
    return [
        OpenIncident(
            each.place,
            each.title + ("" if each.state == "open" else f" ({each.state})"),
            each.get_absolute_url(),
            each.pk,
            each.kind,
        )
        for each in found
    ]


def _endings(runs: QuerySet[Run], since: datetime) -> list[Ending]:
    """Failures first. Of a run whose trainer ended several times, each ending is listed."""
    over = Trainer.objects.filter(
        run__in=runs, ended_at__gte=since, state__in=[*_FAILURES_FIRST, State.COMPLETED]
    )
    gone = list(over.select_related("run").order_by("run__name", "ended_at"))
    gone.sort(key=lambda each: _rank(each.state))
    explained = {each.run_id for each in gone if each.is_over}
    finished = list(runs.filter(finished_at__gte=since).exclude(pk__in=explained).order_by("name"))
    concerned = [*finished, *(each.run for each in gone)]
    progress, latest = summaries(concerned), trainers.latest_by_run(concerned)
    endings = []
    for place, trainer in enumerate(gone):
        run = trainer.run
        cause = (
            trainers.masked(run, [trainer])[0].cause if place < _MOST_CAUSES else trainer.summary
        )
        is_last = trainer.is_over and latest[run.pk] == trainer
        after = _reached(progress[run.pk], cause) if is_last else "The run went on after that."
        sentences = [f"{trainer.title}.", _sentence(cause), _log_age(trainer, since), after]
        text = " ".join(filter(None, sentences))
        assert trainer.ended_at is not None
        link, state = run.get_absolute_url(), "stopped" if trainer.stop_purpose else trainer.state
        endings.append(Ending(run.name, text, link, state, cause, trainer.ended_at))
    for run in finished:
        assert run.finished_at is not None
        cause, link = run.activity_reason, run.get_absolute_url()
        text = f"The run has finished. {cause} {_reached(progress[run.pk], cause)}"
        endings.append(Ending(run.name, text, link, "finished", cause, run.finished_at))
    spoilt = {run.name for run in concerned if _is_non_finite(progress[run.pk])}
    return sorted(endings, key=lambda each: (_rank(each.state), each.name not in spoilt))


def _sentence(cause: str) -> str:
    """An error's text often has no full stop."""
    text = one_line(cause, 300)
    return f"{text}." if text and text[-1] not in ".!?…" else text


def _is_non_finite(progress: Progress) -> bool:
    return bool(progress.main_metric) and progress.last_value is None


def _rank(state: str) -> int:
    return [*_FAILURES_FIRST, state].index(state)


def _log_age(trainer: Trainer, since: datetime) -> str:
    """A run that was added lately may have ended long ago."""
    log_time = trainer.host_evidence.get("log_time")
    if trainer.seen_at or not log_time or log_time >= since.timestamp():
        return ""
    return f"Its log was last written on {datetime.fromtimestamp(log_time, UTC):%Y-%m-%d}."


def _reached(progress: Progress, cause: str = "") -> str:
    """It leaves out a budget that the `cause` before it has stated."""
    if not progress.main_metric or progress.step is None:
        return "It has no rows."
    value = "NaN or infinite" if progress.last_value is None else number(progress.last_value)
    budget = f" of {figure(progress.step_budget)}" if progress.step_budget else ""
    budget = "" if f"budget{budget} " in cause else budget
    place = f"{progress.step_unit} {figure(progress.step)}{budget}"
    return f"It is at {place}, and its last {progress.main_metric} is {value}."


def _unfinished(runs: QuerySet[Run]) -> list[Entry]:
    """Those whose trainers are not known to be over."""
    found = run_status.statuses(list(runs.filter(pk__in=Run.objects.unfrozen()).order_by("name")))
    entries = []
    for status in run_status.with_summaries(found):
        run, activity = status.run, status.shown_activity
        if status.trainer_state not in _FAILURES_FIRST and status.summary:
            state = f"The run is {activity}."
            if activity == "unknown":
                state = "It is not known whether the run is active."
            text = f"{state} {_reached(status.summary)}"
            entries.append(Entry(run.name, text, run.get_absolute_url()))
    return entries


def _best(with_news: QuerySet[Run]) -> Iterator[Entry]:
    """Of each group that has news, and of each such project's runs that are in no group."""
    groups = dict.fromkeys(run.group.name for run in with_news if run.group)
    for name in groups:
        yield from _ranked(name, Selection(group=name), {"group": name})
    loose = Run.objects.filter(
        project__in={run.project_id for run in with_news if not run.group},
        group=None,
        archived=False,
    )
    by_project = defaultdict(list)
    for project, name in loose.order_by("project__name").values_list("project__name", "name"):
        by_project[project].append(name)
    for project, names in by_project.items():
        label = f"Project {project}, outside groups"
        yield from _ranked(label, Selection(names=names), {"project": project})


def _ranked(name: str, selection: Selection, query: dict[str, str]) -> Iterator[Entry]:
    table, link = rows.select(selection), reverse("overview", query=query)
    metric = next(iter(table.leading_metrics), "")
    if best := best_of(table):
        text = " ".join([f"{best.title} is {best.winner}: {best.result}.", *best.remarks])
        yield Entry(name, text, link)
    elif len(table.rows) > 1 and metric and not better_direction(metric):
        why = f"the name {metric} does not say whether higher or lower is better"
        yield Entry(name, f"The runs are not ranked, because {why}.", link)
