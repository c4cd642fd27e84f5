"""Counts each gate's streak, and makes its one request when it holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.urls import reverse

from configsync.arming import readiness
from configsync.arming import service as arming
from configsync.arming.models import Arming, ArmingQuerySet
from configsync.comparison.gates import Gate
from configsync.evidence.checks import Sample, is_after
from configsync.evidence.in_effect import RunFacts, latest
from configsync.gates import changes, streaks
from configsync.gates.models import SETTLED, GateState
from configsync.models import Watch, lock_watch
from configsync.pushes import approvals, preconditions
from configsync.pushes.models import Push, PushKind, TrialState
from configsync.pushes.proposals import Intent, NothingToPush, Proposal, propose
from configsync.pushes.states import LANDED, UNDER_WAY, PushState, described
from configsync.pushes.transitions import ask_for_approval, audit, notify_involved, transition
from configsync.trials import service as trials
from runs import crypto
from runs.accounts.models import Role, User
from runs.alerts.outbox import notify
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.models import Run
from runs.series.rows import Position
from runs.text import counted, did_you_mean, figure, nearest, sanitize


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a gate is not counting."""

    # "requested", "on_trial", "done" or "paused".
    state: str
    note: str

    @property
    def is_final(self) -> bool:
        """Whether it lasts until a person resets the gate."""
        return self.state in ("done", "paused")


def hold_of(gate: Gate, push: Push | None) -> Hold | None:
    """What the gate's latest request means for it. Only a person ends a pause, so nothing loops."""
    if push is None or push.state == PushState.STALE:
        return None
    trial = getattr(push, "trial", None)
    if not push.has_landed:
        state = "requested" if push.is_under_way else "paused"
        return Hold(state, f"Push {push.pk} {described(push.state)}.")
    if trial and trial.state == TrialState.FAILED:
        return Hold("paused", f"Push {push.pk} failed its trial.")
    if push.rollbacks.filter(state__in=LANDED).exists():
        return Hold("paused", f"Push {push.pk} was rolled back.")
    if trial and trial.is_open:
        return Hold("on_trial", f"Push {push.pk} is on trial.")
    return None if gate.compute else Hold("done", f"Push {push.pk} has made its change.")


def rules_changed(watch: Watch) -> None:
    """Start each new or changed gate afresh. The caller holds the lock on the watch."""
    facts = RunFacts(watch)
    digests = {gate.name: crypto.digest(gate.canonical().encode()) for gate in facts.rules.gates}
    for state in (states := list(facts.run.gates.select_related("push"))):
        if digests.get(state.name) == state.digest:
            del digests[state.name]
            continue
        why = "The gate's rule was changed or removed."
        _disarm(state, why)
        if state.push:
            transition(state.push, PushState.STALE, note=why, only_from=PushState.REQUESTED)
        state.delete()
    if states:
        # Their text may quote a value that the new rules make secret.
        facts.run.gates.update(basis="", latest=None, last_failure=None, note="", refusal="")
        _end_changed_armings(facts)
    GateState.objects.bulk_create(
        GateState(run=facts.run, name=name, digest=digest) for name, digest in digests.items()
    )


def check(facts: RunFacts, basis: str) -> None:
    """Bring the run's gates up to date. The caller holds the lock on its watch."""
    due = {state.name: state for state in facts.run.gates.exclude(basis__in=[basis, SETTLED])}
    if not due or readiness.why_not_now(facts.run):
        return
    _end_changed_armings(facts)
    for gate in facts.rules.gates:
        if state := due.get(gate.name):
            state.basis = basis
            state.note = sanitize(_advance(gate, state, facts))
            state.save()


