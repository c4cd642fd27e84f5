"""What unquoted text means: in YAML, and in the formats that have no types."""

import math
import re
from datetime import date, datetime

from configsync.formats.values import Format, Value, scalar, unsettled

# Far beyond any real setting, and below the length at which Python refuses to convert.
_MAX_NUMBER_LENGTH = 1000

# Looking up an enum's member is slow, and a large file has many scalars.
_YAML = Format.YAML

# Most numbers are written so, and every loader agrees on them.
_ORDINARY = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]*")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9_]+")
_RADIX = re.compile(r"[-+]?0(?:x[0-9a-fA-F][0-9a-fA-F_]*|o[0-7][0-7_]*|b[01][01_]*)")
_FLOAT = re.compile(r"[-+]?(?:[0-9][0-9_]*+(?:\.[0-9_]*+)?|\.[0-9][0-9_]*+)(?:[eE][-+]?[0-9]+)?")
_BASE_60 = re.compile(r"[-+]?(?:[1-9][0-9_]*(?::[0-5]?[0-9])+|[0-9]+(?::[0-5]?[0-9])+\.[0-9_]*)")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ][0-9]{2}:[0-9]{2}:[0-9]{2}.*)?")

_YAML_1_1_NUMBER = re.compile(
    r"[-+]?(?:[0-9][0-9_]*|0x[0-9a-fA-F_]+|0b[01_]+|[0-9][0-9_]*\.[0-9_]*(?:[eE][-+][0-9]+)?)"
    r"|\.[0-9][0-9_]*(?:[eE][-+][0-9]+)?"
)
_YAML_1_2_NUMBER = re.compile(
    r"0o[0-7]+|0x[0-9a-fA-F]+|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)

_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_YAML_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{sign + word: math.inf for sign in ("", "+") for word in (".inf", ".Inf", ".INF")},
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
}
_UNTYPED_WORDS = {
    "true": True,
    "false": False,
    "nan": math.nan,
    "inf": math.inf,
    "-inf": -math.inf,
    "infinity": math.inf,
    "-infinity": -math.inf,
}


def number(text: str, format: Format | None) -> Value | None:
    """Integers are exact, and the rest are the 64-bit floats that a trainer would get."""
    digits = text.replace("_", "")
    if not (_FLOAT.fullmatch(text) or _RADIX.fullmatch(text)):
        return None
    if len(text) > _MAX_NUMBER_LENGTH:
        return unsettled(text, format, "is too long to read as a number")
    if _RADIX.fullmatch(text):
        return scalar(text, int(digits, 0), format)
    if _INTEGER.fullmatch(text):
        return scalar(text, int(digits), format)
    data = float(digits)
    # Such text is more often a short commit hash than a number.
    if math.isinf(data) or (data == 0 and digits.lower().partition("e")[0].strip("+-0.")):
        return unsettled(text, format, "is beyond the range of a float")
    return scalar(text, data, format)


def yaml_plain(text: str) -> Value:
    if found := _ORDINARY.fullmatch(text):
        return scalar(text, float(text) if found[1] else int(text), _YAML)
    if text in _YAML_WORDS:
        return scalar(text, _YAML_WORDS[text], Format.YAML)
    word = text.lower()
    if word in _SWITCHES and text in (word, word.title(), word.upper()):
        caveat = "is a boolean in YAML 1.1 (PyYAML) and text in YAML 1.2"
        return scalar(text, _SWITCHES[word], Format.YAML, caveat=caveat)
    if text[0] in "+-.0123456789" and (value := _yaml_number(text) or _yaml_date(text)):
        return value
    return scalar(text, text, _YAML)


def untyped(text: str, format: Format | None) -> Value:
    """Text from an INI file, a .env file or a command line, where the reader picks the type."""
    word = text.lower()
    if text in ("None", "null"):
        return scalar(text, None, format, also_string=text)
    if word in _UNTYPED_WORDS:
        return scalar(text, _UNTYPED_WORDS[word], format, also_string=text)
    if word in _SWITCHES:
        caveat = "is a boolean to some loaders and text to others"
        return scalar(text, _SWITCHES[word], format, caveat=caveat, also_string=text)
    if _LEADING_ZERO.fullmatch(text):
        return unsettled(text, format, "has a leading zero, so it may be octal, decimal or text")
    value = number(text, format)
    if value is None:
        return scalar(text, text, format)
    return scalar(text, value.data, format, also_string=text) if value.is_number else value


def _yaml_number(text: str) -> Value | None:
    if _BASE_60.fullmatch(text):
        caveat = "is a number in base 60 in YAML 1.1 (PyYAML) and text in YAML 1.2"
        return unsettled(text, Format.YAML, caveat)
    value = number(text, Format.YAML)
    if value is None or not value.is_number:
        return value
    if _LEADING_ZERO.fullmatch(text) and abs(value.data) > 7:
        caveat = "has a leading zero: octal or text in YAML 1.1 (PyYAML), and decimal in YAML 1.2"
        return unsettled(text, Format.YAML, caveat)
    if not _YAML_1_1_NUMBER.fullmatch(text):
        caveat = "is text in YAML 1.1 (PyYAML) and a number in YAML 1.2"
    elif not _YAML_1_2_NUMBER.fullmatch(text):
        caveat = "is a number in YAML 1.1 (PyYAML) and text in YAML 1.2"
    else:
        return value
    return scalar(text, value.data, Format.YAML, caveat=caveat)


def _yaml_date(text: str) -> Value | None:
    if not _DATE.fullmatch(text):
        return None
    try:
        moment = date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
    except ValueError:
        return None
    caveat = "is a date in YAML 1.1 (PyYAML) and text in YAML 1.2"
    return scalar(text, moment, Format.YAML, caveat=caveat)
