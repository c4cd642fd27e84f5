"""A file's text, and the lines that differ between two, with secrets masked."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
from configsync.comparison.sides import within
from configsync.formats import Document, Value
from configsync.formats.keys import Place, children
from configsync.formats.tree import Node, Style, value_at

Span = tuple[int, int]
Opcode = tuple[str, int, int, int, int]

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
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
    before, after = masked_lines([old, new], rules)
    diff: list[DiffLine] = []
    steps = opcodes(raw[0], raw[1])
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
        spans += _in_comments(document.text)
        masked.append([line.rstrip("\r\n") for line in lines_of(_mask(document.text, spans))])
    return masked


def _secrets(document: Document, rules: Rules) -> Iterator[tuple[Place, list[str]]]:
    for place, value in _every_value(document):
        # The file may be the repo's, whose keys the rules name from its subtree.
        for found in {(place.key, place.path), within(rules.repo_subtree, place)}:
            if found and (texts := secret_parts(*found, value, rules)) is not None:
                yield place, texts


def _every_value(document: Document) -> Iterator[tuple[Place, Value]]:
    """Those that count, and those that a later duplicate hides."""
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


def _in_comments(text: str) -> Iterator[Span]:
    """An old token is often commented out, not deleted."""
    for comment in re.finditer(r"(?<!\S)[#;][^\r\n]*+", text):
        offset = comment.start()
        yield from ((offset + start, offset + end) for start, end in secret_spans(comment.group()))


def _mask(text: str, spans: Iterable[Span]) -> str:
    """Line breaks and indentation stay, so that line numbers hold."""
    pieces, position = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > position:
            start = max(start, position)
            pieces += [text[position:start], re.sub(r"\S[^\r\n]*+", MASK, text[start:end])]
            position = end
    return "".join([*pieces, text[position:]])
