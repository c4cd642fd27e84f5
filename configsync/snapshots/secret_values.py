"""Hides a run's secrets in text that came from its host."""

from collections.abc import Callable

from configsync import run_rules
from configsync.models import Condition, Snapshot, Watch
from configsync.snapshots.flags import flags_of
from configsync.snapshots.load import of_snapshot, read_live
from runs.models import Run
from runs.secrets import any_of, mask_secrets

# A cache by snapshot and rules version, since the output page asks every few seconds.
_known: dict[tuple[int, str], frozenset[str]] = {}
_KNOWN_LIMIT = 20_000
_RECENT_TRAINERS = 20
_SNAPSHOTS_AT_ONCE = 20


def masker(run: Run) -> Callable[[str], str]:
    """Masks the secrets of the run's configs, and any others by their shape or their name."""
    known = any_of(known_secrets(run))
    return lambda text: mask_secrets(text, known)


def known_secrets(run: Run) -> set[str]:
    """Every secret that either side or a flag has had, since old output lines are still shown."""
    watch = Watch.objects.filter(run=run).first()
    if watch is None:
        return set()
    rules = run_rules.stated_rules(watch)
    version = run_rules.version(watch)
    if len(_known) > _KNOWN_LIMIT:
        _known.clear()
    valid = Snapshot.objects.filter(config__run=run, condition=Condition.VALID)
    texts: set[str] = set()
    unread = []
    for snapshot_id in valid.values_list("pk", flat=True):
        if (found := _known.get((snapshot_id, version))) is None:
            unread.append(snapshot_id)
        texts |= found or set()
    for start in range(0, len(unread), _SNAPSHOTS_AT_ONCE):
        for snapshot in valid.filter(pk__in=unread[start : start + _SNAPSHOTS_AT_ONCE]):
            side = of_snapshot(snapshot, rules)
            found = _known[snapshot.pk, version] = frozenset(side.secret_texts if side else ())
            texts |= found
    trainers = list(run.trainers.order_by("-pk")[:_RECENT_TRAINERS])
    for config in run.configs.all():
        # An ignored key changes without a snapshot.
        if live := read_live(config, rules).side:
            texts.update(live.secret_texts)
            flags = (flag for each in trainers for flag in flags_of(each, [live]).values())
            texts.update(text for flag in flags for text in flag.secret_texts or ())
    return texts
