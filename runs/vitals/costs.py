"""What a run has cost: its host's price, for the time that its trainer ran.

While several watched runs train on one host, each bears an equal part, so that the parts add up to
the bill. Tailboard cannot tell how much of the GPUs each one uses.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Max
from django.db.models.functions import Least
from django.utils import timezone

from runs.models import Run
from runs.trainers.models import Trainer
from runs.vitals.models import Price

# Unix times, in seconds.
Span = tuple[float, float]

# A trainer that has not been seen for longer may have ended at any time since.
_UNSEEN = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Cost:
    dollars: float
    seconds: float
    # What the whole host cost in that time. It is more than `dollars` if the host was shared.
    host_dollars: float
    # Of `dollars` and `seconds`, the parts in which the run's config had drifted.
    drifted_dollars: float
    drifted_seconds: float
    # The run may have trained for longer than Tailboard saw.
    at_least: bool = False

    @property
    def is_shared(self) -> bool:
        return not math.isclose(self.dollars, self.host_dollars)


def of_run(run: Run, drifted: Iterable[Span] = ()) -> Cost | None:
    """None if the host has never had a price, or the run was never seen training."""
    stored = Price.objects.filter(host=run.host_id).values_list("since", "dollars_per_hour")
    prices = {since.timestamp() if since else -math.inf: price for since, price in stored}
    if not prices:
        return None
    spans, uncertain = _training_times(run.host_id)
    if run.pk not in spans:
        return None
    return divide(run.pk, spans, prices, drifted, at_least=run.pk in uncertain)


def divide(
    run_id: int,
    spans: Mapping[int, Sequence[Span]],
    prices: Mapping[float, float],
    drifted: Iterable[Span],
    *,
    at_least: bool = False,
) -> Cost:
    """`spans` says when each run trained, and `prices` from when each price an hour applies."""
    changes: defaultdict[float, list[tuple[int | None, int]]] = defaultdict(list)
    # None stands for the drift.
    for owner, own in [*spans.items(), (None, drifted)]:
        for start, end in own:
            if start < end:
                changes[start].append((owner, 1))
                changes[end].append((owner, -1))
    dollars = seconds = host_dollars = drifted_dollars = drifted_seconds = price = 0.0
    open_spans: Counter[int | None] = Counter()
    for start, end in pairwise(sorted({*changes, *prices})):
        price = prices.get(start, price)
        for owner, change in changes[start]:
            open_spans[owner] += change
            if not open_spans[owner]:
                del open_spans[owner]
        if run_id not in open_spans:
            continue
        is_drifted, whole = None in open_spans, price * (end - start) / 3600
        share = whole / (len(open_spans) - is_drifted)
        dollars, host_dollars = dollars + share, host_dollars + whole
        seconds += end - start
        if is_drifted:
            drifted_dollars += share
            drifted_seconds += end - start
    return Cost(dollars, seconds, host_dollars, drifted_dollars, drifted_seconds, at_least)


def _training_times(host_id: int) -> tuple[dict[int, list[Span]], set[int]]:
    """When each of the host's runs trained, and the runs for which that may not be all."""
    spans: dict[int, list[Span]] = {}
    uncertain, now = set(), timezone.now()
    seen = Trainer.objects.filter(run__host=host_id, seen_at__isnull=False)
    for run_id, start, seen_at, ended_at in seen.values_list(
        "run", "started_at", "seen_at", "ended_at"
    ):
        end = ended_at or now
        if seen_at and end - seen_at > _UNSEEN:
            end = seen_at
            uncertain.add(run_id)
        spans.setdefault(run_id, []).append(_span(start, end))
    # Where no trainer was seen, the logs show for how long the run was watched while it trained.
    others = Run.objects.filter(host=host_id, logs__last_row_at__isnull=False).exclude(pk__in=spans)
    written = others.annotate(end=Max(Least("logs__last_row_at", "logs__modified_at")))
    for run_id, start, end in written.values_list("pk", "created_at", "end"):
        if start < end:
            spans[run_id] = [_span(start, end)]
            uncertain.add(run_id)
    return spans, uncertain


def _span(start: datetime, end: datetime) -> Span:
    return start.timestamp(), end.timestamp()
