"""The command line that Hydra saved in `overrides.yaml`."""

from dataclasses import dataclass
from typing import Any

import regex

from configsync.comparison.hydra import functions
from configsync.formats import InvalidConfig
from configsync.formats.document import decode
from configsync.formats.errors import MAX_DEPTH, Malformed
from configsync.formats.tree import Kind
from configsync.formats.yaml_reading import read_yaml

_FILENAME = ".hydra/overrides.yaml"
_MAX_ARGUMENTS = 1000

_ARGUMENT = regex.compile(r"(\+\+|\+|~|)([\w$./@:-]+)(?:=(.*))?", regex.S)
_QUOTED = regex.compile(r"""\s*+(?:'((?:\\.|[^'\\])*+)'|"((?:\\.|[^"\\])*+)")\s*+""", regex.S)
_UNQUOTED = regex.compile(r"(?:\$\{(?:[^{}]|\{[^{}]*+\})*+\}|\\.|[^,\[\]{})])*+", regex.S)
_FIELD_NAME = regex.compile(r"\s*+([^:,\[\]{}]+?)\s*:")
_CALL = regex.compile(r"([A-Za-z_][\w-]{0,50}+)\s*+\(")
_PARAMETER = regex.compile(r"([A-Za-z_][\w-]*+)\s*+=")
_WHOLE = r"(?:0|[1-9](?:_?[0-9])*+)"
_DIGITS = r"[0-9](?:_?[0-9])*+"
_INTEGER = regex.compile(rf"[-+]?{_WHOLE}")
_FLOAT = regex.compile(
    rf"[-+]?(?:(?:{_WHOLE}?\.{_DIGITS}|{_WHOLE}\.?)(?:e[-+]?{_DIGITS})?|inf|nan)", regex.I
)
_WORDS = {"null": None, "true": True, "false": False}


@dataclass(frozen=True, slots=True)
class Argument:
    # "" changes, "+" and "++" add, and "~" deletes.
    prefix: str
    # A config key or a config group: only the repo can tell which.
    key: str
    value: Any


def read_arguments(data: bytes | None) -> list[Argument]:
    try:
        root = read_yaml(decode(data or b"[]", _FILENAME)[0])
    except Malformed as error:
        raise InvalidConfig(_FILENAME, error.problem) from None
    if (root.kind is not Kind.LIST and root.end) or len(root.members) > _MAX_ARGUMENTS:
        raise InvalidConfig(_FILENAME, f"it is not a list of at most {_MAX_ARGUMENTS} overrides")
    arguments = []
    for number, member in enumerate(root.members, 1):
        try:
            arguments.append(_argument(str(member.node.scalar and member.node.scalar.data)))
        except ValueError:
            raise InvalidConfig(_FILENAME, f"override {number} is not `key=value`") from None
        except functions.CannotEvaluate as error:
            raise InvalidConfig(_FILENAME, f"override {number} {error}") from None
    return arguments


def _argument(text: str) -> Argument:
    found = _ARGUMENT.fullmatch(text)
    if not found or (found[3] is None and found[1] != "~") or found[2].count(".") > MAX_DEPTH:
        raise ValueError
    if found[3] is None:
        return Argument(found[1], found[2], None)
    value, end = _element(found[3], 0, 0)
    if found[3][end:].strip():
        raise ValueError
    return Argument(found[1], found[2], value)


def _element(text: str, position: int, depth: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    position = _skip_spaces(text, position)
    if text[position : position + 1] in ("[", "{") and depth < MAX_DEPTH:
        return _collection(text, position, depth + 1)
    if (call := _CALL.match(text, position)) and depth < MAX_DEPTH:
        return _call(call[1], text, call.end(), depth + 1)
    if quoted := _QUOTED.match(text, position):
        quote = text[position]
        # Only the backslashes that come before a quote are escapes.
        escape = rf"(?<!\\)(\\++)({quote}|\Z)"
        content = quoted[1] or quoted[2] or ""
        return regex.sub(
            escape, lambda run: run[1][: len(run[1]) // 2] + run[2], content
        ), quoted.end()
    unquoted = _UNQUOTED.match(text, position)
    end = unquoted.end() if unquoted else position
    return _primitive(text[position:end].strip()), end


def _collection(text: str, position: int, depth: int) -> tuple[Any, int]:
    closer = "]" if text[position] == "[" else "}"
    fields: dict[Any, Any] = {}
    position = _skip_spaces(text, position + 1)
    while not text.startswith(closer, position):
        name: Any = len(fields)
        if closer == "}":
            if not (found := _FIELD_NAME.match(text, position)):
                raise ValueError
            name, position = found[1], found.end()
        fields[name], position = _element(text, position, depth)
        position = _skip_spaces(text, position)
        if not text.startswith((",", closer), position):
            raise ValueError
        position += text[position] == ","
    return fields if closer == "}" else list(fields.values()), position + 1


def _call(name: str, text: str, position: int, depth: int) -> tuple[Any, int]:
    arguments, named = [], {}
    while not text.startswith(")", position := _skip_spaces(text, position)):
        parameter = _PARAMETER.match(text, position)
        value, position = _element(text, parameter.end() if parameter else position, depth)
        if parameter:
            named[parameter[1]] = value
        else:
            arguments.append(value)
        position = _skip_spaces(text, position)
        if not text.startswith((",", ")"), position):
            raise ValueError
        position += text[position] == ","
    return functions.call(name, arguments, named), position + 1


def _skip_spaces(text: str, position: int) -> int:
    while text[position : position + 1].isspace():
        position += 1
    return position


def _primitive(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return regex.sub(r"\\([\\()\[\]{}:=, \t])", r"\1", text)
