"""A run's stored drift status, which counts as unknown while its host is not being read."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import prefetch_related_objects

from configsync.models import ConfigFile, Override, State, Watch
from configsync.reporting.explain import DriftDetail, details_by_run
from runs.hosts.models import Host
from runs.models import Run


def is_stale(run: Run, state: str, host: Host | None = None) -> bool:
    """A host that is not being read may have changed since. A finished run's status is final."""
    if run.frozen or state == State.UNWATCHED:
        return False
    host = host or run.host
    return not host.is_current or bool(host.watcher_error(run.pk))


def states(runs: Sequence[Run]) -> dict[int, tuple[str, list[str]]]:
    """By run id: the state, and the keys that drifted."""
    by_id = {run.pk: run for run in runs}
    found: dict[int, tuple[str, list[str]]] = {pk: (State.UNWATCHED, []) for pk in by_id}
    hosts = Host.objects.in_bulk({run.host_id for run in runs})
    watches = Watch.objects.filter(run__in=list(by_id))
    for run_id, state, keys in watches.values_list("run", "state", "drifted_keys"):
        run = by_id[run_id]
        stale = is_stale(run, state, hosts.get(run.host_id))
        found[run_id] = (State.UNKNOWN, []) if stale else (state, keys)
    return found


def only_overridden(drift: Mapping[int, tuple[str, list[str]]]) -> set[int]:
    """Of the runs in the result of `states`, those that differ only by deliberate overrides."""
    left = {pk: Counter(keys) for pk, (state, keys) in drift.items() if state == State.DRIFTED}
    overrides = Override.objects.filter(config__run__in=list(left), config__retired_at=None)
    keys = overrides.exclude(against="").values_list("config__run", "config", "key")
    for run_id, _, key in keys.distinct():
        left[run_id][key] -= 1
    return {pk for pk, keys in left.items() if not +keys}


def drift_json(run: Run) -> dict[str, Any]:
    """Like `diff --json`, for all the run's configs. Each change also has its cause and start."""
    return drift_json_by_run([run])[run.pk]


def drift_json_by_run(runs: Sequence[Run]) -> dict[int, dict[str, Any]]:
    configs = defaultdict(list)
    # One statement, so that a run's state is that of its configs.
    stored = ConfigFile.objects.filter(run__in=runs).select_related("run__watch")
    for config in stored.defer("sealed_live", "sealed_launch"):
        configs[config.run].append(config)
    prefetch_related_objects(list(configs), "host", "watch__repo")
    current = {run: own for run, own in configs.items() if not is_stale(run, run.watch.state)}
    details = details_by_run(current)
    found = {run.pk: _not_compared(State.UNWATCHED, []) for run in runs}
    for run, own in configs.items():
        if run in current:
            found[run.pk] = _compared(run.watch, own, details.get(run.pk, []))
        else:
            found[run.pk] = _not_compared(State.UNKNOWN, [stale_note(run)])
    return found


def _not_compared(state: str, notes: list[str]) -> dict[str, Any]:
    counts = {"compared": 0, "skipped": 0}
    return {"state": state, "notes": notes, "changes": [], **counts, "checks": []}


def _compared(
    watch: Watch, configs: Sequence[ConfigFile], details: Sequence[DriftDetail]
) -> dict[str, Any]:
    notes = [note for config in configs for note in config.verdict["notes"]]
    return {
        "state": watch.state,
        "notes": list(dict.fromkeys(filter(None, [*notes, rules_note(watch), clone_note(watch)]))),
        "changes": [detail.to_json() for detail in details],
        "compared": sum(config.verdict["compared"] for config in configs),
        "skipped": sum(config.verdict["skipped"] for config in configs),
        "checks": [check for config in configs for check in config.verdict["checks"]],
    }


def stale_note(run: Run) -> str:
    unread = f"The host {run.host.name} is not being read, so its config may have changed."
    return run.host.watcher_error(run.pk) or unread


def clone_note(watch: Watch) -> str:
    if not (watch.repo and watch.repo.host_id):
        return ""
    return (
        "The config is compared with the git clone on the host itself, so commits made elsewhere "
        "are not seen until they are pulled there."
    )


def rules_note(watch: Watch) -> str:
    return watch.rules_error and f"{watch.rules_error} The last rules that were valid still apply."
