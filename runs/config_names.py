"""The table of config formats, and which files look like configs going by their names.

It is here because discovery needs it. `configsync.formats.registry` gives each format its reader.
"""

import re
from enum import StrEnum
from pathlib import PurePath


class Format(StrEnum):
    YAML = "YAML"
    TOML = "TOML"
    JSON = "JSON"
    INI = "INI"
    ENV = ".env"
    JSONC = "JSON with comments"
    JSON5 = "JSON5"
    PYTHON = "Python"
    GIN = "gin"


EXTENSIONS = {
    ".yaml": Format.YAML,
    ".yml": Format.YAML,
    ".toml": Format.TOML,
    ".json": Format.JSON,
    ".jsonc": Format.JSONC,
    ".json5": Format.JSON5,
    ".ini": Format.INI,
    ".cfg": Format.INI,
    ".conf": Format.INI,
    ".env": Format.ENV,
    ".py": Format.PYTHON,
    ".gin": Format.GIN,
}

_CONFIG_WORD = re.compile(r"(?i)(?<![a-z])(?:conf|config|cfg|hparam|hyperparam|setting)s?(?![a-z])")


def format_of(path: str) -> Format | None:
    name = path.rstrip("/").rpartition("/")[2].lower()
    found = EXTENSIONS.get(name[name.rfind(".") :])
    return found or (Format.ENV if name.startswith(".env.") else None)


def may_be_config(path: str) -> bool:
    """Most Python files are code, so one counts only if its name or a near folder says config."""
    if (found := format_of(path)) is not Format.PYTHON:
        return found is not None
    parts = PurePath(path).parts
    return parts[-1] != "__init__.py" and any(map(_CONFIG_WORD.search, parts[-4:]))
