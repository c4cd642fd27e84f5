"""Records the values on a host that differ from the repo on purpose."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db import transaction

from configsync import run_rules
from configsync.comparison.sides import Side, live_side, same
from configsync.drift.evaluate import compare_run
from configsync.models import ConfigFile, KeptOverride, Override, lock_watch
from configsync.snapshots.load import meaning, parsed
from configsync.snapshots.sides import Sides
from runs.accounts.models import User
from runs.models import Run

_KEPT_FIELDS = tuple(KeptOverride.__annotations__)


def declare(
    config: ConfigFile, keys: Iterable[str], data: bytes, *, actor: User | None, reason: str = ""
) -> None:
    """Call it before `data` is written, so that no poll reports the keys as drift."""
    name = actor.name if actor else "Tailboard"
    _declare(config, dict.fromkeys(keys, (name, reason)), data)


def declare_reverted(config: ConfigFile, keys: Iterable[str], data: bytes, now: Sides) -> None:
    """Like `declare`, for those keys whose value from the repo has failed its trial."""
    if (repo := now.repo) and (live := now.live):
        from_repo = [key for key in keys if same(repo.get(key), live.get(key))]
        _declare(config, dict.fromkeys(from_repo, ("", "")), data)


def in_force(config: ConfigFile, keys: Iterable[str], live: Side | None) -> list[KeptOverride]:
    """The overrides of these keys that the live file has, in the form that `reinstate` takes."""
    wanted, every = set(keys), config.overrides.order_by("id").values(*_KEPT_FIELDS)
    stored: Any = [each for each in every if each["key"] in wanted]
    return [each for each in stored if live and each["value"] == meaning(live, each["key"])]


def reinstate(
    config: ConfigFile, earlier: Iterable[KeptOverride], result: Side, repo: Side | None
) -> None:
    """Like `declare`, for a rollback. An override stays ended if the repo's value has changed."""
    returning = {
        each["key"]: (each["actor"], each["reason"])
        for each in earlier
        if each["value"] == meaning(result, each["key"])
        and (repo is None or each["against"] in ("", meaning(repo, each["key"])))
    }
    if returning:
        _declare(config, returning, result.layers[0].data)


def copy(source: Run, into: Run, actor: User | None) -> None:
    """Copy the overrides to a run that was split off from `source` and has its configs."""
    for config in into.configs.exclude(path=""):
        stored = Override.objects.filter(config__run=source, config__path=config.path)
        for fields in stored.values(*_KEPT_FIELDS, "created_at"):
            Override.objects.create(config=config, **fields)


def withdraw(config: ConfigFile, keys: Iterable[str]) -> None:
    """Delete overrides that were declared, but were not written after all."""
    config.overrides.filter(key__in=list(keys), against="").delete()


@transaction.atomic
def _declare(config: ConfigFile, authors: Mapping[str, tuple[str, str]], data: bytes) -> None:
    """`authors` holds, for each key, who chose its value and why."""
    watch = lock_watch(config.run_id)
    if watch is None or not watch.run.configs.filter(pk=config.pk).exists():
        return
    side = live_side(parsed(data, config.path), run_rules.stated_rules(watch))
    withdraw(config, authors)
    for key, (name, reason) in authors.items():
        Override.objects.create(
            config=config, key=key, value=meaning(side, key), actor=name, reason=reason
        )
    compare_run(watch)
