"""The values that a command line, a config or a script gives, and the name that it gives each."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from runs.discovery import programs

_MAX_VALUE_CHARACTERS = 500
_SETTING = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80}+)["']?[ \t]*+[:=][ \t]*+"""
    r"""(?:"(?P<double>[^"\n]*+)"|'(?P<single>[^'\n]*+)'|(?P<bare>[^\s#,"'{\[]++))"""
)
_LITERAL = re.compile(r"""(?P<quote>["'])(?P<value>[\w~./][^\s"']{0,300}+)(?P=quote)""")
_RUN_NAME = re.compile(r"(\w+[._-])?(run|exp|experiment)[-_]?name")
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Mention:
    # The flag or key in lower case, or the code before a string. Empty for a bare argument.
    name: str
    value: str
    place: Literal["command", "config", "script"]

    @property
    def is_run_name(self) -> bool:
        is_given = self.place != "script" and re.fullmatch(r"[\w.=+-]+", self.value)
        return bool(is_given and _RUN_NAME.fullmatch(self.name)) and self.value != "null"


def in_arguments(words: Sequence[str]) -> list[Mention]:
    """`--flag value`, `--flag=value`, `key=value`, `@file` and bare arguments."""
    found, flag = [], ""
    for word in words:
        name, equals, value = word.partition("=")
        if equals and re.fullmatch(r"[-+~]*[\w.-]+", name):
            found.append((name, value))
            flag = ""
        elif word == "@" or re.fullmatch(r"--?[A-Za-z][\w.-]*", word):
            flag = word
        else:
            found.append(("@" if word.startswith("@") else flag, word.removeprefix("@")))
            flag = ""
    return [
        Mention(name.lstrip("-+~").lower(), value, "command")
        for name, value in found
        if _is_plain(value)
    ]


def in_config(text: str) -> list[Mention]:
    """All config formats write a short value on its key's line, so none has to be parsed."""
    return [
        Mention(found["name"].lower(), value, "config")
        for found in _SETTING.finditer(_without_comments(text))
        if _is_plain(value := found["double"] or found["single"] or found["bare"] or "")
    ]


def in_script(source: str) -> list[Mention]:
    """Its strings without spaces, such as a flag's default."""
    code = _without_comments(source)
    return [
        Mention(_statement_before(code, found.start()).lower(), found["value"], "script")
        for found in _LITERAL.finditer(code)
    ]


def batch_command(script: str, folder: str, variables: Mapping[str, str]) -> tuple[str, list[str]]:
    """The folder and the words of a shell script's last Python command. Nothing is run."""
    known = dict(variables)
    found: tuple[str, list[str]] = folder, []
    for words in _commands(script, known):
        if words[0] == "cd" and len(words) == 2 and "$" not in words[1]:
            folder = posixpath.normpath(posixpath.join(folder, words[1]))
        for at, word in enumerate(words):
            if word.endswith(".py") or (word == "-m" and programs.is_interpreter(words[at - 1 :])):
                if words[0] not in ("echo", "cp", "cat"):
                    found = folder, words[at + (word == "-m") :]
                if word != "-m":
                    break
    return found


def _commands(script: str, known: dict[str, str]) -> Iterator[list[str]]:
    """Each simple command, with the variables that the script has set so far filled in."""
    for line in re.split(r"\n|&&|;", script.replace("\\\n", " ")):
        filled = _VARIABLE.sub(lambda m: known.get(m[1] or m[3]) or m[2] or m[0], line)
        with suppress(ValueError):
            words = shlex.split(re.split(r"\s(?:\d?>|\||&)", filled)[0], comments=True)
            words = words[1:] if words[:1] == ["export"] else words
            while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
                known[assignment[1]] = assignment[2][:_MAX_VALUE_CHARACTERS]
                del words[0]
            if words:
                yield words


def _is_plain(value: str) -> bool:
    return 0 < len(value) <= _MAX_VALUE_CHARACTERS and value.isprintable()


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*+[#;].*", "", text)


def _statement_before(code: str, position: int) -> str:
    line_start = code.rfind("\n", max(position - 200, 0), position) + 1
    before = code[max(line_start, position - 200) : position]
    # A flag's default often stands on a line below the flag.
    if before.strip() == "default=" and (flag := code.rfind('"--', 0, position)) >= 0:
        return code[flag:position][:60]
    return before
