"""The config that Hydra would dump. Nothing is resolved: `${…}` stays as it is written."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import yaml

from configsync.comparison.hydra.arguments import Argument, read_arguments
from configsync.comparison.hydra.defaults import CannotCompose, DefaultsList, Read
from configsync.formats import Document, Value, parse, value_of
from configsync.formats.errors import MAX_DEPTH
from configsync.formats.yaml_editing import block_lines

_MISSING = "???"
# OmegaConf is PyYAML's safe loader, with these floats added and dates taken away.
_EXPONENT = re.compile(r"[-+]?[0-9][0-9_]*(?:\.[0-9_]*)?[eE][-+]?[0-9]+")


def compose(
    read: Read, primary_path: str, overrides_yaml: bytes | None, *, groups_only: bool = False
) -> Document:
    """`read` gives a file of the repo, or None. The result is plain YAML, with no defaults list.

    With `groups_only`, the overrides choose config groups, but set no values.
    """
    defaults = DefaultsList(read, primary_path, read_arguments(overrides_yaml))
    config: dict[str, Any] = {}
    for part in defaults.parts():
        content = {name: _loaded(value) for name, value in part.fields.items()}
        config = _merge(config, _nest(part.package.split(".") if part.package else [], content))
    for argument in () if groups_only else defaults.value_arguments():
        _apply(argument, config)
    config.pop("hydra", None)
    lines = block_lines(value_of(config)) or ["{}"]
    text = "".join(f"{line}\n" for line in lines)
    return parse(text.encode(errors="surrogateescape"), primary_path)


def _loaded(value: Value) -> Any:
    if value.is_table:
        return {name: _loaded(field) for name, field in value.fields.items()}
    if value.is_list:
        return [_loaded(item) for item in value.items]
    # `0o17` is text to OmegaConf, but is dumped unquoted, and so reads as a number again.
    if not value.caveat or (
        value.is_number and (_EXPONENT.fullmatch(value.text) or "o" in value.text)
    ):
        return value.data
    try:
        data = yaml.safe_load(value.text)
    except ValueError:
        return value.text
    return value.text if isinstance(data, date) else data


def _nest(names: Sequence[str], value: Any) -> Any:
    if len(names) > MAX_DEPTH:
        raise CannotCompose(f"a package is nested more than {MAX_DEPTH} levels deep")
    for name in reversed(names):
        value = {name: value}
    return value


def _merge(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return lower if upper == _MISSING else upper
    return lower | {
        name: _merge(lower[name], value) if name in lower else value
        for name, value in upper.items()
    }


def _apply(argument: Argument, config: dict[str, Any]) -> None:
    """An override of a key that the repo no longer has is left out, so that it shows as drift."""
    names = argument.key.split(".")
    holder: Any = config
    for depth, name in enumerate(names):
        index: Any = int(name) if isinstance(holder, list) and name.isdecimal() else name
        exists = index in (holder if isinstance(holder, dict) else range(len(holder)))
        rest = names[depth + 1 :]
        if exists and rest and isinstance(holder[index], dict | list):
            holder = holder[index]
            continue
        if argument.prefix == "~":
            if exists and not rest:
                del holder[index]
        elif exists or (argument.prefix and isinstance(holder, dict)):
            value = _nest(rest, argument.value)
            holder[index] = _merge(holder[index], value) if exists and value != _MISSING else value
        return
