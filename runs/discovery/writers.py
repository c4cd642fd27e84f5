"""Decides which trainer writes which log, where a trainer opens its log only to append to it."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum

from runs.discovery.candidates import Candidate

# A file's time is cut to whole seconds.
CLOCK_SLACK_SECONDS = 1
# How long a trainer may take to make its output folder.
_STARTUP_SECONDS = 240
# Every time zone is a multiple of this from UTC, so a time in a name can be compared without one.
_ZONE_SECONDS = 900
_TIMESTAMP = re.compile(
    r"(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T/. ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)"
)
_WORD = re.compile(r"[a-z]+|\d+(?:\.\d+)?(?:e-?\d+)?")
# Most command lines and most paths have these.
_COMMON_WORDS = frozenset(
    ["out", "log", "logs", "txt", "py", "yaml", "json", "jsonl", "csv", "conf", "config", "configs"]
)
# An event file is named after the time when it was made, the host, and mostly its writer's pid.
_EVENT_FILE = re.compile(r"tfevents\.(?P<time>\d{10})\.(.*\.(?P<pid>\d{1,8})\.\d+(\.v2)?$)?")
_METRICS_NAME = re.compile(r"(?i)log|metric|loss|progress|result|history|stats|tfevents")
_RUN_NAME_KEY = re.compile(r"name|run|exp|tag|seed")


class Clue(IntEnum):
    """What ties a log to a candidate, from the weakest to the strongest."""

    NONE = 0
    WORKING_FOLDER = 1
    FILENAME = 2
    OWN_FOLDER = 3
    PATH = 4


@dataclass(frozen=True, slots=True)
class LogFile:
    path: str
    mtime: float
    # When the oldest other file in its folder was written, if there is one.
    folder_made_at: float | None = None


@dataclass(slots=True)
class Share:
    """One candidate's logs, the likeliest first."""

    logs: list[str] = field(default_factory=list)
    clue: Clue = Clue.NONE
    # Another candidate fits them as well.
    is_contested: bool = False


def clue_to(candidate: Candidate, log: LogFile) -> Clue:
    filename = posixpath.basename(log.path)
    is_named = filename in candidate.named_files
    if events := _EVENT_FILE.search(filename):
        if int(events["time"]) < candidate.started_at - 2 * CLOCK_SLACK_SECONDS:
            return Clue.NONE
        if candidate.family and int(events["pid"] or 0) in candidate.family.pids:
            return Clue.PATH
    if log.path in candidate.named_paths:
        clue = Clue.PATH
    elif _holding(log.path, candidate.own_folders):
        clue = Clue.OWN_FOLDER
    elif _is_of_sibling_run(candidate, log):
        return Clue.NONE
    elif candidate.may_train and _holding(log.path, candidate.working_folders):
        clue = Clue.FILENAME if is_named else Clue.WORKING_FOLDER
    else:
        return Clue.NONE
    if has_changed(candidate, log):
        return clue
    # A trainer that was just restarted has not written to its old log yet.
    is_beside = is_named and posixpath.dirname(log.path) in (
        *candidate.named_paths,
        candidate.folder,
    )
    is_expected = (clue is Clue.PATH or is_beside) and _METRICS_NAME.search(filename)
    return clue if is_expected and candidate.surely_trains else Clue.NONE


def _is_of_sibling_run(candidate: Candidate, log: LogFile) -> bool:
    """A trainer that was told to write in `runs/a` does not write in `runs/b`."""
    parents = {posixpath.dirname(each) for each in candidate.output_arguments}
    inner = [each for each in parents if each.startswith(f"{candidate.folder}/")]
    return bool(_holding(posixpath.dirname(log.path), inner))


def has_changed(candidate: Candidate, log: LogFile) -> bool:
    return log.mtime >= candidate.started_at - CLOCK_SLACK_SECONDS


