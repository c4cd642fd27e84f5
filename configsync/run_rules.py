"""A run's rules: the repo's file, with what was added in the browser on top."""

import json
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import tomlkit

from configsync.comparison.editing import OPPOSITES
from configsync.comparison.rules import Rules, parse_rules
from configsync.models import Watch
from runs import crypto
from runs.models import Run
from runs.series.storage import sql

DEFAULT_PATH = "tailboard.toml"

_HOT_KEYS = """
    SELECT run_id, key FROM evidence_report WHERE run_id = ANY(%s::bigint[]) AND reloaded
    UNION ALL SELECT run_id, key FROM evidence_review, jsonb_each(effects)
    WHERE run_id = ANY(%s::bigint[]) AND value @> '{"applied_while_running": true}'"""


def repo_text(watch: Watch) -> str:
    return _text(watch.sealed_repo_rules)


def browser_text(watch: Watch) -> str:
    return _text(watch.sealed_browser_rules)


def stated_rules(watch: Watch, from_repo: str | None = None) -> Rules:
    """The rules as they are written. `from_repo` tries out another text for the repo's file."""
    lower = repo_text(watch) if from_repo is None else from_repo
    return _layered(
        lower if watch.use_repo_rules else "", browser_text(watch), tuple(watch.kept_secrets)
    )


def rules_for(watch: Watch) -> Rules:
    """A key that the trainer has reloaded is hot, whatever the rules claim."""
    return stated_rules(watch).with_hot(hot_keys(watch.run))


def version(watch: Watch) -> str:
    """A digest that changes whenever the written rules do."""
    parts = [repo_text(watch), browser_text(watch), watch.use_repo_rules, watch.kept_secrets]
    return crypto.digest(repr(parts).encode())


def version_without_alerts(watch: Watch) -> str:
    """Like `version`, but alert rules, gates, comments and layout do not count."""
    texts = [repo_text(watch) if watch.use_repo_rules else "", browser_text(watch)]
    tables = [tomllib.loads(text) | {"alert": None} for text in texts]
    for table in tables:
        table.pop("gate", None)
    parts = json.dumps([tables, watch.kept_secrets], sort_keys=True, default=str)
    return crypto.digest(parts.encode())


def stated_secrets(watch: Watch) -> list[str]:
    """The `secret` patterns that the repo's and the browser's rules have now."""
    tables = [tomllib.loads(repo_text(watch)), tomllib.loads(browser_text(watch))]
    return [pattern for table in tables for pattern in table.get("secret", [])]


def keep_secrets(watch: Watch) -> None:
    """Whoever can commit to the repo must not be able to reveal a secret by dropping its rule."""
    watch.kept_secrets = sorted({*watch.kept_secrets, *stated_secrets(watch)})


def _text(sealed: bytes | memoryview) -> str:
    return crypto.decrypt(sealed).decode() if sealed else ""


@lru_cache(maxsize=128)
def _layered(lower: str, upper: str, secrets: tuple[str, ...]) -> Rules:
    table, additions = tomllib.loads(lower), tomllib.loads(upper)
    for label, opposite in OPPOSITES.items():
        claimed = additions.get(label, [])
        table[opposite] = [each for each in table.get(opposite, []) if each not in claimed]
    text = tomlkit.dumps(_merge(table, additions)) if lower and upper else lower or upper
    rules = parse_rules(text.encode(), "The repo's rules and the browser's together")
    return replace(rules, secret=tuple(dict.fromkeys([*rules.secret, *secrets])))


def _merge(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    merged = lower | upper
    for name in lower.keys() & upper.keys():
        if isinstance(upper[name], dict):
            merged[name] = lower[name] | upper[name]
        elif isinstance(upper[name], list):
            replaced = [_identity(item) for item in upper[name]]
            kept = [item for item in lower[name] if _identity(item) not in replaced]
            merged[name] = kept + upper[name]
    return merged


def _identity(item: Any) -> Any:
    """A check takes the place of the one with its name."""
    return item.get("name", item) if isinstance(item, dict) else item


def reloaded_keys(run: Run) -> list[str]:
    """Keys that the trainer has reported reloading. They are hot, whatever the rules claim."""
    reloaded = run.reports.filter(reloaded=True).order_by("key")
    return list(reloaded.values_list("key", flat=True))


def hot_keys(run: Run) -> list[str]:
    return hot_keys_by_run([run])[run.pk]


def hot_keys_by_run(runs: Sequence[Run]) -> dict[int, list[str]]:
    """The reloaded keys, and the ones whose change the metrics confirmed with no restart."""
    hot: dict[int, set[str]] = {run.pk: set() for run in runs}
    for run_id, key in sql.fetch(_HOT_KEYS, [list(hot)] * 2):
        hot[run_id].add(key)
    return {run_id: sorted(keys) for run_id, keys in hot.items()}
