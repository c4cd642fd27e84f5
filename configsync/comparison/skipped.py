"""The keys that differ between two sides without that being drift."""

import re
from collections.abc import Iterator, Sequence

from configsync.comparison import hydra
from configsync.comparison.inheritance import names_a_base
from configsync.comparison.sides import Setting, Side
from configsync.formats import Format, key_of
from configsync.formats.keys import shapes
from configsync.formats.values import is_code_name


def computed_keys(repo: Side, live: Side, differing: Sequence[str]) -> list[str]:
    """Where the repo has code, and the live file could only have the result of running it."""
    is_resolved = live.is_dump or repo.includes_bases

    def is_unknown(ours: Setting) -> bool:
        theirs = live.settings.get(ours.key)
        if not (ours.document and _is_code(ours)) or (theirs and _is_code(theirs)):
            return False
        return is_resolved or ours.document.format is not live.layers[0].format

    code = [repo.settings[key] for key in differing if key in repo.settings]
    code = [setting for setting in code if is_unknown(setting)]
    # The result may be a whole table, and a statement may change the keys that it names.
    keys = {key for setting in code for key in (setting.key, *_changed_by(setting))}
    settings = (repo.settings.get(key) or live.settings[key] for key in differing if code)
    return [s.key for s in settings if any(key in keys for key, _ in shapes(s.path, s.value))]


def has_defaults(live: Side) -> bool:
    """Whether the trainer added keys of its own to the live file. Hydra's dump has none."""
    return live.is_dump and not hydra.is_dump(live.layers[0].filename)


def _is_code(setting: Setting) -> bool:
    if setting.document is None or setting.document.format not in (Format.PYTHON, Format.GIN):
        return False
    is_base = names_a_base(setting.document, setting.path)
    return is_base or setting.value.has_code or any(map(is_code_name, setting.path))


def _changed_by(setting: Setting) -> Iterator[str]:
    first, *rest = setting.path
    if first in ("(variables)", "(base)") or not is_code_name(first):
        return
    if str(first).startswith("(if "):
        yield key_of(tuple(part for part in rest if not is_code_name(part)))
    elif rest:
        # As in `model.update(depth=50)`, which a function's config writes as `config.model…`.
        owner = str(first).strip("()").split(".")[:-1]
        yield from (key_of((*owner[start:], rest[0])) for start in (0, 1))
    else:
        yield from re.findall(r"\w+", setting.value.text)