def _advance(gate: Gate, state: GateState, facts: RunFacts) -> str:
    """Returns the gate's note."""
    push = state.push
    if push and push.state == PushState.REQUESTED and push.config:
        is_current = push.based_on_id == facts.versions.newest_id
        preconditions.end_outdated(push.config, [] if is_current else push.keys)
        push.refresh_from_db(fields=["state"])
    if hold := hold_of(gate, push):
        if hold.is_final:
            state.basis = SETTLED
            _disarm(state, hold.note, quietly=hold.state == "done")
        return ""
    state.streak = 0
    if facts.versions.live_is_broken:
        return "The config on the host is missing or invalid."
    keys = [*gate.when.config_keys, *gate.keys]
    change_id = max((change.pk for change in facts.changes_of(keys).values()), default=0)
    if change_id > state.change_id:
        if (start := facts.start_of(keys)).position is None:
            return start.note
        state.counts_from = latest(
            [start.position, Position.from_json(state.counts_from)]
        ).to_json()
        state.change_id, state.latest, state.last_failure = change_id, None, None
    held, problem = _count(gate, state, facts)
    return _fire(gate, state, held, facts) if len(held) == gate.rows else problem


def _count(gate: Gate, state: GateState, facts: RunFacts) -> tuple[list[Sample], str]:
    """The latest rows on which the gate holds, and why it cannot be evaluated if it cannot."""
    when, config, start = gate.when, facts.versions.config, Position.from_json(state.counts_from)
    samples = facts.reader.latest(when, gate.rows + when.window_rows)
    own = [sample for sample in samples if is_after(sample.row, start)]
    if len(own) < len(samples):
        # A function over rows must not reach back to rows from before the change.
        own = own[when.window_rows - 1 :]
    held: list[Sample] = []
    for sample in reversed(own[-gate.rows :]):
        if not streaks.holds(when, sample, config, is_gate=True):
            state.last_failure = streaks.read(when, sample, config)
            break
        held.insert(0, sample)
    state.streak = len(held)
    state.latest = streaks.read(when, own[-1], config) if own else None
    return held, facts.reader.problem(when, samples, config)


def _fire(gate: Gate, state: GateState, held: list[Sample], facts: RunFacts) -> str:
    run = facts.run
    if not readiness.is_fresh(run, held[-1].row.arrived_at):
        return "It holds on rows that are not new, and waits for the next row."
    if why := _why_wait(gate, run):
        return why
    try:
        values = changes.values_of(gate, facts)
        typed = {key: changes.typed(value) for key, value in values.items()}
        intent = Intent(PushKind.OVERRIDE, values=typed, trial=gate.trial)
        proposal = propose(changes.config_of(gate, facts), intent)
    except NothingToPush:
        return "It holds, and the config already has its values."
    except TailboardError as refusal:
        return _report_refusal(state, sanitize(str(refusal)))
    try:
        armed, why_ask = _use_arming(gate, values, facts), ""
    except arming.CoolingDown as wait:
        return str(wait)
    except arming.NotArmed as refusal:
        armed, why_ask = None, str(refusal)
    state.push = _request(gate, state, held, proposal, armed, why_ask)
    state.counts_from, state.refusal = facts.reader.position.to_json(), ""
    return ""


def _why_wait(gate: Gate, run: Run) -> str:
    """One change at a time, so that a trial judges its own change alone."""
    if trial := trials.under_way().filter(push__run=run).first():
        return f"It holds, and waits for the trial of push {trial.push_id} to end."
    for push in run.pushes.filter(state__in=UNDER_WAY).only("state", "changes", "run"):
        if push.state != PushState.REQUESTED or not set(push.keys).isdisjoint(gate.keys):
            return f"It holds, and waits for push {push.pk}, which {described(push.state)}."
    return ""


def _use_arming(gate: Gate, values: dict[str, Any], facts: RunFacts) -> Arming:
    target = changes.target_of(gate, facts)
    if arming.open_for(target) and (push := trials.undecided(facts.run)):
        raise arming.NotArmed(
            f"The gate is armed, but push {push.pk} did not pass its trial, and nobody has "
            "kept or reverted that change yet."
        )
    return arming.fire(target, values)


