"""Turn what evidence says of each key into the state of the pushes that wrote them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from configsync.evidence.results import Concern, Effect, Standing
from configsync.pushes import queries
from configsync.pushes.models import Push
from configsync.pushes.proposals import listed
from configsync.pushes.states import LANDED, State
from configsync.pushes.transitions import move, summary
from runs.alerts.models import Kind
from runs.models import Run


@dataclass(frozen=True, slots=True)
class KeyVerdict:
    state: str = Standing.UNKNOWN
    sentence: str = ""
    step: float | None = None
    decided: bool = True
    overdue: bool = False
    # No later evidence is about this push: the key was confirmed, or has changed again.
    final: bool = False


def follow(run: Run, effects: Mapping[str, Effect], newest_snapshot_id: int) -> list[Concern]:
    """Update the run's open pushes, and return those that did not take effect."""
    concerns = []
    landed = queries.detailed().filter(run=run, state__in=LANDED, closed=False).defer("lines")
    # A push that landed after the effects were worked out waits for the next review.
    for push in landed.filter(snapshot_id__lte=newest_snapshot_id):
        verdicts = {key: _judge(push, key, effects.get(key)) for key in push.keys}
        if run.frozen:
            verdicts = {key: replace(each, decided=True) for key, each in verdicts.items()}
        _store(push, verdicts)
        if concern := _concern(push, verdicts):
            concerns.append(concern)
    return concerns


def state_of(verdicts: Mapping[str, KeyVerdict]) -> State:
    states = {verdict.state for verdict in verdicts.values()}
    if Standing.CONTRADICTED in states:
        return State.CONTRADICTED
    if Standing.CONFIRMED in states:
        return State.CONFIRMED
    if not all(verdict.decided for verdict in verdicts.values()):
        return State.WRITTEN
    return State.AWAITING_RESTART if Standing.AWAITING_RESTART in states else State.UNCONFIRMED


def _judge(push: Push, key: str, effect: Effect | None) -> KeyVerdict:
    before = KeyVerdict(**push.verdicts.get(key, {}))
    if before.final:
        return before
    if effect is None or effect.change_id <= (push.based_on_id or 0):
        sentence = "It has the value that it last had, so no evidence can tell them apart."
        return KeyVerdict(sentence=sentence, final=True)
    if effect.change_id > (push.snapshot_id or 0):
        if before.state == Standing.CONTRADICTED:
            return replace(before, final=True)
        return KeyVerdict(sentence="It changed again before any evidence came.", final=True)
    final = effect.state == Standing.CONFIRMED
    return KeyVerdict(
        effect.state, effect.sentence, effect.step, effect.decided, effect.overdue, final
    )


def _store(push: Push, verdicts: Mapping[str, KeyVerdict]) -> None:
    stored = {key: asdict(verdict) for key, verdict in verdicts.items()}
    closed = all(verdict.final for verdict in verdicts.values())
    state = state_of(verdicts)
    if state != push.state:
        move(push, state, note=_note(state, verdicts), verdicts=stored, closed=closed)
    elif stored != push.verdicts:
        Push.objects.filter(pk=push.pk).update(verdicts=stored, closed=closed)


def _note(state: State, verdicts: Mapping[str, KeyVerdict]) -> str:
    if state == State.WRITTEN:
        return "Waiting for rows trained on the new values."
    if state == State.UNCONFIRMED:
        overdue = [verdict.sentence for verdict in verdicts.values() if verdict.overdue]
        return " ".join(overdue[:5]) or f"No evidence proves {listed(list(verdicts))}."
    return " ".join([each.sentence for each in verdicts.values() if each.state == state.value][:5])


def _concern(push: Push, verdicts: Mapping[str, KeyVerdict]) -> Concern | None:
    open_ones = {key: verdict for key, verdict in verdicts.items() if not verdict.final}
    contradicted = {k: each for k, each in open_ones.items() if each.state == Standing.CONTRADICTED}
    overdue = {key: verdict for key, verdict in open_ones.items() if verdict.overdue}
    if not (failing := contradicted or (overdue if push.state == State.UNCONFIRMED else {})):
        return None
    news = "is contradicted" if contradicted else "was not confirmed"
    return Concern(
        kind=Kind.PUSH,
        key=str(push.pk),
        title=f"Push {push.pk} was written, and {news} by the trainer",
        lines=[
            *(verdict.sentence for verdict in failing.values()),
            *summary(push),
            "The trainer may not re-read its config. Restart it, or roll the push back.",
        ],
        link=push.get_absolute_url(),
        since_step=push.snapshot.step if push.snapshot else None,
        config_keys=frozenset(failing),
    )
