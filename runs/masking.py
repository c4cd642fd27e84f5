"""Masks stored text as it is read, since a key can be declared secret after the text was written.

Only `configsync` knows a run's secrets, so the settings name the function that gives the maskers.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import Model, QuerySet
from django.db.models.query import ModelIterable
from django.utils.module_loading import import_string

Masker = Callable[[str], str]
_Row = TypeVar("_Row", bound=Model)


def maskers(subjects: Collection[str]) -> dict[str, Masker]:
    """A masker for each subject that needs one: "run NAME", "push ID" or "incident ID"."""
    found: dict[str, Masker] = import_string(settings.STORED_TEXT_MASKERS)(subjects)
    return found


def subjects_of_run(name: str, subjects: Collection[str]) -> dict[str, Masker]:
    """Like `maskers`, but only for those subjects that belong to the run with this name."""
    own = f"run {name}"
    found = maskers({own, *subjects}) if maskers([own]) else {}
    return {subject: mask for subject, mask in found.items() if mask is found.get(own)}


def masked_on_load(rows: QuerySet[_Row], mask: Callable[[Sequence[_Row]], None]) -> QuerySet[_Row]:
    """The same query, whose results pass through `mask` however it is later filtered or sliced."""

    class Masked(ModelIterable):
        def __iter__(self) -> Iterator[_Row]:
            loaded = list(super().__iter__())
            mask(loaded)
            return iter(loaded)

    masked: Any = rows.all()
    masked._iterable_class = Masked
    return masked


def output_masker(run: Model) -> Masker:
    """Masks a run's secrets in text that came from its host, such as output and command lines."""
    mask: Masker = import_string(settings.OUTPUT_MASKER)(run)
    return mask
