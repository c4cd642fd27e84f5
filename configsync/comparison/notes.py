"""Remarks on a comparison that are not drift. None of them shows a secret."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from configsync.comparison.inheritance import bases_of
from configsync.comparison.secrets import copies_of
from configsync.comparison.sides import Setting, Side, same, within
from configsync.formats import Document, Format, Value
from configsync.formats.stray_bytes import STRAY_BYTE
from runs.text import first_few

_MAX_NOTES = 50
_MAX_SPELLING_LENGTH = 60


def collect(repo: Side, live: Side, keys: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    notes = [
        f"{old} on the host looks like {new} in the repo. If the trainer takes both names, "
        f'add `{old} = "{new}"` under [aliases] in the rules.'
        for old, new in aliases.items()
    ]
    notes += [*_duplicates("repo", repo), *_duplicates("live", live)]
    notes += _beside_the_keys(repo.layers[-1], live)
    notes += [
        f"{document.filename} is saved as {document.encoding.upper()}. Tailboard can read it, but "
        "most config loaders expect UTF-8. If the trainer cannot load it, save it as UTF-8."
        for document in (*repo.layers, *live.layers)
        if document.encoding != "utf-8"
    ]
    notes += [_stray_bytes(each) for each in (*repo.layers, *live.layers) if each.stray_byte_lines]
    is_copy = copies_of(repo.secret_texts | live.secret_texts)
    for key in keys:
        ours, theirs = repo.settings.get(key), live.settings.get(key)
        if ours and theirs and ours.value.text != theirs.value.text:
            notes += _implied(ours, theirs)
            if only_the_encoding_differs(ours.value, theirs.value):
                notes.append(
                    f"{key} differs only by its encoding: one file has it in UTF-8, and the other "
                    "in Windows-1252. A trainer would not read the two alike."
                )
            if not any(setting.secret or is_copy(setting.value) for setting in (ours, theirs)):
                notes += _spellings(ours, theirs)
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"There are {len(notes) - _MAX_NOTES} more notes."]
    return notes


def on_skipped(computed: Sequence[str], defaults: Sequence[str]) -> list[str]:
    reasons = [
        (computed, "The repo sets these by code or in another file, and Tailboard runs no config"),
        (defaults, "Only the trainer's own record has these, so they are its defaults or flags"),
    ]
    return [f"Not compared: {first_few(keys, 8)}. {why}." for keys, why in reasons if keys]


def _beside_the_keys(repo: Document, live_side: Side) -> Iterator[str]:
    live = live_side.layers[0]
    if bases_of(live):
        yield (
            f"{live.filename} inherits values from other files, which are not part of this "
            "comparison. Compare each of those as a config of its own."
        )
    if live.format is repo.format and not live_side.is_dump:
        for ours, theirs in zip_longest(repo.other_code, live.other_code):
            if not (ours and theirs and ours[1] == theirs[1]):
                found = [(repo, "repo", ours), (live, "live", theirs)]
                lines = [f"line {d.line_at(at[0])} of the {n} file" for d, n, at in found if at]
                yield (
                    f"The files also differ in code that is not compared, in a part that starts at "
                    f"{' and '.join(lines)}. That is not counted as drift."
                )
                break
    if live.format is Format.JSON:
        for what in live.beyond_json.keys() - repo.beyond_json.keys():
            yield (
                f"{live.filename} has {what} on line {live.line_at(live.beyond_json[what])}, and "
                "the repo's file has none. Check that the trainer's JSON loader accepts it."
            )


def only_the_encoding_differs(one: Value, other: Value) -> bool:
    """Whether they would be equal if their stray bytes were letters of Windows-1252."""
    if not (one.raw_text or other.raw_text or one.items) or one.same_as(other):
        return False
    texts = (json.dumps(value.data, ensure_ascii=False) for value in (one, other))
    first, second = (STRAY_BYTE.sub(_windows_letter, text) for text in texts)
    return first == second and one.data != other.data


def _windows_letter(stray: re.Match[str]) -> str:
    return stray[0].encode(errors="surrogateescape").decode("cp1252", "surrogateescape")


def _stray_bytes(document: Document) -> str:
    lines = [str(number) for number in document.stray_byte_lines]
    return (
        f"{document.filename} has bytes that are not UTF-8 on line{'s' * (len(lines) > 1)} "
        f"{first_few(lines, 5)}. Tailboard keeps them as they are, but most loaders refuse them."
    )


def _duplicates(name: str, side: Side) -> Iterator[str]:
    for document in side.layers:
        for place, last in document.duplicates:
            found = within(side.subtree, place)
            if found and not side.rules.ignores(found[0]):
                lines = [document.line_at(member.start) for member in (place.member, last)]
                where = f"the {name} file" if len(side.layers) == 1 else document.filename
                yield (
                    f"{found[0]} is a duplicate key in {where}, on line {lines[0]} and "
                    f"line {lines[1]}. The last one counts."
                )


def _implied(repo: Setting, live: Setting) -> Iterator[str]:
    if repo.is_implied != live.is_implied and not same(repo, live):
        name, absent = ("repo", repo) if repo.is_implied else ("live", live)
        yield f"{absent.key} is not in the {name} file, so it takes its {absent.origin}."


def _spellings(repo: Setting, live: Setting) -> Iterator[str]:
    doubts = [
        f"{_short(setting)} {setting.value.caveat}"
        for setting in (repo, live)
        if setting.value.caveat
    ]
    is_same_text = repo.value.is_string and repo.value.meaning == live.value.meaning
    if is_same_text and repo.value.data != live.value.data:
        yield (
            f"{repo.key} looks the same in both files, but its accents are stored in two Unicode "
            "forms. That matters if the value is a file's name."
        )
    if doubts:
        yield (
            f"{repo.key} is written {_short(repo)} in the repo and {_short(live)} on the host. "
            f"Config loaders disagree: {'; '.join(doubts)}."
        )


def _short(setting: Setting) -> str:
    text = setting.value.text
    return f"`{text[:_MAX_SPELLING_LENGTH]}{'…' if len(text) > _MAX_SPELLING_LENGTH else ''}`"