def _request(
    gate: Gate,
    state: GateState,
    held: list[Sample],
    proposal: Proposal,
    armed: Arming | None,
    why_ask: str,
) -> Push:
    first, last = (figure(each.row.step) for each in (held[0], held[-1]))
    rows = f"at step {last}"
    if gate.rows > 1:
        rows = f"for {counted(gate.rows, 'row')} in a row, from step {first} to {last}"
    reason = f"The gate “{gate.name}” held {rows}."
    readings = state.latest.readings if state.latest else []
    evidence = [f"`{each.condition}`: {each.detail}" for each in readings]
    requester = armed.armed_by if armed else None
    push = approvals.record_request(proposal, requester, reason, gate=gate.name, arming=armed)
    audit(push, "gate_held", "\n".join(filter(None, [*evidence, why_ask])))
    if armed is None:
        ask_for_approval(push, [*evidence, why_ask])
        return push
    note = f"The gate “{gate.name}” was {armed.credit}."
    approvals.record_approval(push, armed.approved_by, note=note)
    notify_involved(push, "was made by a gate", [reason, *evidence, note, *proposal.trial_terms])
    return push


def _report_refusal(state: GateState, refusal: str) -> str:
    """Somebody is waiting for this gate, so the admins are told, once until it has fired."""
    note = f"It holds, but its push is refused. {refusal}"
    if not state.refusal:
        notify(
            User.objects.filter(role=Role.ADMIN),
            subject=f"The gate “{state.name}” of {state.run.name} cannot make its change",
            lines=[note],
            link=reverse("run_gates", args=[state.run.name]),
        )
    state.refusal = refusal
    return note


def _armings(run: Run) -> ArmingQuerySet:
    return arming.detailed().open().filter(run=run, kind=changes.KIND)


def _disarm(state: GateState, why: str, *, quietly: bool = False) -> None:
    for armed in _armings(state.run).filter(name=state.name):
        arming.end(armed, why, quietly=quietly)


def _end_changed_armings(facts: RunFacts) -> None:
    for armed in _armings(facts.run):
        try:
            arming.end_if_changed(changes.target_of(find(facts, armed.name), facts))
        except TailboardError as error:
            arming.end(armed, str(error))


def find(facts: RunFacts, name: str) -> Gate:
    gates = {gate.name: gate for gate in facts.rules.gates}
    if name not in gates:
        hint = did_you_mean(nearest(name, gates))
        raise NotFound(f"{facts.run.name} has no gate named {name[:200]!r}.{hint}")
    return gates[name]


@contextmanager
def _locked(run: Run, name: str) -> Iterator[tuple[Gate, GateState, RunFacts]]:
    with transaction.atomic():
        facts = RunFacts(lock_watch(run.pk) or Watch(run=run))
        gate = find(facts, name)
        yield gate, run.gates.get(name=name), facts


def arm(run: Run, name: str, limits: arming.Limits, *, digest: str, actor: User) -> Arming:
    with _locked(run, name) as (gate, state, facts):
        hold = hold_of(gate, state.push)
        if hold and hold.is_final:
            raise Conflict(f"This gate is not counting. {hold.note} Reset the gate first.")
        if odd := sorted(gate.compute.keys() ^ limits.bounds.keys()):
            raise TailboardError(
                f"The gate computes {odd[0]}, so give the lowest and the highest value allowed."
                if odd[0] in gate.compute
                else f"The gate does not compute {odd[0]}, so that key takes no bounds."
            )
        return arming.arm(changes.target_of(gate, facts), limits, digest=digest, actor=actor)


def reset(run: Run, name: str, *, actor: User) -> None:
    """Let a gate that is paused or done count again, from the next row."""
    if not actor.is_operator:
        raise Forbidden("You need the operator role to reset a gate.")
    with _locked(run, name) as (gate, state, facts):
        hold = hold_of(gate, state.push)
        if hold is None or not hold.is_final:
            raise Conflict("Only a gate that is paused or done can be reset.")
        # An operator's click must not set off an approval that an admin gave for the last round.
        _disarm(state, f"{actor.name} reset the gate.")
        start = facts.reader.position.to_json()
        state.delete()
        GateState.objects.create(run=run, name=name, digest=state.digest, counts_from=start)
        detail = f"The gate “{name}” counts again. {hold.note}"
        record("gate.reset", actor=actor, run=run.name, subject=f"gate {name}", detail=detail)
