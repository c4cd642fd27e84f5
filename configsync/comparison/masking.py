"""A file's text, and the lines that differ between two, with secrets masked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from configsync.comparison.rules import Rules
from configsync.comparison.secrets import (
    MASK,
    MAX_SEARCHED_SECRETS,
    any_of,
    secret_parts,
    secret_spans,
)
from configsync.comparison.sides import named
from configsync.formats import Document, Format, Value
from configsync.formats.keys import Place, children
from configsync.formats.stray_bytes import escape_stray_bytes
from configsync.formats.tree import Node, Style, value_at
from runs.secrets import mask_spans

Span = tuple[int, int]
Opcode = tuple[str, int, int, int, int]

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
_HASH_COMMENT = re.compile(r"(?<!\S)[#;][^\r\n]*+")
_SLASH_COMMENT = re.compile(r"(?<!:)//[^\r\n]*+|/\*(?s:.*?)(?:\*/|\Z)")
_OUTSIDE_VALUES = {
    **dict.fromkeys((Format.JSON, Format.JSONC, Format.JSON5), _SLASH_COMMENT),
    **dict.fromkeys((Format.PYTHON, Format.GIN), re.compile(r"(?s).+")),
}
# Past this many pairs of lines, matching them up could take minutes.
_MAX_LINE_PAIRS = 25_000_000


@dataclass(frozen=True, slots=True)
class DiffLine:
    kind: Literal["same", "removed", "added", "gap"]
    old_number: int | None
    new_number: int | None
    text: str


def line_diff(
    old: Document | None, new: Document | None, rules: Rules, *, context: int = 3
) -> list[DiffLine]:
    """Lines are matched as they are, and shown masked: a changed secret is a changed line."""
    raw = [[line.rstrip("\r\n") for line in lines_of(d.text)] if d else [] for d in (old, new)]
    masked = masked_lines([old, new], rules)
    before, after = (list(map(escape_stray_bytes, lines)) for lines in masked)
    return _diff_lines(opcodes(raw[0], raw[1]), before, after, context)


def text_diff(old: str, new: str) -> list[DiffLine]:
    """For two texts that are masked already."""
    before, after = ([line.rstrip("\r\n") for line in lines_of(text)] for text in (old, new))
    return _diff_lines(opcodes(before, after), before, after, context=3)


def _diff_lines(
    steps: list[Opcode], before: list[str], after: list[str], context: int
) -> list[DiffLine]:
    diff: list[DiffLine] = []
    for index, (tag, old_start, old_end, new_start, new_end) in enumerate(steps):
        if tag != "equal":
            diff += [DiffLine("removed", i + 1, None, before[i]) for i in range(old_start, old_end)]
            diff += [DiffLine("added", None, i + 1, after[i]) for i in range(new_start, new_end)]
            continue
        pairs = zip(range(old_start, old_end), range(new_start, new_end), strict=True)
        # A line may be secret on one side only. The more masked of the two is shown.
        same = [
            DiffLine("same", i + 1, j + 1, max(before[i], after[j], key=lambda s: s.count(MASK)))
            for i, j in pairs
        ]
        head = context if index > 0 else 0
        tail = context if index < len(steps) - 1 else 0
        if len(same) > head + tail:
            same[head : len(same) - tail] = (
                [DiffLine("gap", None, None, "")] if head and tail else []
            )
        diff += same
    return diff


def lines_of(text: str) -> list[str]:
    return _LINE.findall(text)


def opcodes(old: Sequence[str], new: Sequence[str]) -> list[Opcode]:
    """difflib's opcodes, with the shared start and end set aside to keep it quick."""
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    middle: list[Opcode] = [("replace", head, old_end, head, new_end)]
    if (old_end - head) * (new_end - head) <= _MAX_LINE_PAIRS:
        found = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
        middle = [(tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in found]
    steps = [("equal", 0, head, 0, head), *middle, ("equal", old_end, len(old), new_end, len(new))]
    return [step for step in steps if step[1] < step[2] or step[3] < step[4]]


def masked_lines(documents: Sequence[Document | None], rules: Rules) -> list[list[str]]:
    """Each document's lines, as many as it has. What is secret in one is masked in all."""
    found = [list(_secrets(document, rules)) if document else [] for document in documents]
    keys = {place.key for secrets in found for place, _ in secrets}
    texts = {text for secrets in found for _, parts in secrets for text in parts}
    copies = any_of(sorted(texts, key=lambda text: (-len(text), text))[:MAX_SEARCHED_SECRETS])
    masked: list[list[str]] = []
    for document, secrets in zip(documents, found, strict=True):
        if document is None:
            masked.append([])
            continue
        places = [place for place, _ in secrets]
        places += [document.leaves[key] for key in keys & document.leaves.keys()]
        spans = [span for place in places for span in _spans(place.node)]
        spans += [copy.span() for copy in copies.finditer(document.text)]
        spans += _outside_values(document)
        text = mask_spans(document.text, spans)
        masked.append([line.rstrip("\r\n") for line in lines_of(text)])
    return masked


def _secrets(document: Document, rules: Rules) -> Iterator[tuple[Place, list[str]]]:
    values = dict(_every_value(document))
    names = {(place, place.key, place.path) for place in values}
    # The file may be the repo's, whose keys the rules name from its subtree.
    for subtree in {"", rules.repo_subtree}:
        names.update(named(document, values, subtree))
    for place, key, path in names:
        if (texts := secret_parts(key, path, values[place], rules)) is not None:
            yield place, texts


def _every_value(document: Document) -> Iterator[tuple[Place, Value]]:
    """Every value, including those that a later duplicate key overrides."""
    yield from ((place, document.values[key]) for key, place in document.leaves.items())
    hidden = [place for place, _ in document.duplicates]
    while hidden:
        place = hidden.pop()
        if place.is_leaf:
            yield place, value_at(place.node, document.text, document.format)
        else:
            hidden += children(place)


def _spans(node: Node) -> Iterator[Span]:
    node = node.resolved
    if node.style is Style.INLINE:
        yield node.start, node.end
    for member in node.members:
        yield from _spans(member.node)


def _outside_values(document: Document) -> Iterator[Span]:
    """An old token is often commented out, not deleted. In Python it may stand in any code."""
    for found in _OUTSIDE_VALUES.get(document.format, _HASH_COMMENT).finditer(document.text):
        offset = found.start()
        yield from ((offset + start, offset + end) for start, end in secret_spans(found.group()))
