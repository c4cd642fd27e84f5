"""Stored JSON: the one place that turns it into dataclasses and typed dictionaries, and back.

A stored key that its dataclass lacks is an error, so a renamed field cannot silently fall back
to its default. A new field only needs a default. Any other change needs an `upgrade`.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, is_dataclass
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin, overload

from django.db import models
from django.db.models.fields.json import KeyTransform
from pydantic import TypeAdapter

_Record = TypeVar("_Record")
_Upgrade = Callable[[dict[str, Any]], dict[str, Any]]

# A record without this key has version 1, as has all that release 0.1.0 stored.
_VERSION = "_version"
_upgrades: defaultdict[type, list[_Upgrade]] = defaultdict(list)
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def upgrade(kind: type) -> Callable[[_Upgrade], _Upgrade]:
    """Give a type its next version. The decorated function converts the previous version's JSON."""

    def register(function: _Upgrade) -> _Upgrade:
        _upgrades[kind].append(function)
        return function

    return register


def load(kind: type[_Record], stored: dict[str, Any]) -> _Record:
    fields = dict(stored)
    version, steps = fields.pop(_VERSION, 1), _upgrades[kind]
    if version > len(steps) + 1:
        raise ValueError(f"A later release stored this {kind.__name__}, as version {version}.")
    for step in steps[version - 1 :]:
        fields = step(fields)
    # A typed dictionary can keep a key that its type does not name, so that loses nothing.
    extra: Any = "forbid" if is_dataclass(kind) else "allow"
    record: _Record = _adapter(kind).validate_python(fields, extra=extra)
    return record


def dump(kind: type, record: Any) -> dict[str, Any]:
    fields = record if isinstance(record, dict) else asdict(record)
    return fields | {_VERSION: len(steps) + 1} if (steps := _upgrades[kind]) else fields


@overload
def field(
    shape: type[_Record], *, null: Literal[True], **options: Any
) -> "models.JSONField[_Record | None, _Record | None]": ...
@overload
def field(shape: type[_Record], **options: Any) -> "models.JSONField[_Record, _Record]": ...
def field(shape: type[Any], **options: Any) -> Any:
    """A model's field for one record, a list of records, or a dictionary of them."""
    return _Field(shape, **options)


class _Field(models.JSONField):
    def __init__(self, shape: type, **options: Any) -> None:
        self._shape = shape
        super().__init__(**options)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        stored = super().from_db_value(value, expression, connection)
        return stored if isinstance(expression, KeyTransform) else self._each(load, stored)

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        plain = value if hasattr(value, "as_sql") else self._each(dump, value)
        return super().get_db_prep_save(plain, connection)

    def _each(self, convert: Callable[[Any, Any], Any], value: Any) -> Any:
        if value is None or (self.has_default() and value == self.get_default()):
            return value
        if get_origin(self._shape) is None:
            return convert(self._shape, value)
        kind = get_args(self._shape)[-1]
        if isinstance(value, dict):
            return {key: convert(kind, record) for key, record in value.items()}
        return [convert(kind, record) for record in value]

    # Migrations see plain JSON, so that they do not depend on types that change.
    def deconstruct(self) -> Any:
        name, _, arguments, options = super().deconstruct()
        return name, "django.db.models.JSONField", arguments, options

    def clone(self) -> Any:
        return models.JSONField(**self.deconstruct()[3])
