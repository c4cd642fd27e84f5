"""Adds, replaces or removes one entry of a rules file, and keeps the rest of its text."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import tomlkit
from tomlkit.items import Array

from configsync.comparison.rules import parse_rules
from runs.errors import TailboardError

PatternSetting = Literal["ignore", "hot", "restart", "secret"]

OPPOSITES = {"hot": "restart", "restart": "hot"}

_HEADER = re.compile(r"""\[\[?\s*["']?(?P<name>[a-z_]+)["']?\s*(?P<inner>\..*?)?\]\]?\s*(#.*)?""")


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
    if any(rule["expect"] == expect for rule in _load(text).get("evidence", [])):
        return text
    return put_rule(text, "evidence", {"name": name, "expect": expect})


def rule_text(setting: str, table: Mapping[str, Any]) -> str:
    """A table such as an `[[alert]]`, as it stands in a rules file. It is not checked."""
    own = dict(table)
    sections = {f"[[{setting}]]": own}
    if isinstance(own.get("trial"), dict):
        sections[f"[{setting}.trial]"] = own.pop("trial")
    return "\n".join(
        f"{header}\n{tomlkit.dumps({name: _inline(value) for name, value in values.items()})}"
        for header, values in sections.items()
    )


def put_rule(
    text: str, setting: str, table: Mapping[str, Any] | None, index: int | None = None
) -> str:
    """Add a table such as an `[[alert]]`, or put it in the place of another. None removes that."""
    rules = _load(text)
    present = rules.get(setting)
    if isinstance(present, Array):
        if index is not None:
            del present[index]
        if table is not None:
            present.insert(len(present) if index is None else index, _inline(table))
        return _dump(rules)
    # tomlkit would move interleaved tables away from their comments, so the lines are edited.
    lines = [*text.removeprefix("\ufeff").rstrip().split("\n"), ""]
    spans = _table_spans(lines, setting)
    if len(spans) != len(present or ()):
        raise TailboardError(f"Tailboard cannot tell where each {setting} is. Edit them as TOML.")
    written = [] if table is None else ["", *rule_text(setting, table).rstrip().split("\n")]
    if index is None:
        end = spans[-1].stop if spans else len(lines) - 1
        lines[end:end] = written
    else:
        lines[spans[index]] = written[1:]
    return _checked("\n".join(lines).lstrip("\n"))


def _table_spans(lines: list[str], setting: str) -> list[slice]:
    """The lines of each `[[setting]]` and its inner tables, without the comments that follow."""
    spans: list[slice] = []
    is_inside = False
    for number, line in enumerate(lines):
        if header := _HEADER.fullmatch(line.strip()):
            is_inside = header["name"] == setting
            if is_inside and not header["inner"]:
                spans.append(slice(number, number))
        if is_inside and spans and line.strip()[:1] not in ("", "#"):
            spans[-1] = slice(spans[-1].start, number + 1)
    return spans


def _inline(value: Any) -> Any:
    if value is None:
        raise TailboardError("A rules file has no null. Leave the setting out, or give a value.")
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({name: _inline(item) for name, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    is_literal = isinstance(value, str) and '"' in value and "'" not in value
    return tomlkit.string(value, literal=True) if is_literal and value.isprintable() else value


def _load(text: str) -> Any:
    parse_rules(text.encode())
    return tomlkit.parse(text.removeprefix("\ufeff"))


def _dump(rules: tomlkit.TOMLDocument) -> str:
    return _checked(tomlkit.dumps(rules))


def _checked(text: str) -> str:
    parse_rules(text.encode(errors="replace"))
    return text
