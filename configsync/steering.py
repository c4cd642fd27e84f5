"""Finds the runs whose trials and gates have something new to go by, and checks them."""

from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.db.models import CharField, F, Value
from django.db.models.functions import MD5, Concat

from configsync.due_reviews import reviewable_runs
from configsync.evidence.in_effect import RunFacts
from configsync.gates import service as gates
from configsync.gates.models import GateState
from configsync.models import LOST_DATABASE, lock_watch
from configsync.trials import service as trials
from runs.errors import log_and_continue
from runs.models import Run


def check_runs() -> None:
    """With no gate and no open trial anywhere, this is one query."""
    counting = GateState.objects.filter(run__in=Run.objects.unfrozen()).order_by()
    checked = counting.values_list("run", "basis").union(
        trials.under_way().values_list("push__run", "basis")
    )
    if not (pairs := list(checked)):
        return
    bases = _bases([run_id for run_id, _ in pairs])
    for run_id in sorted({run_id for run_id, basis in pairs if bases.get(run_id, basis) != basis}):
        with log_and_continue(f"Could not steer run {run_id}", unless=LOST_DATABASE):
            # A verdict is committed first, so that a fault in a gate cannot undo a revert.
            _check(run_id, trials.check)
            _check(run_id, gates.check)


@transaction.atomic
def _check(run_id: int, check: Callable[[RunFacts, str], None]) -> None:
    """The lock makes a second worker see what the first did, so nothing happens twice."""
    watch = lock_watch(run_id)
    if watch and (basis := _bases([run_id]).get(run_id)):
        check(RunFacts(watch), basis)


def _bases(run_ids: list[int]) -> dict[int, str]:
    """By run id, a digest of all that a check goes by. It lacks runs whose logs are behind."""
    parts = [F("basis"), F("rows"), F("activity_reason"), F("review__reviewed_at")]
    joined = Concat(
        *(each for part in parts for each in (part, Value("/"))), output_field=CharField()
    )
    runs: Any = reviewable_runs().filter(pk__in=run_ids).annotate(digest=MD5(joined))
    return dict(runs.values_list("pk", "digest"))
