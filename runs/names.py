"""What a run may be called. Its name is part of URLs, file names and command lines."""

import re

from runs.errors import TailboardError

MAX_CHARACTERS = 120

_OTHER_CHARACTERS = re.compile(r"[^\w.@+=,-]+")


def check(name: str) -> str:
    if not name or name != made_from(name):
        raise TailboardError(
            f"{name!r} cannot name a run: use up to {MAX_CHARACTERS} letters, digits and "
            f". _ - + = , @, as in {made_from(name)!r}."
        )
    return name


def made_from(text: str) -> str:
    return _OTHER_CHARACTERS.sub("-", text).lstrip(".-")[:MAX_CHARACTERS] or "run"
