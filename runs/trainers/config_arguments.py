"""Finds the config files among a training script's arguments."""

import posixpath
import re
from collections.abc import Iterator, Sequence

_YAML = {".yaml", ".yml"}
# Other flags, such as `--data coco.yaml` or `--deepspeed_config ds.json`, name other things.
_CONFIG_FLAG = re.compile(
    r"-c|-f|(--?)?((train|training|run|exp|experiment)[-_]?)?"
    r"(configs?|cfg|conf|hparams|params|settings|recipe)([-_]?(file|path))?"
)


def files_named(arguments: Sequence[str], watched: Sequence[str]) -> list[str]:
    """The files that have the same extension as a watched config."""
    return [path for _, path in _files(arguments, watched)]


def configs_given(arguments: Sequence[str], watched: Sequence[str]) -> list[str]:
    """Those of them that follow a flag such as `--config`, or no flag at all."""
    found = _files(arguments, watched)
    return [path for flag, path in found if not flag or _CONFIG_FLAG.fullmatch(flag.lower())]


def _files(arguments: Sequence[str], watched: Sequence[str]) -> Iterator[tuple[str, str]]:
    endings = {_ending(path) for path in watched} - {""}
    if endings & _YAML:
        endings |= _YAML
    flag = ""
    for word in arguments:
        name, _, value = word.rpartition("=")
        if _ending(value) in endings and "://" not in value:
            yield ("" if value.startswith("@") else name or flag), value.removeprefix("@")
        if word.startswith("-") or name:
            flag = "" if name else word


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
