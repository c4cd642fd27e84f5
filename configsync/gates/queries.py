"""A run's gates, and the phases that they have led it through, as pages and the API show them."""

from dataclasses import dataclass

from django.db.models import Q

from configsync.arming import readiness
from configsync.arming import service as arming
from configsync.arming.models import Arming
from configsync.comparison.gates import Gate
from configsync.evidence.in_effect import RunFacts
from configsync.gates import changes
from configsync.gates.models import GateState
from configsync.gates.service import hold_of
from configsync.gates.streaks import RowReadings
from configsync.models import Watch
from configsync.pushes.models import Push
from configsync.pushes.states import LANDED
from configsync.pushes.transitions import shown
from runs.errors import TailboardError
from runs.models import Run
from runs.series.rows import Position
from runs.text import first_few


@dataclass(frozen=True, slots=True)
class GateStatus:
    name: str
    # "counting", "requested", "on_trial", "done" or "paused".
    state: str
    note: str
    when: str
    streak: int
    rows: int
    latest: RowReadings | None
    last_failure: RowReadings | None
    changes: list[str]
    # The keys that need bounds for the gate to be armed.
    computed_keys: list[str]
    trial_terms: list[str]
    push_id: int | None
    # What an admin arms. It is empty if the gate has no file to change.
    digest: str
    arming: Arming | None


@dataclass(frozen=True, slots=True)
class Phase:
    number: int
    # The values that it trains on, and how it began.
    title: str
    # None for the run's first phase.
    start: Position | None


@dataclass(frozen=True, slots=True)
class TrialSpan:
    push_id: int
    state: str
    start: Position
    end: Position


def of_run(run: Run) -> list[GateStatus]:
    states = {state.name: state for state in run.gates.select_related("push__trial")}
    if not states:
        return []
    facts = RunFacts(Watch.objects.select_related("run__host").get(run=run))
    why_not_now = readiness.why_not_now(facts.run)
    gates = [gate for gate in facts.rules.gates if gate.name in states]
    return [_status(gate, states[gate.name], facts, why_not_now) for gate in gates]


def _status(gate: Gate, state: GateState, facts: RunFacts, why_not_now: str) -> GateStatus:
    hold, note = hold_of(gate, state.push), why_not_now or state.note
    try:
        target = changes.target_of(gate, facts)
    except TailboardError as error:
        target, note = None, str(error)
    return GateStatus(
        name=gate.name,
        state=hold.state if hold else "counting",
        note=hold.note if hold else note,
        when=gate.when.text,
        streak=state.streak,
        rows=gate.rows,
        latest=state.latest,
        last_failure=state.last_failure,
        changes=changes.describe(gate, facts),
        computed_keys=list(gate.compute),
        trial_terms=changes.trial_terms(gate, facts),
        push_id=state.push_id,
        digest=target.digest if target else "",
        arming=arming.open_for(target) if target else None,
    )


def phases_and_trials(run: Run) -> tuple[list[Phase], list[TrialSpan]]:
    """A gate's push begins the next phase, and its rollback goes back to the one before."""
    relevant = ~Q(gate="") | Q(rolls_back__gate__gt="") | Q(trial__start__isnull=False)
    found = run.pushes.filter(relevant, state__in=LANDED).select_related("snapshot", "trial")
    pushes = list(found.defer("lines", "snapshot__sealed", "trial__progress").order_by("snapshot"))
    phases: list[Phase] = []
    earlier: dict[int | None, int] = {}
    for push in pushes:
        if push.snapshot is None:
            continue
        start = Position.from_json(push.snapshot.position)
        if push.gate:
            phases = phases or [Phase(1, _values(push, "old"), None)]
            earlier[push.pk] = phases[-1].number
            title = f"{_values(push, 'new')}, from the gate “{push.gate}”"
            phases.append(Phase(phases[-1].number + 1, title, start))
        elif push.rolls_back_id in earlier:
            title = f"{_values(push, 'new')} again, after push {push.rolls_back_id} was reverted"
            phases.append(Phase(earlier[push.rolls_back_id], title, start))
    trials = [
        TrialSpan(push.pk, trial.state, *map(Position.from_json, (trial.start, trial.position)))
        for push in pushes
        if (trial := getattr(push, "trial", None)) and trial.start
    ]
    return phases, trials


def _values(push: Push, side: str) -> str:
    values = ((each["key"], each["old"] if side == "old" else each["new"]) for each in push.changes)
    return first_few([f"{key} {shown(value)}" for key, value in values], 4)
