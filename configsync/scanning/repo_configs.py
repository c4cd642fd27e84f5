"""Finds the file in a repo that a live config is a copy of."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from configsync.formats import parse
from runs.config_names import format_of, may_be_config
from runs.errors import TailboardError
from runs.text import shared_start

_MAX_COMPARED = 100
# The share of their keys that two files must have in common to be one config.
_SAME_KEYS = 0.8


def match(
    path: str,
    live: bytes,
    repo_paths: Sequence[str],
    read: Callable[[Sequence[str]], Mapping[str, bytes]],
) -> str:
    """By the end of its path, or else by its keys. Empty unless one file fits best.

    Values do not count, since it is in the values that a drifted config differs.
    """
    parts = path.split("/")[::-1]
    alike = {each: shared_start(parts, each.split("/")[::-1]) for each in repo_paths}
    longest = max(alike.values(), default=0)
    namesakes = [each for each, length in alike.items() if length == longest > 0]
    whole = [each for each in namesakes if path.endswith(f"/{each}")]
    if len(fitting := whole or namesakes) == 1:
        return fitting[0]
    others = [
        each for each in repo_paths if may_be_config(each) and format_of(each) == format_of(path)
    ]
    if len(candidates := namesakes or others) > _MAX_COMPARED or not (keys := _keys(live, path)):
        return ""
    similar = [
        name
        for name, data in read(candidates).items()
        if len(keys & (own := _keys(data, name))) >= _SAME_KEYS * len(keys | own)
    ]
    # A config is often deployed as `config.yaml`, into a folder that is named after it.
    named = [each for each in similar if posixpath.splitext(posixpath.basename(each))[0] in parts]
    return fitting[0] if len(fitting := named or similar) == 1 else ""


def _keys(data: bytes, filename: str) -> set[str]:
    with suppress(TailboardError):
        return set(parse(data, filename).leaves)
    return set()
