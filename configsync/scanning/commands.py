"""Masks the secrets on a trainer's command line, by the rules that mask its config."""

import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from configsync.comparison.rules import Rules, parse_rules
from configsync.comparison.sides import live_side
from configsync.formats import parse
from runs.discovery import mentions
from runs.errors import TailboardError
from runs.secrets import MASK, any_of, is_secret_name, mask_secrets

_NEEDS_QUOTES = re.compile(r"""^$|[\s"'`$&|;<>()*?\\]""")


def rules_from(rules_file: str, secret_patterns: Iterable[str]) -> Rules:
    """A rules file that is invalid is reported when its run is watched."""
    rules = Rules()
    with suppress(TailboardError):
        rules = parse_rules(rules_file.encode())
    return replace(rules, secret=(*rules.secret, *secret_patterns))


def masked_command(words: Sequence[str], rules: Rules, config_path: str, config: str) -> str:
    secret_texts, secret_names = _secrets_of(config_path, config, rules)
    values = {
        each.value
        for each in mentions.in_arguments(words)
        if each.name and _is_secret(each.name.replace("-", "_"), rules, secret_names)
        if each.value.lower() not in ("true", "false")
    }
    known = any_of(secret_texts)
    shown = []
    for word in words:
        flag, equals, value = word.partition("=")
        if word in values:
            word = MASK
        elif equals and value in values:
            word = f"{flag}={MASK}"
        word = mask_secrets(word, known)
        shown.append(shlex.quote(word) if _NEEDS_QUOTES.search(word) else word)
    return mask_secrets(" ".join(shown))


def _is_secret(key: str, rules: Rules, secret_names: set[str]) -> bool:
    name = key.rpartition(".")[2]
    by_rule = rules.hides(key) or rules.hides(key.replace("_", "."))
    return by_rule or name in secret_names or is_secret_name(key) or is_secret_name(name)


def _secrets_of(path: str, config: str, rules: Rules) -> tuple[frozenset[str], set[str]]:
    """The config's secret values, and the last part of each secret key."""
    with suppress(TailboardError):
        side = live_side(parse(config.encode(), path), rules)
        return side.secret_texts, {key.rpartition(".")[2].lower() for key in side.secret_keys}
    return frozenset(), set()
