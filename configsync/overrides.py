"""Live values that differ from the repo on purpose."""

from collections.abc import Iterable

from django.db import transaction

from configsync import rulebook
from configsync.comparison.sides import live_side
from configsync.drift.judging import judge, lock
from configsync.drift.readings import meaning, parsed
from configsync.models import ConfigFile, Override
from runs.accounts.models import User


@transaction.atomic
def declare(
    config: ConfigFile, keys: Iterable[str], data: bytes, *, actor: User | None, reason: str = ""
) -> None:
    """Call it before `data` is written, so that the follower never takes the keys for drift."""
    if (watch := lock(config.run_id)) is None:
        return
    side = live_side(parsed(data, config.path), rulebook.stated_rules(watch))
    for key in keys:
        config.overrides.filter(key=key, against="").delete()
        name = actor.name if actor else "Tailboard"
        Override.objects.create(
            config=config, key=key, value=meaning(side, key), actor=name, reason=reason
        )
    judge(watch)


def withdraw(config: ConfigFile, keys: Iterable[str]) -> None:
    """For a declared override that was not written after all."""
    config.overrides.filter(key__in=list(keys), against="").delete()
