"""Which names become metrics."""

import re
from collections.abc import Iterable

from runs.logs import limits
from runs.logs.keys import KEY_NAMES
from runs.secrets import has_secret_shape, is_certain_secret_name

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Refused(Exception):
    """This name's values are counted as bad. The message is the reason."""


class Names:
    """The names that one run's logs have stored."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = set(known)
        self._metrics = len(self._known - KEY_NAMES)

    def __contains__(self, name: object) -> bool:
        return name in self._known

    def admit(self, name: str) -> str | None:
        """The name to store under, or `None` for a secret's name, whose values are skipped."""
        if name in self._known:
            return name
        if len(name) <= limits.NAME_CHARACTERS:
            name = _UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", name)
        if not 0 < len(name) <= limits.NAME_CHARACTERS:
            raise Refused(
                f"A metric's name is empty or longer than {limits.NAME_CHARACTERS} characters."
            )
        if name not in self._known and name not in KEY_NAMES:
            if self._metrics >= limits.METRICS:
                raise Refused(
                    f"A new metric was skipped, because the run has reached the limit of "
                    f"{limits.METRICS:,} metrics."
                )
            if is_certain_secret_name(name):
                return None
            if has_secret_shape(name):
                raise Refused("A metric's name holds what looks like a token or a password.")
            self._metrics += 1
        self._known.add(name)
        return name


def unused(name: str, taken: dict[str, int]) -> str:
    """Claim `name` in one row, or `name (2)` if it is taken, so that no two series merge."""
    free = name
    while free in taken:
        taken[name] += 1
        free = f"{name} ({taken[name]})"
    taken[free] = 1
    return free
