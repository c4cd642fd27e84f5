"""Adds one entry to a rules file, and keeps the rest of its text."""

from typing import Any, Literal

import tomlkit
from tomlkit.items import Array

from configsync.comparison.rules import parse_rules

PatternSetting = Literal["ignore", "hot", "restart", "secret"]

OPPOSITES = {"hot": "restart", "restart": "hot"}


def add_pattern(text: str, setting: PatternSetting, key: str) -> str:
    rules = _load(text)
    if key not in rules.setdefault(setting, tomlkit.array()):
        rules[setting].append(key)
    opposite = rules.get(OPPOSITES.get(setting, ""), [])
    while key in opposite:
        opposite.remove(key)
    return _dump(rules)


def add_alias(text: str, old: str, new: str) -> str:
    rules = _load(text)
    rules.setdefault("aliases", tomlkit.table())[old] = new
    return _dump(rules)


def add_evidence(text: str, name: str, expect: str) -> str:
    rules = _load(text)
    evidence = rules.get("evidence", [])
    if any(rule["expect"] == expect for rule in evidence):
        return text
    is_inline = isinstance(evidence, Array)
    rule = tomlkit.inline_table() if is_inline else tomlkit.table()
    fits_literal = "'" not in expect and expect.isprintable()
    rule.update(name=name, expect=tomlkit.string(expect, literal=fits_literal))
    rules.setdefault("evidence", tomlkit.aot()).append(rule)
    return _dump(rules)


def _load(text: str) -> Any:
    parse_rules(text.encode())
    return tomlkit.parse(text.removeprefix("\ufeff"))


def _dump(rules: tomlkit.TOMLDocument) -> str:
    text = tomlkit.dumps(rules)
    parse_rules(text.encode())
    return text
