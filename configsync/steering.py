"""Finds the runs whose trials and gates have something new to go by, and checks them."""

import random
import time
from collections.abc import Callable, Iterable
from typing import Any

from django.db import transaction

from configsync.due_reviews import digest, reviewable_runs
from configsync.evidence.in_effect import RunFacts
from configsync.gates import service as gates
from configsync.gates.models import SETTLED, GateState
from configsync.models import LOST_DATABASE, lock_watch
from configsync.trials import service as trials
from runs.errors import log_and_continue
from runs.models import Run

# With hundreds of busy runs, each gate is checked less often, so that gates never fill a core.
_BUDGET_SECONDS = 1.0


def check_runs() -> None:
    """Trials come first, so that no gate can delay a revert."""
    deadline = time.monotonic() + _BUDGET_SECONDS
    on_trial = trials.under_way().values_list("push__run", "basis")
    for run_id in _due(on_trial):
        _check(run_id, trials.check)
    counting = GateState.objects.filter(run__in=Run.objects.unfrozen()).exclude(basis=SETTLED)
    due = _due(counting.values_list("run", "basis"))
    for run_id in random.sample(due, len(due)):
        _check(run_id, gates.check)
        if time.monotonic() > deadline:
            break


def _due(checked: Iterable[tuple[int, str]]) -> list[int]:
    """`checked` holds a run's id and the basis of the last check, for each trial or gate."""
    pairs = list(checked)
    bases = _bases([run_id for run_id, _ in pairs]) if pairs else {}
    return sorted({run_id for run_id, basis in pairs if bases.get(run_id, basis) != basis})


def _check(run_id: int, check: Callable[[RunFacts, str], None]) -> None:
    """The lock makes a second worker see what the first did, so nothing happens twice."""
    failure = f"Could not check the gates or trials of run {run_id}"
    with log_and_continue(failure, unless=LOST_DATABASE), transaction.atomic():
        watch = lock_watch(run_id)
        if watch and (basis := _bases([run_id]).get(run_id)):
            check(RunFacts(watch), basis)


def _bases(run_ids: list[int]) -> dict[int, str]:
    """By run id, a digest of all that a check goes by. It lacks runs whose logs are behind."""
    parts = [
        "basis",
        "rows",
        "activity",
        "activity_reason",
        "host__revision",
        "review__reviewed_at",
    ]
    runs: Any = reviewable_runs().filter(pk__in=run_ids).annotate(digest=digest(*parts))
    return dict(runs.values_list("pk", "digest"))
