"""Decides from the evidence whether a written push is confirmed, and how its incident ends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from django.db.models import Q

from configsync.comparison.rules import Rules
from configsync.comparison.sides import same
from configsync.evidence.inputs import ConfigHistory
from configsync.evidence.results import FITTING, Effect, EvidenceStatus
from configsync.pushes import queries
from configsync.pushes.models import KeyVerdict, Push, PushKind
from configsync.pushes.proposals import listed
from configsync.pushes.states import LANDED, PushState
from configsync.pushes.transitions import notify_users, summary, transition
from configsync.snapshots.load import of_snapshot
from runs.alerts import incidents, subscriptions
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind
from runs.models import Run

_UNWATCHED = "The run no longer watches this config, so no evidence can confirm the push."


def update_pushes(
    run: Run, effects: Mapping[str, Effect], versions: ConfigHistory, rules: Rules
) -> set[str]:
    """Update the run's open pushes and their incidents. Return the keys that those are about."""
    # Most runs have never had a push, and this query is far cheaper than those below.
    if not run.pushes.exists():
        return set()
    problems = []
    covered: set[str] = set()
    landed = queries.detailed().filter(run=run, state__in=LANDED, closed=False).defer("lines")
    # A push that was written after the effects were computed waits for the next review.
    for push in landed.filter(Q(snapshot_id__lte=versions.newest_id) | Q(snapshot=None)):
        verdicts = {key: _key_result(push, key, effects.get(key)) for key in push.keys}
        if run.frozen:
            verdicts = {key: replace(each, decided=True) for key, each in verdicts.items()}
        _store(push, verdicts)
        # Whoever pushed was warned of the flag, and the push's page says that it won.
        unexplained = {
            key: verdict
            for key, verdict in verdicts.items()
            if not (key in effects and effects[key].overridden_by_flag)
        }
        if failing := _failing(push, unexplained):
            problems.append(_report(push, failing))
            covered.update(failing)

    def ending(incident: Incident) -> Ending | None:
        push = run.pushes.defer("lines").get(pk=int(incident.key))
        keys = [
            key
            for key in _failed_keys(push) or push.keys
            if not _is_reverted(push, key, versions, rules)
        ]
        known = [effects[key] for key in keys if key in effects]
        if keys and (versions.live_is_broken or not all(effect.decided for effect in known)):
            # More rows are needed.
            covered.update(keys)
            return None
        if keys and not _are_in_effect(known):
            note = "This push can no longer be checked. Nothing shows that the problem is fixed."
            return Ending(note, fixed=False)
        return Ending()

    incidents.sync(Kind.PUSH, run, problems, ending)
    return covered


def state_of(verdicts: Mapping[str, KeyVerdict]) -> PushState:
    states = {verdict.state for verdict in verdicts.values()}
    if EvidenceStatus.CONTRADICTED in states:
        return PushState.CONTRADICTED
    if EvidenceStatus.CONFIRMED in states:
        return PushState.CONFIRMED
    if not all(verdict.decided for verdict in verdicts.values()):
        return PushState.WRITTEN
    return (
        PushState.AWAITING_RESTART
        if EvidenceStatus.AWAITING_RESTART in states
        else PushState.UNCONFIRMED
    )


def _key_result(push: Push, key: str, effect: Effect | None) -> KeyVerdict:
    before = push.verdicts.get(key, KeyVerdict())
    if before.final:
        return before
    if push.snapshot_id is None:
        if before.state == EvidenceStatus.CONTRADICTED:
            return replace(before, final=True)
        return KeyVerdict(sentence=_UNWATCHED, final=True)
    if effect is None or effect.change_id <= (push.based_on_id or 0):
        sentence = "The key has the same value as before, so no evidence can confirm the push."
        return KeyVerdict(sentence=sentence, final=True)
    if effect.change_id > push.snapshot_id:
        if before.state == EvidenceStatus.CONTRADICTED:
            return replace(before, final=True)
        return KeyVerdict(
            sentence="The key changed again before any evidence of the pushed value came.",
            final=True,
        )
    final = effect.state == EvidenceStatus.CONFIRMED
    return KeyVerdict(
        effect.state, effect.sentence, effect.step, effect.decided, effect.overdue, final
    )


