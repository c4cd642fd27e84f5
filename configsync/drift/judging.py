"""Works out a run's verdict from what is stored, and keeps everything that follows from it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from configsync import rulebook
from configsync.comparison import hydra
from configsync.comparison.drift import compare
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.comparison.validation import validate
from configsync.drift import alerts, moments, recording, stretches
from configsync.drift.budget import step_budget
from configsync.drift.readings import Reading, meaning, read_live, read_repo
from configsync.models import Condition, ConfigFile, State, Watch
from runs.models import Run
from runs.tailing.models import Log

logger = logging.getLogger(__name__)

_SOONEST_UPDATE = timedelta(seconds=1.5)
_LATEST_UPDATE = timedelta(seconds=60)
# The rest wait for the next sweep, which looks at the repos first.
_UPDATES_A_SWEEP = 50


def lock(run_id: int) -> Watch | None:
    """Inside a transaction: the run's watch, held against every other change."""
    watches = Watch.objects.select_for_update(of=["self"]).select_related("run__host")
    return watches.filter(run_id=run_id).first()


@contextmanager
def alone(run_id: int) -> Iterator[None]:
    """In a loop over runs, a fault in one must not leave the others unwatched."""
    try:
        yield
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("The configs of run %d could not be judged", run_id)


def judge(watch: Watch) -> None:
    """With the lock, after a change to the rules or to what is watched. It saves the watch."""
    rules = rulebook.rules_for(watch)
    configs, lives = list(watch.run.configs.all()), []
    for config in configs:
        lives.append(live := read_live(config, rules))
        recording.record_repo_side(watch, config, repo := read_repo(watch, config, rules), rules)
        recording.record_live_side(config, live, rules, None)
        _judge_file(config, repo, live, rules)
    _keep_budget(watch, [live.side for live in lives if live.side])
    _sum_up(watch, configs)
    _report(watch)
    watch.save()


def judge_repo_side(watch: Watch, configs: list[ConfigFile]) -> None:
    """One commit can reach hundreds of runs: all get their verdicts first, and incidents after."""
    rules = rulebook.rules_for(watch)
    for config in configs:
        recording.record_repo_side(watch, config, repo := read_repo(watch, config, rules), rules)
        _judge_file(config, repo, read_live(config, rules), rules)
    _sum_up(watch, configs)
    watch.save()


def judge_live_side(
    watch: Watch, configs: list[ConfigFile], changed: ConfigFile, seen: moments.Moment
) -> None:
    """It runs in a follower, which has other runs to poll, so incidents are left to the sweep."""
    rules = rulebook.rules_for(watch)
    repo, live = read_repo(watch, changed, rules), read_live(changed, rules)
    if hydra.is_dump(changed.path):
        recording.record_repo_side(watch, changed, repo, rules)
    recording.record_live_side(changed, live, rules, seen)
    _judge_file(changed, repo, live, rules)
    lives = (live if each is changed else read_live(each, rules) for each in configs)
    _keep_budget(watch, [each.side for each in lives if each.side])
    _sum_up(watch, configs)
    watch.save()


def update_due() -> None:
    """Follow what changes while the configs do not: the cost, the evidence and the step key."""
    first_log = Log.objects.filter(run=OuterRef("run")).values("step_key")[:1]
    watches = Watch.objects.unfrozen().annotate(log_key=Coalesce(Subquery(first_log), "step_key"))
    due = watches.filter(Q(due_at__lte=timezone.now()) | ~Q(step_key=F("log_key")))
    due = due.order_by("due_at")[:_UPDATES_A_SWEEP]
    for run_id, step_key, log_key in due.values_list("run_id", "step_key", "log_key"):
        with alone(run_id), transaction.atomic():
            if (watch := lock(run_id)) and step_key != log_key:
                judge(watch)
            elif watch:
                _report(watch)
                watch.save(update_fields=["due_at"])


def _sum_up(watch: Watch, configs: list[ConfigFile]) -> None:
    states = (config.state for config in configs)
    watch.state = min(states, key=State.values.index, default=State.UNWATCHED)
    watch.drifted_keys = [each["key"] for config in configs for each in config.verdict["changes"]]
    watch.judged_at = watch.due_at = timezone.now()


def _report(watch: Watch) -> None:
    # Often at first: evidence trails a change by a poll or two, and belongs in the first message.
    again_in = min(max(timezone.now() - watch.judged_at, _SOONEST_UPDATE), _LATEST_UPDATE)
    watch.due_at = timezone.now() + again_in if alerts.report(watch) else None


def _judge_file(config: ConfigFile, repo: Reading, live: Reading, rules: Rules) -> None:
    verdict: dict[str, Any] = {"notes": [], "changes": [], "compared": 0, "skipped": 0}
    if repo.side and live.side:
        comparison = compare(repo.side, live.side, rules)
        verdict |= comparison.to_json() | {"aliases": comparison.suggested_aliases}
        keys = [change.key for change in comparison.changes]
        stretches.update(config, keys, repo.side, live.side, rules)
        _follow_overrides(config, repo.side, live.side)
    else:
        verdict["state"], verdict["notes"] = _obstacle(config, repo, live)
    outcomes = validate(live.side, rules) if live.side else []
    verdict["checks"] = [
        {"name": each.name, "state": each.state, "detail": each.detail} for each in outcomes
    ]
    if verdict != config.verdict:
        config.state, config.verdict = verdict["state"], verdict
        config.save(update_fields=["state", "verdict"])


def _obstacle(config: ConfigFile, repo: Reading, live: Reading) -> tuple[str, list[str]]:
    """Why the sides cannot be compared."""
    notes = [reading.error for reading in (live, repo) if reading.error]
    conditions = {repo.condition, live.condition}
    if Condition.INVALID in conditions:
        return State.INVALID, notes
    if Condition.MISSING in conditions:
        return State.MISSING, notes
    if not notes and not config.path:
        return State.UNWATCHED, ["No config on the host is watched, so nothing is compared."]
    if not notes and not config.layers:
        return State.UNWATCHED, [f"{config.path} has no file in a repo to be compared with."]
    return State.UNKNOWN, notes or [f"{config.path} has not been read yet."]


def _follow_overrides(config: ConfigFile, repo: Side, live: Side) -> None:
    for override in config.overrides.all():
        value, against = meaning(live, override.key), meaning(repo, override.key)
        if not override.against and value == override.value:
            override.against = against
            override.save(update_fields=["against"])
        elif override.against and (value, against) != (override.value, override.against):
            override.delete()


def _keep_budget(watch: Watch, lives: list[Side]) -> None:
    watch.step_key = watch.run.logs.values_list("step_key", flat=True).first() or ""
    if lives and not watch.run.frozen:
        budgets = (step_budget(live.for_expressions(), watch.step_key) for live in lives)
        # Where the config names none, one that somebody set by hand stays.
        if (budget := next(filter(None, budgets), None)) and budget != watch.run.step_budget:
            Run.objects.filter(pk=watch.run_id).update(step_budget=budget)
