"""The names of the table's columns, and which of them a typed name means."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from runs.errors import NotFound, TailboardError
from runs.text import did_you_mean, first_few, nearest, one_line

CONFIG = "config"
STATISTICS = {"last": "last", "min": "lowest", "max": "highest"}
# What every run has.
FACTS = ("name", "activity", "step", "host", "created")


@dataclass(frozen=True, slots=True)
class Column:
    # `CONFIG`, one of `STATISTICS`, or empty for one of `FACTS`.
    kind: str
    subject: str

    @property
    def name(self) -> str:
        return f"{self.kind}.{self.subject}" if self.kind else self.subject

    @property
    def is_metric(self) -> bool:
        return self.kind in STATISTICS

    @property
    def qualifier(self) -> str:
        """The word that goes before a metric's name in a heading."""
        return STATISTICS.get(self.kind, "")


@dataclass(frozen=True)
class Names:
    """The config keys and the metrics that any of the runs has."""

    keys: Sequence[str]
    metrics: Sequence[str]

    def column(self, name: str) -> Column:
        """A bare name is a config key, or else a metric's last value. `lr` finds `optim.lr`."""
        if name in FACTS:
            return Column("", name)
        if name in self._exact:
            return self._exact[name]
        kind, _, rest = name.partition(".")
        attempts = [(CONFIG, name, self.keys), ("last", name, self.metrics)]
        if kind == CONFIG or kind in STATISTICS:
            attempts.insert(0, (kind, rest, self.keys if kind == CONFIG else self.metrics))
        for found_kind, typed, known in attempts:
            if found := _meant(typed, known):
                return Column(found_kind, found)
        similar = nearest(name[:200], [*self.keys, *self.metrics])
        raise TailboardError(
            f"None of these runs has a config key or a metric named {one_line(name, 80)!r}."
            + did_you_mean(similar)
        )

    def key(self, name: str) -> str:
        found = _meant(name, self.keys) or _meant(name.removeprefix(f"{CONFIG}."), self.keys)
        if not found:
            raise TailboardError(
                f"None of these runs has a config key named {one_line(name, 80)!r}."
                + did_you_mean(nearest(name[:200], self.keys))
            )
        return found

    def keys_named_like(self, column: Column) -> list[Column]:
        """For a metric's column, the keys whose last part is that metric's name."""
        keys = self.keys if column.is_metric else ()
        return [Column(CONFIG, key) for key in keys if key.endswith(f".{column.subject}")]

    def require_metric(self, name: str) -> None:
        if name not in self.metrics:
            raise NotFound(
                f"None of these runs has a metric named {one_line(name, 80)!r}."
                + did_you_mean(nearest(name[:200], self.metrics))
            )

    def matching(self, pattern: str) -> list[Column]:
        """The one column that a name means, or all whose full names fit a pattern with `*`."""
        if "*" not in pattern or pattern in self._exact:
            return [self.column(pattern)]
        escaped = re.sub(r"[?\[]", r"[\g<0>]", pattern)
        return [column for column in self.all if fnmatchcase(column.name, escaped)]

    @cached_property
    def all(self) -> list[Column]:
        of_metrics = (Column(kind, metric) for metric in self.metrics for kind in STATISTICS)
        return [*(Column(CONFIG, key) for key in self.keys), *of_metrics]

    @cached_property
    def _exact(self) -> dict[str, Column]:
        bare = {metric: Column("last", metric) for metric in self.metrics}
        bare |= {key: Column(CONFIG, key) for key in self.keys}
        return bare | {column.name: column for column in self.all}


def _meant(typed: str, known: Iterable[str]) -> str | None:
    """The name itself, or else the only one in another letter case or under a prefix."""
    if typed in known:
        return typed
    wanted = typed.casefold()
    found = [name for name in known if name.casefold() == wanted] or [
        name for name in known if name.casefold().endswith((f".{wanted}", f"/{wanted}"))
    ]
    if len(found) > 1:
        raise TailboardError(f"{typed!r} could mean {first_few(found, 5)}. Write one of them.")
    return found[0] if found else None
