"""Remarks on a comparison that are not drift. None of them shows a secret."""

from collections.abc import Iterable, Iterator, Mapping

from configsync.comparison.secrets import copies_of
from configsync.comparison.sides import Setting, Side, same, within

_MAX_NOTES = 50
_MAX_SPELLING_LENGTH = 60


def collect(repo: Side, live: Side, keys: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    notes = [
        f"{old} on the host looks like {new} in the repo. If the trainer takes both names, "
        f'add `{old} = "{new}"` under [aliases] in the rules.'
        for old, new in aliases.items()
    ]
    notes += [*_duplicates("repo", repo), *_duplicates("live", live)]
    notes += [
        f"{document.filename} is not UTF-8, which most loaders need, but {document.encoding}."
        for document in (*repo.layers, *live.layers)
        if document.encoding != "utf-8"
    ]
    is_copy = copies_of(repo.secret_texts | live.secret_texts)
    for key in keys:
        ours, theirs = repo.settings.get(key), live.settings.get(key)
        if ours and theirs and ours.value.text != theirs.value.text:
            notes += _implied(ours, theirs)
            if not any(setting.secret or is_copy(setting.value) for setting in (ours, theirs)):
                notes += _spellings(ours, theirs)
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"There are {len(notes) - _MAX_NOTES} more notes."]
    return notes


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
        yield f"{repo.key} has its accents in two Unicode forms, which differ in a file's name."
    if doubts:
        yield (
            f"{repo.key} is written {_short(repo)} in the repo and {_short(live)} on the host. "
            f"Loaders disagree: {'; '.join(doubts)}."
        )


def _short(setting: Setting) -> str:
    text = setting.value.text
    return f"`{text[:_MAX_SPELLING_LENGTH]}{'…' if len(text) > _MAX_SPELLING_LENGTH else ''}`"
