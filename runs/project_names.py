"""What a project may be called, and the name that it takes from a repo."""

import re

from runs.errors import TailboardError
from runs.text import one_line

# The project of the runs that have no repo.
DEFAULT = "default"
MAX_CHARACTERS = 100


def checked(given: str) -> str:
    name = " ".join(given.split())
    if not (re.fullmatch(rf"[^./][^/]{{,{MAX_CHARACTERS - 1}}}", name) and name.isprintable()):
        raise TailboardError(
            f"{one_line(given, 120)!r} cannot name a project: use 1 to {MAX_CHARACTERS} printable "
            "characters, with no / and no dot at the start."
        )
    return name


def of_repo(location: str) -> str:
    """The last part of its URL or folder, so that every address and clone of a repo agree."""
    parts = (part.removesuffix(".git").lstrip(". ") for part in re.split("[/:]", location))
    last = [DEFAULT, *filter(None, parts)][-1]
    name = "".join(character if character.isprintable() else "-" for character in last)
    return checked(name[:MAX_CHARACTERS])
