"""A patch that gives the repo the host's values. Tailboard itself never writes to git."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from configsync.comparison import wandb
from configsync.comparison.drift import Change, compare
from configsync.comparison.hydra import is_dump
from configsync.comparison.masking import lines_of, masked_lines, opcodes
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Setting, Side, repo_side
from configsync.formats import Document, Edit, Item, Refused, edit, key_of
from configsync.formats.keys import path_of
from configsync.formats.stray_bytes import escape_stray_bytes, has_stray_bytes

_CONTEXT_LINES = 3


@dataclass(frozen=True, slots=True)
class Patch:
    # Empty when no key could be kept.
    text: str
    command: str
    # The keys that it does not cover, each with the reason.
    left_out: dict[str, str]
    # The exact bytes. Where a changed line has stray bytes, `text` shows escapes and cannot apply.
    data: bytes = field(default=b"", repr=False)

    @property
    def text_is_exact(self) -> bool:
        return self.text.encode() == self.data


def repo_patch(repo: Side, live: Side, rules: Rules, *, keys: Iterable[str] | None = None) -> Patch:
    wanted = None if keys is None else {rules.current_name(key) for key in keys}
    changes = [
        change
        for change in compare(repo, live, rules).changes
        if wanted is None or not wanted.isdisjoint((change.key, change.moved))
    ]
    left_out = {c.key: reason for c in changes if (reason := _obstacle(c, repo, live))}
    kept = [change.key for change in changes if change.key not in left_out]
    try:
        layers = _edited(kept, repo, live, rules)
    except Refused:
        layers = list(repo.layers)
        for key in kept:
            try:
                layers = _edited([key], repo_side(layers, rules), live, rules)
            except Refused as error:
                left_out[key] = str(error)
    for change in compare(repo_side(layers, rules), live, rules).changes:
        if change.key in kept:
            left_out.setdefault(
                change.key, "No edit to the repo's files gives it the host's value."
            )
    diffs = [_diff(old, new, rules) for old, new in zip(repo.layers, layers, strict=True)]
    # git requires a line of context after each change, unless it gets this flag.
    flag = "" if all(has_context for _, has_context in diffs) else " --unidiff-zero"
    text = "".join(text for text, _ in diffs)
    data = text.encode(errors="surrogateescape")
    return Patch(escape_stray_bytes(text), f"git apply{flag}", left_out, data)


def _obstacle(change: Change, repo: Side, live: Side) -> str:
    setting = repo.get(change.key)
    if is_dump(live.layers[0].filename):
        return "Hydra composes it from several files."
    if wandb.is_wrapped(repo.layers[-1]):
        return "The repo's file is in W&B's layout, which has to be edited by hand."
    if change.secret:
        return "It is secret."
    if setting and setting.origin == "override":
        return "It is set by `overrides` in the rules."
    target = live.get(change.key)
    if target and has_stray_bytes(_json_text(target)):
        return "It has bytes that are not UTF-8 on the host, which the repo should not get."
    return ""


def _json_text(setting: Setting) -> str:
    names = [part for part in setting.path if isinstance(part, str)]
    return json.dumps([names, setting.value.data], ensure_ascii=False)


def _edited(keys: Sequence[str], repo: Side, live: Side, rules: Rules) -> list[Document]:
    edits: dict[Document, list[Edit]] = defaultdict(list)
    for key in keys:
        for layer, one in _edits(key, repo, live):
            edits[layer].append(one)
    layers = [edit(layer, edits[layer]) if layer in edits else layer for layer in repo.layers]
    for old, new in zip(repo.layers, layers, strict=True):
        _diff(old, new, rules)  # Refuses a change that cannot be shown.
    return layers


def _edits(key: str, repo: Side, live: Side) -> Iterator[tuple[Document, Edit]]:
    """Values go in the top layer, since other runs share the lower ones."""
    prefix = f"{repo.subtree}." if repo.subtree else ""
    names = [prefix + name for name in repo.rules.names_of(key)]
    target = live.get(key)
    if target is None or target.is_implied:
        for layer in repo.layers:
            for name in layer.leaves.keys() & names:
                yield layer, Edit(name, layer.leaves[name].path, None)
        return
    path = (*(path_of(repo.subtree) if prefix else ()), *target.path)
    # A list of tables in a higher layer would replace the whole list, so it is edited where it is.
    lists = [key_of(path[:i]) for i, part in enumerate(path) if isinstance(part, Item)]
    holders = [layer for layer in repo.layers if lists and lists[0] in layer.branches]
    layer = (holders or repo.layers)[-1]
    places = [layer.leaves[name] for name in names if name in layer.leaves]
    for name, where in [(place.key, place.path) for place in places] or [(key_of(path), path)]:
        yield layer, Edit(name, where, target.value)


def _diff(old: Document, new: Document, rules: Rules) -> tuple[str, bool]:
    """A unified diff with no secret line in it, and whether every hunk ends in context."""
    if old is new:
        return "", True
    before, after = _git_lines(old), _git_lines(new)
    hidden_before, hidden_after = _hidden_lines([old, new], rules)
    steps = [step[1:] for step in opcodes(before, after) if step[0] != "equal"]
    # Without stray bytes in its context, the patch can still be copied as text.
    no_context = hidden_before | {number - 1 for number in old.stray_byte_lines}
    hunks, has_context, done = [], True, 0
    for index, (old_start, old_end, new_start, new_end) in enumerate(steps):
        if hidden_before & set(range(old_start, old_end)) or hidden_after & set(
            range(new_start, new_end)
        ):
            raise Refused("It shares a line with a secret.")
        limit = steps[index + 1][0] if index + 1 < len(steps) else len(before)
        lead = _showable(range(old_start - 1, done - 1, -1), no_context)
        trail = _showable(range(old_end, limit), no_context)
        has_context &= trail > 0 or old_end == len(before)
        done = old_end + trail
        ranges = _range(old_start - lead, done), _range(new_start - lead, new_end + trail)
        hunks += [
            f"@@ -{ranges[0]} +{ranges[1]} @@\n",
            *_marked(" ", before[old_start - lead : old_start]),
            *_marked("-", before[old_start:old_end]),
            *_marked("+", after[new_start:new_end]),
            *_marked(" ", before[old_end:done]),
        ]
    a, b = (_quoted(f"{side}/{old.filename}") for side in "ab")
    return f"diff --git {a} {b}\n--- {a}\n+++ {b}\n{''.join(hunks)}", has_context


def _git_lines(document: Document) -> list[str]:
    lines = lines_of(document.data.decode(errors="surrogateescape"))
    if document.encoding != "utf-8" or any(line.endswith("\r") for line in lines):
        raise Refused(f"A patch needs {document.filename} to be UTF-8, with ordinary line ends.")
    return lines


def _hidden_lines(documents: Sequence[Document], rules: Rules) -> list[set[int]]:
    return [
        {i for i, line in enumerate(lines_of(document.text)) if line.rstrip("\r\n") != masked[i]}
        for document, masked in zip(documents, masked_lines(documents, rules), strict=True)
    ]


def _showable(numbers: range, hidden: set[int]) -> int:
    numbers = numbers[:_CONTEXT_LINES]
    return next((count for count, number in enumerate(numbers) if number in hidden), len(numbers))


def _range(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")


def _quoted(path: str) -> str:
    quoted = json.dumps(path, ensure_ascii=False)
    return quoted if " " in path or quoted[1:-1] != path else path