def divide(candidates: Sequence[Candidate], logs: Sequence[LogFile]) -> dict[Candidate, Share]:
    """Each log goes to the candidate that fits it best. Ties are settled by what is left over."""
    words = {each: _words_of(each) for each in candidates}
    fits = {
        log: {each: fit for each in candidates if (fit := _fit(each, words[each], log))}
        for log in logs
    }
    best = {
        log: [each for each, fit in own.items() if fit == max(own.values())]
        for log, own in fits.items()
    }
    _eliminate(best)
    shares = {}
    for candidate in candidates:
        sole = [log for log in logs if best[log] == [candidate]]
        tied = [log for log in logs if candidate in best[log] and log not in sole]
        is_unclear = len({_shape(log.path) for log in tied}) < len(tied)
        # A log that twins both name counts for more than one that merely lies near the older.
        is_named = not is_unclear and any(
            clue_to(candidate, log) >= Clue.OWN_FOLDER for log in tied
        )
        if is_named and all(clue_to(candidate, log) is Clue.WORKING_FOLDER for log in sole):
            sole = []
        own = sole or ([] if is_unclear else tied)
        own.sort(key=lambda log: (fits[log][candidate], log.mtime), reverse=True)
        shares[candidate] = _share(candidate, own, is_contested=bool(tied and not sole))
    return shares


def _fit(candidate: Candidate, words: set[str], log: LogFile) -> tuple[int, ...] | None:
    if candidate.only_reads or not (clue := clue_to(candidate, log)):
        return None
    # The innermost of two working folders is the likelier, as is the innermost named one.
    holding = _holding(log.path, [*candidate.own_folders, *candidate.working_folders])
    in_path = _WORD.findall(_TIMESTAMP.sub("", log.path.removeprefix(candidate.folder)).lower())
    return (
        has_changed(candidate, log),
        candidate.may_train,
        clue,
        holding.count("/"),
        candidate.surely_trains,
        len(words.intersection(in_path)),
        # One that was told where to write is less likely to write anywhere else.
        clue >= Clue.OWN_FOLDER or not candidate.output_arguments,
        _began_together(candidate, log),
    )


def _eliminate(best: Mapping[LogFile, list[Candidate]]) -> None:
    """A trainer writes one `metrics.csv`, so having one rules it out for the others."""
    settled: set[LogFile] = set()
    while sole := [log for log, tied in best.items() if len(tied) == 1 and log not in settled]:
        settled.update(sole)
        taken = {(best[log][0], _shape(log.path)) for log in sole}
        for log, tied in best.items():
            if len(tied) > 1:
                tied[:] = [each for each in tied if (each, _shape(log.path)) not in taken] or tied


def _share(candidate: Candidate, own: Sequence[LogFile], *, is_contested: bool) -> Share:
    """The best log, and those that go with it. The rest are other runs', which have ended."""
    if not own:
        return Share(is_contested=is_contested)
    first, *others = own
    clue, by_shape = clue_to(candidate, first), {_shape(first.path): first.path}
    for log in others:
        is_beside = posixpath.dirname(log.path) == posixpath.dirname(first.path)
        is_current = has_changed(candidate, log) and is_beside
        if is_current or clue_to(candidate, log) is Clue.PATH:
            by_shape.setdefault(_shape(log.path), log.path)
    return Share(list(by_shape.values()), clue, is_contested)


def _holding(path: str, folders: Sequence[str]) -> str:
    return max((each for each in folders if path.startswith(f"{each}/")), key=len, default="")


def _shape(path: str) -> str:
    """The same for `seed1.csv` and `seed2.csv`."""
    return re.sub(r"\d[\d.e-]*", "0", posixpath.basename(path))


def _words_of(candidate: Candidate) -> set[str]:
    """What a trainer might name its output after."""
    values = [
        each.value.removeprefix(candidate.folder)
        for each in candidate.mentions
        if each.place == "command" or (each.place == "config" and _RUN_NAME_KEY.search(each.name))
    ]
    values += [posixpath.basename(path) for path in (*candidate.outputs, candidate.script)]
    values += [candidate.job.id] if candidate.job else []
    values += [str(candidate.family.main.pid)] if candidate.family else []
    return set(_WORD.findall(" ".join(values).lower())) - _COMMON_WORDS


def _began_together(candidate: Candidate, log: LogFile) -> bool:
    """Whether the log's name or folder dates from just after the candidate's start."""
    start = candidate.started_at - CLOCK_SLACK_SECONDS
    if named := _TIMESTAMP.search(log.path):
        with suppress(ValueError):
            time = datetime.strptime("".join(named.groups()), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            return (time.timestamp() - start) % _ZONE_SECONDS < _STARTUP_SECONDS
    return log.folder_made_at is not None and 0 <= log.folder_made_at - start < _STARTUP_SECONDS