def _store(push: Push, verdicts: dict[str, KeyVerdict]) -> None:
    closed = all(verdict.final for verdict in verdicts.values())
    state = state_of(verdicts)
    if state != push.state:
        transition(push, state, note=_note(push, state, verdicts), verdicts=verdicts, closed=closed)
    elif verdicts != push.verdicts:
        Push.objects.filter(pk=push.pk).update(verdicts=verdicts, closed=closed)


def _note(push: Push, state: PushState, verdicts: Mapping[str, KeyVerdict]) -> str:
    if state == PushState.WRITTEN:
        return "Waiting for new rows in the log, to see whether the trainer uses the new values."
    if state == PushState.UNCONFIRMED and push.snapshot_id is None:
        return _UNWATCHED
    if state == PushState.UNCONFIRMED:
        overdue = [verdict.sentence for verdict in verdicts.values() if verdict.overdue]
        return " ".join(overdue[:5]) or (
            f"No evidence shows whether the trainer uses the pushed {listed(list(verdicts))}."
        )
    return " ".join([each.sentence for each in verdicts.values() if each.state == state.value][:5])


def _failing(push: Push, verdicts: Mapping[str, KeyVerdict]) -> dict[str, KeyVerdict]:
    open_ones = {key: verdict for key, verdict in verdicts.items() if not verdict.final}
    contradicted = {
        k: each for k, each in open_ones.items() if each.state == EvidenceStatus.CONTRADICTED
    }
    overdue = {key: verdict for key, verdict in open_ones.items() if verdict.overdue}
    return contradicted or (overdue if push.state == PushState.UNCONFIRMED else {})


def _report(push: Push, failing: Mapping[str, KeyVerdict]) -> Problem:
    """Word the incident, and tell the requester if they would not get it."""
    contradicted = any(each.state == EvidenceStatus.CONTRADICTED for each in failing.values())
    outcome = "is contradicted" if contradicted else "was not confirmed"
    what = f"was written, and {outcome} by the trainer"
    title, key = f"Push {push.pk} {what}", str(push.pk)
    sentences = [verdict.sentence for verdict in failing.values()]
    advice = "The trainer seems not to re-read its config. Restart it"
    advice += "." if push.kind == PushKind.ROLLBACK else ", or roll the push back."
    user, run = push.requested_by, push.run
    reported = Incident.objects.filter(run=run, kind=Kind.PUSH, key=key, title=title)
    if user is not None and not run.frozen and not reported.exists():
        muted = Kind.PUSH in subscriptions.preference_of(user).muted_kinds
        if muted or not subscriptions.follows(user, run):
            notify_users([user], push, what, [*sentences, advice])
    lines, step = (
        [*sentences, *summary(push), advice],
        push.snapshot.step if push.snapshot else None,
    )
    return Problem(title, lines, push.get_absolute_url(), key, since_step=step)


def _failed_keys(push: Push) -> list[str]:
    return [
        key
        for key, verdict in push.verdicts.items()
        if verdict.state == EvidenceStatus.CONTRADICTED or verdict.overdue
    ]


def _is_reverted(push: Push, key: str, versions: ConfigHistory, rules: Rules) -> bool:
    """Whether the key has its old value again, and no earlier push of that value was ignored."""
    before = of_snapshot(push.based_on, rules) if push.based_on else None
    if before is None or not same(before.get(key), versions.setting(key)):
        return False
    earlier = push.run.pushes.filter(pk__lt=push.pk, state__in=LANDED, verdicts__has_key=key)
    previous = earlier.only("verdicts", "run").first()
    return previous is None or key not in _failed_keys(previous)


def _are_in_effect(effects: Sequence[Effect]) -> bool:
    doubted = (EvidenceStatus.CONTRADICTED, EvidenceStatus.AWAITING_RESTART)
    if any(effect.state in doubted or effect.overdue for effect in effects):
        return False
    return any(effect.state in FITTING for effect in effects)
