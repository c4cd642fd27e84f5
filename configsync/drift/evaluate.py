"""Decides whether a run has drifted, by comparing the stored repo and live sides of its configs."""

from django.utils import timezone

from configsync import run_rules
from configsync.comparison.drift import compare
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.comparison.validation import validate
from configsync.drift import intervals
from configsync.models import CheckResult, Condition, ConfigFile, DriftResult, State, Watch
from configsync.snapshots.flags import with_flags
from configsync.snapshots.load import Reading, meaning, read_live, read_repo
from runs.models import Run
from runs.status.step_budget import find_step_budget
from runs.trainers import queries as trainers


def compare_run(watch: Watch) -> None:
    """Compare all of a run's configs as they are stored. The caller holds the watch's lock."""
    rules = run_rules.rules_for(watch)
    configs = list(watch.run.configs.all())
    for config in configs:
        compare_config(config, read_repo(watch, config, rules), read_live(config, rules), rules)
    summarize_run(watch, configs)
    watch.save()


def summarize_run(watch: Watch, configs: list[ConfigFile]) -> None:
    states = (config.state for config in configs)
    watch.state = min(states, key=State.values.index, default=State.UNWATCHED)
    watch.drifted_keys = [each["key"] for config in configs for each in config.verdict["changes"]]
    watch.judged_at = watch.due_at = timezone.now()


def compare_config(config: ConfigFile, repo: Reading, live: Reading, rules: Rules) -> None:
    """Store the config's drift status, and update its drift intervals and overrides."""
    result = drift_result(config, repo, live, rules)
    if repo.side and live.side:
        keys = [change["key"] for change in result["changes"]]
        intervals.update(config, keys, repo.side, live.side, rules)
        _update_overrides(config, repo.side, live.side)
    if result != config.verdict:
        config.state, config.verdict = result["state"], result
        config.save(update_fields=["state", "verdict"])


def drift_result(config: ConfigFile, repo: Reading, live: Reading, rules: Rules) -> DriftResult:
    outcomes = validate(live.side, rules) if live.side else []
    checks = [
        CheckResult(name=each.name, state=each.state, detail=each.detail) for each in outcomes
    ]
    if repo.side and live.side:
        comparison = compare(repo.side, live.side, rules)
        return DriftResult(
            state=comparison.state,
            notes=comparison.notes,
            changes=[change.to_json() for change in comparison.changes],
            compared=comparison.compared,
            skipped=comparison.skipped,
            checks=checks,
            aliases=comparison.suggested_aliases,
        )
    state, notes = _why_not_compared(config, repo, live)
    return DriftResult(state=state, notes=notes, changes=[], compared=0, skipped=0, checks=checks)


def _why_not_compared(config: ConfigFile, repo: Reading, live: Reading) -> tuple[str, list[str]]:
    """The drift status and the notes for a config whose sides cannot be compared."""
    notes = [reading.error for reading in (live, repo) if reading.error]
    conditions = {repo.condition, live.condition}
    if Condition.INVALID in conditions:
        return State.INVALID, notes
    if Condition.MISSING in conditions:
        return State.MISSING, notes
    if not notes and not config.path:
        return State.UNWATCHED, ["No config on the host is watched, so nothing is compared."]
    if not notes and not config.layers:
        return State.UNWATCHED, [f"There is no file in a repo to compare {config.path} with."]
    return State.UNKNOWN, notes or [f"{config.path} has not been read yet."]


def _update_overrides(config: ConfigFile, repo: Side, live: Side) -> None:
    """Activate an override once the host has its value, and end it once either value changes."""
    for override in config.overrides.all():
        value, against = meaning(live, override.key), meaning(repo, override.key)
        if not override.against and value == override.value:
            override.against = against
            override.save(update_fields=["against"])
        elif override.against and (value, against) != (override.value, override.against):
            override.delete()


def update_step_budget(watch: Watch, lives: list[Side]) -> None:
    watch.step_key = watch.run.logs.values_list("step_key", flat=True).first() or ""
    if lives and not watch.run.frozen:
        trainer = trainers.latest(watch.run)
        in_effect = (with_flags(live, trainer) for live in lives)
        budgets = (find_step_budget(values, watch.step_key) for values in in_effect)
        # If the config names no step budget, a budget that somebody set by hand stays.
        if (budget := next(filter(None, budgets), None)) and budget != watch.run.step_budget:
            Run.objects.filter(pk=watch.run_id).update(step_budget=budget)
