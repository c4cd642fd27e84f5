"""Rules that Tailboard can see a run would be better with."""

from collections import Counter

import tomlkit

from configsync.comparison import editing
from configsync.evidence import suggesting
from configsync.evidence.suggesting import Suggestion
from configsync.models import ConfigFile, Place
from configsync.sides import rules_of
from runs.models import Run

# A live file with this many keys of its own looks like a dump with its defaults filled in.
_DUMP_KEYS = 10
# A key that changed in this many of the latest snapshots is rewritten by the trainer.
_CHURN_CHANGES = 5
_CHURN_SNAPSHOTS = 8


def suggestions(run: Run) -> list[Suggestion]:
    configs = list(run.configs.all())
    found = [each for config in configs for each in from_verdict(config) + _from_churn(config)]
    found += suggesting.suggestions(run)
    return list(dict.fromkeys(found))


def from_verdict(config: ConfigFile) -> list[Suggestion]:
    found = [
        Suggestion(f"`{old}` looks like an old name for `{new}`.", editing.add_alias("", old, new))
        for old, new in config.verdict.get("aliases", {}).items()
    ]
    own = sum(change["kind"] == "live_only" for change in config.verdict["changes"])
    if own >= _DUMP_KEYS:
        reason = f"{own:,} keys are only in the live file, as in a dump that includes defaults."
        found.append(Suggestion(reason, tomlkit.dumps({"live_only": "ignore"})))
    return found


def _from_churn(config: ConfigFile) -> list[Suggestion]:
    latest = config.snapshots.filter(side=Place.LIVE).order_by("-id")[:_CHURN_SNAPSHOTS]
    changes = Counter(key for keys in latest.values_list("changed_keys", flat=True) for key in keys)
    restless = [key for key, count in changes.items() if count >= _CHURN_CHANGES]
    return [
        Suggestion(f"`{key}` keeps changing on the host.", editing.add_pattern("", "ignore", key))
        for key in restless
        if not rules_of(config.run).ignores(key)
    ]
