"""Takes off what a logger or a launcher puts before a message: a rank, a time, a level."""

import re
from dataclasses import dataclass

from runs.logs.formats.console import words
from runs.logs.formats.console.line import Sum
from runs.logs.formats.console.shapes import N, slot_of

_PREFIX_CHARACTERS = 200
_RANK = re.compile(
    rf"(?i)\[(?:rank|default|gpu|proc(?:ess)?)[ _:=-]{{0,2}}(?P<a>{N}|\d{{1,5}})(?:/{N})?\]:? ?"
    rf"|^\[{N},(?P<b>{N})\]<std(?:out|err)>:"
    rf"|^\(?(?:rank|worker)(?:[_=-]| *)(?P<c>{N}|\d{{1,5}})\)?(?::| -| \||(?<=\))) ?"
    # `srun --label` and others write the number alone. Then the line names its own counter.
    rf"|^ *(?:(?P<d>{N}):|\[(?P<e>{N})\]:?) (?=.*\b(?:step|iter|iteration|epoch)\b)"
)
_DATE = re.compile(
    rf"\[?(?P<hour>{N}[-/]{N}[-/]{N}(?:T\d\d| {N})):(?P<minute>{N}):(?P<second>{N})"
    rf"(?:,(?P<thousandths>{N}))?(?P<zone>Z|[-+]{N}(?::{N})?)?\]?"
)
_LEVEL = re.compile(
    r"(?:\b(?P<level>INFO|DEBUG|WARNING|WARN|ERROR|CRITICAL)\b|\[(?i:info)\b"
    rf"|^[IWE]\d{{4}} (?=.*:{N}\]))"
    # The logger's name, its file and its line may follow.
    rf"(?:[^\]]{{0,80}}?\.\w+:{N}\]|:[\w.]+:(?=\S)|\]| *[-|] +[\w.]+:[\w<>]+:{N})?"
    r"(?::|(?: +[-|>]+)?) ?"
)
_COUNTER = re.compile(rf"(?i)\b(?:step|iter|iteration|epoch|loss)\b\W{{1,3}}{N}")
_NOISE = re.compile(
    rf"\[?(?:(?:{N}[-/]){{1,2}}{N}(?:T\d\d|[ _]{N})|{N}):{N}:{N}(?:,{N})?\]?"
    rf"|\(\w+ pid={N}[^)]{{0,40}}\)|\[?[\w/]{{1,60}}\.py(?::| |, line |\[line:){N}\]?"
)


@dataclass(frozen=True, slots=True)
class Message:
    text: str
    rank: Sum | float | None = None
    # The date up to the hour, and the seconds since then.
    hour: str = ""
    seconds: Sum = ()
    # The logger's name may say which phase the message is from.
    phase: str = ""
    is_warning: bool = False
    has_prefix: bool = False


def message_in(line: str) -> Message:
    text, hour, phase = line, "", ""
    seconds: Sum = ()
    text, rank = _without_rank(text)
    found = _DATE.search(text, 0, 40)
    if found and not re.search(r"[^\W\d]\W*[=:]", text[: found.start()]):
        hour = f"{found['hour']}:00:00{found['zone'] or ''}"
        parts = {"minute": 60.0, "second": 1.0, "thousandths": 0.001}
        seconds = tuple((slot_of(found[p]), parts[p]) for p in parts if found[p])
        text = text[: found.start()] + text[found.end() :].removeprefix(" ")
    level = _LEVEL.search(text, 0, _PREFIX_CHARACTERS)
    if level and not _COUNTER.search(text, 0, level.start()):
        named = words.PHASE.search(text, 0, level.start())
        phase = named["other"] or "" if named else ""
        text = text[level.end() :]
    if rank is None:
        text, rank = _without_rank(text)
    is_warning = bool(level and level["level"] not in (None, "INFO", "DEBUG"))
    start = _NOISE.sub(lambda noise: "" if noise.start() == 0 else "-:-", text[:_PREFIX_CHARACTERS])
    text = start + text[_PREFIX_CHARACTERS:]
    return Message(text, rank, hour, seconds, phase, is_warning, bool(level or hour))


def _without_rank(text: str) -> tuple[str, Sum | float | None]:
    if not (found := _RANK.search(text, 0, _PREFIX_CHARACTERS)):
        return text, None
    written = found[found.lastgroup or 0]
    rank = float(written) if written.isdigit() else ((slot_of(written), 1.0),)
    return text[: found.start()] + text[found.end() :], rank
