"""Deletes old snapshots that the next one has made redundant, as where a key changes constantly.

Each key keeps its first value, its last change and its value at each start, from which Tailboard
works out which value a trainer uses.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain, pairwise

from django.db import transaction
from django.db.models import Count, F

from configsync import run_rules
from configsync.evidence.models import Start
from configsync.models import Condition, Drift, Snapshot, Watch, lock_watch
from configsync.snapshots.load import of_snapshot
from runs.trainers.models import Trainer

# Of each side. A review of the evidence reads this many.
KEPT = 200


def count(before: datetime) -> int:
    """At most this many would go, since one that holds a former secret stays."""
    return sum(len(_overwritten(*side, before)) for side in _long_sides())


def thin(before: datetime) -> int:
    """Also delete the periods of drift that ended among those snapshots."""
    deleted = 0
    for run_id, config_id, side in _long_sides():
        # Parsing is slow, so it comes before the lock.
        watch = Watch.objects.get(run=run_id)
        pairs = list(_without_former_secrets(_overwritten(run_id, config_id, side, before), watch))
        with transaction.atomic():
            locked = lock_watch(run_id)
            if locked and run_rules.version(locked) == run_rules.version(watch):
                deleted += _delete(pairs)
    return deleted


def _long_sides() -> list[tuple[int, int, str]]:
    sides = Snapshot.objects.values_list("config__run", "config", "side").order_by()
    return [row[:3] for row in sides.annotate(size=Count("pk")).filter(size__gt=KEPT)]


def _overwritten(run_id: int, config_id: int, side: str, before: datetime) -> list[tuple[int, int]]:
    """Each old snapshot whose changed keys all change again in the next, with that next one."""
    valid = Snapshot.objects.filter(config=config_id, side=side, condition=Condition.VALID)
    rows = list(valid.only("changed_keys", "taken_at"))
    needed = _referred_to(config_id, before)
    lives = Trainer.objects.filter(run=run_id).values_list("started_at", "ended_at")
    starts = Start.objects.filter(run=run_id).values_list("at", flat=True)
    for moment in filter(None, chain(starts, *lives)):
        needed.add(max((row.pk for row in rows if row.taken_at <= moment), default=0))
    return [
        (old.pk, new.pk)
        for old, new in pairwise(rows[1 : 1 - KEPT])
        if old.taken_at < before
        and old.pk not in needed
        and set(old.changed_keys) <= set(new.changed_keys)
    ]


def _referred_to(config_id: int, before: datetime) -> set[int]:
    """The snapshots that a push, a period of drift or any other row still needs."""
    needed: set[int] = set()
    for relation in Snapshot._meta.get_fields(include_hidden=True):
        if relation.auto_created and not relation.concrete:
            name = relation.field.name  # type: ignore[union-attr]
            rows = relation.related_model._base_manager.filter(**{f"{name}__config": config_id})  # type: ignore[union-attr]
            if relation.related_model is Drift:
                rows = rows.exclude(closed__taken_at__lt=before)
            needed.update(rows.values_list(name, flat=True))
    return needed


def _without_former_secrets(
    pairs: list[tuple[int, int]], watch: Watch
) -> Iterator[tuple[int, int]]:
    """A secret is masked in old output only for as long as a snapshot holds it."""
    rules = run_rules.stated_rules(watch)

    def secrets_of(snapshot_id: int) -> set[str]:
        side = of_snapshot(Snapshot.objects.get(pk=snapshot_id), rules)
        return set(side.secret_texts if side else ())

    return ((old, new) for old, new in pairs if secrets_of(old) <= secrets_of(new))


def _delete(pairs: list[tuple[int, int]]) -> int:
    old_ids = {old for old, _ in pairs}
    # Another worker may have been here first.
    present = dict(Snapshot.objects.filter(pk__in=old_ids).values_list("pk", "deleted_before"))
    gaps: dict[int, int] = {}
    for old, new in pairs:
        if old in present:
            gaps[new] = gaps.pop(old, 0) + present[old] + 1
    for snapshot_id, size in gaps.items():
        Snapshot.objects.filter(pk=snapshot_id).update(deleted_before=F("deleted_before") + size)
    Snapshot.objects.filter(pk__in=present).only("pk").delete()
    return len(present)
