"""The table's filter, such as `lr=0.01 val/acc>0.9`: conditions that must all hold, and words."""

import math
import operator
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from configsync.formats import Value, parse_value
from runs.errors import TailboardError

MAX_CHARACTERS = 2000

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SPELLINGS = {"==": "=", "≠": "!=", "≤": "<=", "≥": ">=", "=<": "<=", "=>": ">=", "<>": "!="}
_QUOTED = r""""[^"]*"|'[^']*'|“[^”]*”"""
_OPERATOR = r"[=!<>]=|=[<>]|<>|[=<>≠≤≥~]"
_NAME = rf"""{_QUOTED}|[^\s,=!<>≠≤≥~"']+"""
# A comma or a semicolon ends a value where a space or another condition follows it.
_END = rf"[,;](?:\s|$|(?:{_NAME})(?:{_OPERATOR}))"
_TERM = re.compile(
    rf"(?P<name>{_NAME})\s*(?P<operator>{_OPERATOR})\s*"
    rf"(?P<value>(?:{_QUOTED}|\[[^\]]*\]|(?!{_END})\S)*)[,;]?|\S+"
)
_ALTERNATIVE = re.compile(rf"(?:{_QUOTED}|[^|])+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_NON_FINITE = {"nan": math.nan, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}


@dataclass(frozen=True)
class Condition:
    # The whole condition, as it was typed.
    typed: str
    name: str
    operator: str
    text: str

    def check(self) -> None:
        if not self._alternatives:
            raise TailboardError(f"The condition {self.typed!r} needs a value, as in lr=0.01.")
        if re.fullmatch(r"-?\d+,[\d.,e-]+", self.text) and not _THOUSANDS.fullmatch(self.text):
            raise TailboardError(
                f"The comma in {self.typed!r} is ambiguous. Write a decimal point, as in 0.01, or "
                "join alternatives with |, as in 0.01|0.1."
            )
        if self.operator in _ORDERS and not all(each.is_number for each in self._alternatives):
            raise TailboardError(
                f"The condition {self.typed!r} needs a number after {self.operator}."
            )

    def holds(self, value: Any) -> bool:
        """For a value that is known. None is a key that is null or unset."""
        if order := _ORDERS.get(self.operator):
            return _is_number(value) and any(order(value, each.data) for each in self._alternatives)
        if self.operator == "~":
            wanted = (str(each.data).casefold() for each in self._alternatives)
            return value is not None and any(part in str(value).casefold() for part in wanted)
        return any(_equals(value, each) for each in self._alternatives) == (self.operator == "=")

    @cached_property
    def _alternatives(self) -> list[Value]:
        texts = _ALTERNATIVE.findall(re.sub("[“”]", '"', self.text))
        return [parse_value(t.replace(",", "") if _THOUSANDS.fullmatch(t) else t) for t in texts]


def parse(text: str) -> tuple[list[Condition], list[str]]:
    """The conditions, and the other words."""
    if len(text) > MAX_CHARACTERS:
        raise TailboardError(f"A filter has at most {MAX_CHARACTERS:,} characters.")
    conditions, words = [], []
    for term in _TERM.finditer(text):
        if name := term["name"]:
            sign = _SPELLINGS.get(term["operator"], term["operator"])
            conditions.append(Condition(term[0], name.strip("\"'“”"), sign, term["value"]))
        else:
            words.append(term[0])
    if conditions and any(word.lower() in ("or", "|", "||") for word in words):
        raise TailboardError(
            "All the conditions of a filter must hold. For alternatives, write lr=0.01|0.1."
        )
    return conditions, [w for w in words if not (conditions and w.lower() in ("and", "&", "&&"))]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _equals(value: Any, wanted: Value) -> bool:
    if isinstance(value, str):
        return value.casefold() in (wanted.text.casefold(), str(wanted.data).casefold())
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value) == repr(_NON_FINITE.get(wanted.text.lower()))
    return bool(value == wanted.data) and isinstance(value, bool) == isinstance(wanted.data, bool)
