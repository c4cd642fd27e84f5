"""A parsed shape, ready to take the numbers of each line that has that shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

from runs.logs import limits
from runs.logs.formats.console import parsing, prefixes, shapes
from runs.logs.formats.console.line import Counts, Entry, Line, Pattern, Sum, of_pairs, with_line
from runs.logs.formats.console.pairs import Pair
from runs.logs.formats.console.words import is_setting
from runs.logs.values import date_in
from runs.secrets import has_secret_shape, is_certain_secret_name, mask_secrets

_LONGEST_CACHED = 20_000


@dataclass(frozen=True, slots=True, eq=False)
class Template:
    lines: Sequence[tuple[Line, Callable[[list[Any]], Any], Callable[[list[Any]], Any]]]
    # These come after the line's own numbers: first the constants, and then the sums.
    constants: list[float | None]
    sums: list[Sum]
    # The slots of numbers that are part of a name or a date. If there are any, `of_shape` must be
    # given their text.
    spelled: list[int]
    # It is the same for shapes that are read in the same way.
    meaning: str

    def numbers(self, own: list[Any]) -> list[Any]:
        """What the getters in `lines` pick from. It works on numbers and on arrays alike."""
        numbers = own + self.constants
        for terms in self.sums:
            total = 0.0
            for slot, factor in terms:
                total = total + numbers[slot] * factor
            numbers.append(total)
        return numbers


def of_shape(shape: str, header: tuple[str, ...], spelled: tuple[str, ...] = ()) -> Template:
    build = _cached_template if len(shape) < _LONGEST_CACHED else _template
    return build(shape, header, spelled)


def box_as_line(box: list[Entry]) -> Entry | None:
    """A box is read as if its pairs stood on one line."""
    lines = ((e.line.names, e.line.is_explicit, e.line.could_be_code, bool(e.values)) for e in box)
    if not (pattern := _box_pattern(tuple(lines))):
        return None
    values = [entry.values[0] for entry in box if entry.values]
    counts = {name: values[terms[0][0]] for name, terms in pattern.counts.items()}
    own = [values[terms[0][0]] for terms in pattern.values]
    return Entry(pattern.line, box[0].counts._replace(**counts), own, box[0].number)


@lru_cache(maxsize=256)
def _box_pattern(lines: tuple[tuple[tuple[str, ...], bool, bool, bool], ...]) -> Pattern | None:
    """For each line: its name, and whether it is filled in, is indented and has a number."""
    section, names, texts = "", [], 0
    for own, is_filled, is_indented, has_number in lines:
        name = "".join(own)
        if has_number:
            names.append(section + name if is_indented else name)
        elif is_filled:
            texts += 1
        elif name.endswith("/"):
            section = name
    if not names or (texts + sum(map(is_setting, names))) * 2 > len(names) + texts:
        return None
    return of_pairs([Pair(name, slot) for slot, name in enumerate(names)])


def _template(shape: str, header: tuple[str, ...], spelled: tuple[str, ...]) -> Template:
    parse = _cached_patterns if len(shape) < _LONGEST_CACHED else _patterns
    message, patterns, words = parse(shape, header)
    count = shape.count(shapes.GAP)
    texts = [message.hour, *(name for each in patterns for name in _names(each.line))]
    slots = sorted({slot for text in texts for slot in shapes.slots_in(text) if slot < count})
    meaning = repr((count, message.rank, message.hour, message.seconds, patterns, words))
    if slots and not spelled:
        return Template([], [], [], slots, meaning)
    written = [""] * count + words
    for slot, text in zip(slots, spelled, strict=True):
        written[slot] = text
    hour = date_in(shapes.filled(message.hour, written)) if message.hour else None
    rank = message.rank if isinstance(message.rank, float) else None
    constants = [*map(float, words), rank, hour, None]
    rank_slot, hour_slot, nothing = range(count + len(words), count + len(constants))
    sums: list[Sum] = []

    def slot_of(terms: Sum | None) -> int:
        if not terms or (len(terms) == 1 and terms[0][1] == 1):
            return terms[0][0] if terms else nothing
        sums.append(terms)
        return nothing + len(sums)

    shared: dict[str, Sum] = {
        "rank": message.rank if isinstance(message.rank, tuple) else ((rank_slot, 1.0),),
        "time": () if hour is None else (*message.seconds, (hour_slot, 1.0)),
    }
    lines = []
    for pattern in patterns:
        line, values = _spelled_out(pattern, written)
        counts = [slot_of((shared | pattern.counts).get(name)) for name in Counts._fields]
        lines.append((line, itemgetter(*counts), _getter(list(map(slot_of, values)))))
    return Template(lines, constants, sums, [], meaning)


def _patterns(
    shape: str, header: tuple[str, ...]
) -> tuple[prefixes.Message, list[Pattern], list[str]]:
    text, words = shapes.with_placeholders(shape)
    message = prefixes.message_in(text)
    patterns = parsing.parse(message, header)
    if any(each.line.subject for each in patterns) and mask_secrets(text) != text:
        patterns = [with_line(each, subject="") for each in patterns]
    has_values = any(each.line.names or each.counts for each in patterns)
    return message if has_values else prefixes.Message(""), patterns, words


_cached_template = lru_cache(maxsize=4096)(_template)
_cached_patterns = lru_cache(maxsize=4096)(_patterns)


def _names(line: Line) -> tuple[str, ...]:
    return (*line.names, line.step, line.epoch, line.subject)


def _spelled_out(pattern: Pattern, written: list[str]) -> tuple[Line, Sequence[Sum]]:
    """A line may be kept with the cursor, so a secret is taken out of it here."""
    line = pattern.line
    # One more than the limit is enough for a name to be refused.
    *names, step, epoch, subject = (
        shapes.filled(name, written)[: limits.NAME_CHARACTERS + 1] for name in _names(line)
    )
    line = replace(line, step=step, epoch=epoch, subject=subject)
    is_safe = [not (is_certain_secret_name(name) or has_secret_shape(name)) for name in names]
    if not pattern.values:
        return replace(line, names=tuple(names) if all(is_safe) else ()), ()
    kept = [at for at, safe in enumerate(is_safe) if safe]
    return replace(line, names=tuple(names)).with_only(kept), [pattern.values[at] for at in kept]


def _getter(slots: list[int]) -> Callable[[list[Any]], Any]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
