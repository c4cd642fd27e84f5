"""Sends one message with the results when a trainer completes. A sweep's runs share messages."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from urllib.parse import urlencode

from django.db import transaction
from django.utils import timezone

from runs.accounts.models import User
from runs.alerts import outbox, subscriptions
from runs.alerts.digests import GROUP_DIGESTS, GROUP_WINDOW
from runs.alerts.incidents import GROUP_BATCH_DELAY
from runs.alerts.models import Channel, Kind, Silence
from runs.models import Group, Run
from runs.series import catalog
from runs.series.summary import summaries
from runs.text import dollars, duration, figure, number
from runs.trainers import queries
from runs.trainers.models import State, Trainer
from runs.vitals import costs

_METRICS = 8
# A run whose log was last written this long before it was added is no news.
_OLD_NEWS = timedelta(minutes=1)


@transaction.atomic
def send_due() -> None:
    now = timezone.now()
    waiting = Trainer.objects.filter(state=State.COMPLETED, announced_at=None).order_by("pk")
    batches: defaultdict[Group | Run, list[Trainer]] = defaultdict(list)
    locked = waiting.select_for_update(skip_locked=True, no_key=True, of=["self"])
    for trainer in locked.select_related("run__group", "run__host"):
        batches[trainer.run.group or trainer.run].append(trainer)
    for about, trainers in batches.items():
        if isinstance(about, Group) and _must_wait(about, trainers[0]):
            continue
        Trainer.objects.filter(pk__in=[each.pk for each in trainers]).update(announced_at=now)
        _notify(about, [each for each in trainers if _is_news(each)])


def _must_wait(group: Group, first: Trainer) -> bool:
    now = timezone.now()
    recent = Trainer.objects.filter(run__group=group, announced_at__gt=now - GROUP_WINDOW)
    is_busy = recent.values("announced_at").distinct().count() >= GROUP_DIGESTS
    return is_busy or bool(first.ended_at and now < first.ended_at + GROUP_BATCH_DELAY)


def _is_news(trainer: Trainer) -> bool:
    run = trainer.run
    if run.archived or Silence.objects.filter(run=run, until__gt=timezone.now()).exists():
        return False
    added_at = (run.group or run).created_at
    log_time = trainer.host_evidence.get("log_time") or 0
    return trainer.seen_at is not None or log_time > (added_at - _OLD_NEWS).timestamp()


def _notify(about: Group | Run, trainers: Sequence[Trainer]) -> None:
    if not trainers:
        return
    recipients: defaultdict[tuple[Trainer, ...], list[User | Channel]] = defaultdict(list)
    # Whoever does not want to hear that a trainer has ended is not told that it completed.
    for user in User.objects.filter(is_active=True).select_related("preference"):
        if Kind.ENDED not in subscriptions.preference_of(user).muted_kinds:
            recipients[tuple(t for t in trainers if subscriptions.follows(user, t.run))].append(
                user
            )
    for channel in Channel.objects.exclude(muted_kinds__contains=[Kind.ENDED.value]):
        covered = tuple(t for t in trainers if subscriptions.covers(channel, [t.run]))
        recipients[covered].append(channel)
    for own, to in recipients.items():
        if len(own) == 1 and to:
            run = own[0].run
            subject = f"{run.name}: {own[0].title}"
            outbox.notify(to, subject=subject, lines=_results(own[0]), link=run.get_absolute_url())
        elif own and to:
            subject = f"{about.name}: {len(own):,} runs have completed"
            link = f"/?{urlencode({'group': about.name})}"
            outbox.notify(to, subject=subject, lines=_one_line_each(own), link=link)


def _results(trainer: Trainer) -> list[str]:
    run = trainer.run
    lines = [queries.masked(run, [trainer])[0].cause]
    if trainer.seen_at:
        life = duration(trainer.life.total_seconds())
        lines.append(f"It ran on {run.host.name} for {life}.")
    if trainer.last_step is not None:
        lines.append(f"Its last step was {figure(trainer.last_step)}.")
    if (cost := costs.of_run(run)) and cost.dollars:
        amount = f"{'at least ' if cost.at_least else ''}{dollars(cost.dollars)}"
        share = ", as its share of the host" if cost.is_shared else ""
        lines.append(f"The run has cost {amount}{share}.")
    main = summaries([run])[run.pk].main_metric
    metrics = [each for each in catalog.metrics(run) if each.name == main or not each.bookkeeping]
    metrics.sort(key=lambda each: (each.name != main, each.constant and each.count > 1))
    return [*lines, *map(_metric_line, metrics[:_METRICS])]


def _metric_line(metric: catalog.Metric) -> str:
    if metric.turned_non_finite or metric.last is None:
        return f"{metric.name}: NaN or infinite at the end"
    line = f"{metric.name}: {number(metric.last)}"
    if metric.min == metric.max or metric.rising:
        return line
    return f"{line} (lowest {number(metric.min)}, highest {number(metric.max)})"


def _one_line_each(trainers: Sequence[Trainer]) -> list[str]:
    found, lines = summaries([trainer.run for trainer in trainers]), []
    for run in sorted((trainer.run for trainer in trainers), key=lambda each: each.name):
        summary = found[run.pk]
        value = "NaN or infinite" if summary.last_value is None else number(summary.last_value)
        result = f"{summary.main_metric} {value} at step {number(summary.step)}"
        lines.append(f"{run.name}: {result if summary.main_metric else 'no rows'}")
    return lines
