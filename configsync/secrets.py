"""Hides a run's secrets in text that came from its host."""

from collections.abc import Callable

from configsync import rulebook
from configsync.comparison.secrets import text_masker
from configsync.drift.readings import of_snapshot, read_live
from configsync.models import Condition, Snapshot, Watch
from runs.models import Run

# By snapshot and rules. Snapshots never change, and a page of output asks every few seconds.
_known: dict[tuple[int, str], frozenset[str]] = {}
_KNOWN_LIMIT = 20_000


def masker(run: Run) -> Callable[[str], str]:
    """Covers every secret value that either side has had, since old lines stay on show."""
    watch = Watch.objects.filter(run=run).first()
    if watch is None:
        return lambda text: text
    rules = rulebook.stated_rules(watch)
    version = rulebook.version(watch)
    if len(_known) > _KNOWN_LIMIT:
        _known.clear()
    valid = Snapshot.objects.filter(config__run=run, condition=Condition.VALID)
    texts: set[str] = set()
    for snapshot in valid.only("side", "condition"):
        if (found := _known.get((snapshot.pk, version))) is None:
            side = of_snapshot(snapshot, rules)
            found = _known[snapshot.pk, version] = frozenset(side.secret_texts if side else ())
        texts |= found
    for config in run.configs.all():
        # An ignored key changes without a snapshot.
        if live := read_live(config, rules).side:
            texts.update(live.secret_texts)
    return text_masker(texts)
