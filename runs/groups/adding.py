"""Adds what a scan found to its group, a batch at a time, and keeps count of what still waits."""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs import creating
from runs.errors import Conflict
from runs.hosts import follower
from runs.models import Group

# A batch holds the group's row until it commits, and so delays a stop or an edit.
_BATCH = 100

_Match = TypeVar("_Match")
_Prepared = TypeVar("_Prepared")


def add_in_batches(
    group: Group,
    matches: Sequence[_Match],
    prepare: Callable[[_Match], _Prepared],
    save: Callable[[list[_Prepared]], None],
    seconds: float,
) -> str:
    """Returns the last refusal, and leaves in `group.waiting` what there was no time for.

    `save` stores a batch, inside a transaction.
    It adds nothing once the group is stopped, edited or deleted.
    """
    followed = Group.objects.filter(pk=group.pk, spec=group.spec, scan_after__isnull=False)
    deadline, error, unprepared = time.monotonic() + seconds, "", iter(matches)
    group.waiting = len(matches)
    with creating.config_setup().shared_reads():
        while group.waiting:
            batch = []
            for match in islice(unprepared, _BATCH):
                batch.append(prepare(match))
                if time.monotonic() > deadline:
                    break
            error = _save(group, followed, batch, save) or error
            if time.monotonic() > deadline:
                break
    return error


@transaction.atomic
def _save(
    group: Group,
    followed: QuerySet[Group],
    batch: list[_Prepared],
    save: Callable[[list[_Prepared]], None],
) -> str:
    if not followed.select_for_update(no_key=True).first():
        group.waiting = 0
        return ""
    error = ""
    try:
        with transaction.atomic(), follower.refreshing_together():
            save(batch)
    except Conflict as refusal:
        # Somebody took a name meanwhile. The next scan finds these matches again.
        error = str(refusal)
    else:
        group.matched_at = timezone.now()
    group.waiting -= len(batch)
    followed.update(waiting=group.waiting, matched_at=group.matched_at)
    return error
