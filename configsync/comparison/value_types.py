"""Warns of a new value whose type is not that of the value it replaces."""

import re

from configsync.formats import Value

_NUMBER, _NUMBERS, _LIST = "a number", "a list of numbers", "a list"
_WITH_COMMAS = re.compile(r"[-+]?\d*(,\d+)+([.eE].*)?")


def type_warning(key: str, old: Value, new: Value) -> str:
    """Empty if the type stays. It quotes no value, since the key may be secret."""
    before, after = _type_of(old), _type_of(new)
    # Null and an empty list say nothing of the type that the trainer expects.
    if before == after or old.meaning in ("null", "[]") or new.meaning == "null":
        return ""
    if old.is_list and new.meaning == "[]":
        return ""
    warning = f"`{key}` is {before} now, and would become {after}."
    if before == _NUMBER and _WITH_COMMAS.fullmatch(str(new.data)):
        return f"{warning} Write a number with a decimal point, and with no commas."
    return warning


def _type_of(value: Value) -> str:
    if value.is_code:
        return "code"
    if value.is_list:
        return _NUMBERS if all(item.is_number for item in value.items) else _LIST
    if value.is_table:
        return "a table"
    if isinstance(value.data, bool):
        return "true or false"
    return _NUMBER if value.is_number else "text"
