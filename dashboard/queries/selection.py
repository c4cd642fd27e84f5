"""Which runs a page or a request is about."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from django.db.models import Q, QuerySet
from django.http import QueryDict

from runs.errors import NotFound, TailboardError
from runs.models import Run
from runs.projects import get_project
from runs.text import sanitize

_MAX_ID_RANGES = 1000


@dataclass(frozen=True, slots=True)
class Selection:
    """A run must fit every field that is set."""

    # Words to search for, and the conditions of a filter.
    text: str = ""
    tag: str = ""
    group: str = ""
    project: str = ""
    # It does not apply to runs that are picked by name or by id.
    archived: bool = False
    names: Sequence[str] = ()
    # As `write_ids` writes them. Unlike their names, hundreds of them fit into an address.
    ids: str = ""

    @classmethod
    def of_query(cls, query: QueryDict) -> "Selection":
        text, tag, group, project, archived, ids = (
            query.get(name, "") for name in ("filter", "tag", "group", "project", "archived", "ids")
        )
        return cls(text, tag, group, project, bool(archived), query.getlist("run"), ids)

    def as_query(self) -> dict[str, Any]:
        """What `of_query` reads, and the API takes."""
        options = {"run": self.picked_names, "ids": self.ids, "filter": self.text}
        options |= {"project": self.project, "group": self.group, "tag": self.tag}
        return {name: value for name, value in options.items() if value} | (
            {"archived": 1} if self.archived else {}
        )

    @property
    def picked_names(self) -> list[str]:
        return list(dict.fromkeys(sanitize(name.strip()) for name in self.names if name.strip()))

    @property
    def is_picked(self) -> bool:
        return bool(self.picked_names or self.ids)

    def picked(self) -> QuerySet[Run]:
        if not self.is_picked:
            return Run.objects.none()
        return Run.objects.filter(Q(name__in=self.picked_names) | _read_ids(self.ids))

    def runs(self, words: Iterable[str] = ()) -> QuerySet[Run]:
        """The filter's conditions are left to the caller, who passes its other words."""
        runs = self.picked() if self.is_picked else Run.objects.filter(archived=self.archived)
        if names := self.picked_names:
            found = set(runs.values_list("name", flat=True))
            if missing := [name for name in names if name not in found]:
                raise NotFound(f"There is no run named {missing[0]!r}.")
        for word in map(sanitize, words):
            fields = ("name", "notes", "tags", "host__name", "group__name")
            runs = runs.filter(Q(*((f"{f}__icontains", word) for f in fields), _connector=Q.OR))
        if self.project:
            runs = runs.filter(project=get_project(self.project))
        if self.tag:
            runs = runs.filter(tags__contains=[sanitize(self.tag)])
        return runs.filter(group__name=sanitize(self.group)) if self.group else runs


def write_ids(ids: Iterable[int]) -> str:
    """Such as `3-9.12`."""
    ranges = groupby(enumerate(sorted(set(ids))), key=lambda pair: pair[1] - pair[0])
    spans = ([pk for _, pk in pairs] for _, pairs in ranges)
    return ".".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _read_ids(text: str) -> Q:
    parts = text.split(".") if text else []
    if len(parts) > _MAX_ID_RANGES:
        raise TailboardError(f"Pick at most {_MAX_ID_RANGES:,} ranges of runs, or use a filter.")
    if not all(re.fullmatch(r"[0-9]{1,18}(-[0-9]{1,18})?", part) for part in parts):
        raise TailboardError("The ids of runs are numbers or ranges between dots, as in 3-9.12.")
    ends = (part.split("-") for part in parts)
    return Q(*(("pk__range", (int(each[0]), int(each[-1]))) for each in ends), _connector=Q.OR)
