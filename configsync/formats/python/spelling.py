"""How a value is written in Python and in gin."""

import keyword
from dataclasses import dataclass

from configsync.formats.spelling import Speller, Unwritable, quote
from configsync.formats.values import Format, Value, is_code_name

WORDS = {"null": "None", "true": "True", "false": "False"}


@dataclass(frozen=True, slots=True)
class PythonSpeller(Speller):
    # Whether a table is written as `dict(a=1)`, where its names allow that.
    prefers_calls: bool = False

    def spell(self, value: Value) -> str:
        if (value.is_code and value.format is self.format) or self._can_copy(value):
            return value.spelling
        if value.is_list and not value.tag:
            return self.items(value, as_tuple=value.text.startswith("("))
        if value.fields and self.prefers_calls and all(map(is_identifier, value.fields)):
            return f"dict({', '.join(self.keyword(*field) for field in value.fields.items())})"
        if isinstance(value.data, bool):
            return WORDS[value.meaning]
        if isinstance(value.data, float) and not value.meaning[-1].isdigit():
            return self._not_finite(value)
        return Speller.spell(self, value)

    def items(self, value: Value, *, as_tuple: bool) -> str:
        inside = ", ".join(map(self.spell, value.items))
        return f"({inside}{',' * (len(value.items) == 1)})" if as_tuple else f"[{inside}]"

    def keyword(self, name: str, value: Value) -> str:
        return f"{identifier(name)}={self.spell(value)}"

    def _not_finite(self, value: Value) -> str:
        if self.format is Format.GIN:
            raise Unwritable("gin has no NaN or infinity")
        return f'float("{value.data}")'


def is_identifier(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def identifier(name: str) -> str:
    if not is_identifier(refuse_code(name)):
        raise Unwritable("its name cannot be written as a Python name there")
    return name


def quoted_name(name: str) -> str:
    return quote(refuse_code(name))


def refuse_code(name: str) -> str:
    if is_code_name(name):
        raise Unwritable("it stands for code, and not for a value. Push the whole file")
    return name
