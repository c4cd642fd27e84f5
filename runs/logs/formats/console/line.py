"""What one printed line says, apart from its numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from runs.logs.formats.console import context, words
from runs.logs.formats.console.pairs import Pair
from runs.logs.formats.console.words import Counter
from runs.logs.names import unused

# The sum of some of a line's numbers, as pairs of a slot and a factor.
Sum = tuple[tuple[int, float], ...]


class Kind(StrEnum):
    BLANK = "blank"
    # Spaces alone, with which a bar is erased before a message is printed.
    ERASED = "erased"
    RULE = "rule"
    PROSE = "prose"
    # It announces an earlier row that is printed again, as `Best iteration is:` does.
    RECAP = "recap"
    # It has a measure's name and numbers, but they could not be paired.
    UNCLEAR = "unclear"
    SETTING = "setting"
    CONFIG = "config"
    CODE = "code"
    HEADER = "header"
    BOX = "box"
    VALUES = "values"


@dataclass(frozen=True, slots=True)
class Line:
    kind: Kind
    # The names of its values, or of a header's columns.
    names: tuple[str, ...] = ()
    # For each name, the label of the evaluation that it belongs to, such as `Test`, if any.
    phases: tuple[str, ...] = ()
    # The same for the line as a whole.
    phase: str = ""
    # The names of its counters.
    step: str = ""
    epoch: str = ""
    # Its step counts the batches of one loop, which may be one epoch's.
    counts_batches: bool = False
    is_bar: bool = False
    is_dict: bool = False
    has_measure: bool = False
    # Its counter may follow the values that belong to it, which `Epoch 3/10` does not.
    may_follow: bool = False
    # It is written as `name: 1`, as a config also is.
    is_explicit: bool = False
    # A sign such as `=` or `:` joins each of its names to its value.
    has_signs: bool = False
    # It is indented, a comment or an assignment, as a line of source code also is.
    could_be_code: bool = False
    # It is a row of a table.
    is_cells: bool = False
    # For each name, its unit. It is empty if no name has one.
    units: tuple[str, ...] = ()
    # Its other words, which may say what the values are about, such as a data set's name.
    subject: str = ""
    # It says that a checkpoint was saved or, if it is prose, that one was loaded.
    is_checkpoint: bool = False

    def with_only(self, kept: list[int]) -> "Line":
        """The line with only the values at these places."""
        names, phases, units = (
            tuple(each[at] for at in kept) if each else ()
            for each in (self.names, self.phases, self.units)
        )
        return replace(self, names=names, phases=phases, units=units)


class Counts(NamedTuple):
    """The numbers of a line that are not its values."""

    step: float | None = None
    steps: float | None = None
    epoch: float | None = None
    epochs: float | None = None
    rank: float | None = None
    time: float | None = None
    # A bar's own counter, and its estimate of the time left.
    drawn: float | None = None
    seconds_left: float | None = None


class Entry(NamedTuple):
    """A line with its numbers."""

    line: Line
    counts: Counts
    values: Sequence[float]
    # Counted from 0 at the start of the file.
    number: int


@dataclass(frozen=True, slots=True)
class Pattern:
    """A line, and which of its shape's numbers give each of its counts and values."""

    line: Line
    counts: dict[str, Sum]
    values: tuple[Sum, ...] = ()


def of_kind(kind: Kind, phase: str = "") -> Pattern:
    return Pattern(Line(kind, phase=phase), {})


def of_pairs(
    pairs: list[Pair], *, phase: str = "", bar: Pair | None = None, tail: str = ""
) -> Pattern:
    """Tell the counters from the values, and training's values from an evaluation's.

    `tail` is the text after the last number.
    """
    step, epoch = _counters(pairs)
    counts_batches = step is not None and (not step.name or _counts(step) in (Counter.BATCH, None))
    named = _values(pairs, (step, epoch), phase)
    has_measure = any(words.is_measure(pair.name) for pair, _ in named)
    if bar and (step is None or counts_batches):
        step, counts_batches = bar, True
    elif step and counts_batches and not (has_measure or epoch or _is_set_apart(step, pairs)):
        step, counts_batches = None, False
    if step and epoch and _is_episode_length(step, epoch):
        named, step = [*named, (step, "")], None
    names = _names(named)
    counter = step or epoch
    is_loop = bool(counts_batches and not bar and step and (step.name or step.total is not None))
    line = Line(
        Kind.VALUES,
        tuple(names),
        tuple(
            "" if name != pair.name else own for name, (pair, own) in zip(names, named, strict=True)
        ),
        _phase_of_line(pairs, named, phase, is_loop),
        step=("step" if counts_batches else step.name) if step else "",
        epoch=(epoch.name if _counts(epoch) == Counter.EPOCH else "epoch") if epoch else "",
        counts_batches=counts_batches,
        is_bar=bar is not None,
        has_measure=has_measure,
        has_signs=all(pair.is_explicit for pair, _ in named),
        may_follow=counter is not None
        and counter.total is None
        and (counter.is_explicit or counter is step),
        is_explicit=counter is not None and counter.is_explicit and counter.total is None,
        units=tuple(pair.unit for pair, _ in named) if any(p.unit for p, _ in named) else (),
        subject=context.subject_of(pairs, tail) if has_measure or (names and counter) else "",
    )
    counts: dict[str, Sum] = {}
    for name, pair in (("step", step), ("epoch", epoch)):
        if pair:
            counts[name] = ((pair.slot, pair.scale),)
        if pair and pair.total is not None:
            counts[f"{name}s"] = ((pair.total, pair.scale),)
    return Pattern(line, counts, tuple(((p.slot, p.scale), *p.further) for p, _ in named))


def _counts(pair: Pair) -> Counter | None:
    found = words.counter_in(pair.name)
    return found[0] if found else None


def _is_set_apart(step: Pair, pairs: list[Pair]) -> bool:
    """Whether the counter is a heading such as `[batch=3/100]`, or fills a first column."""
    if len(pairs) == 1:
        return bool(
            step.name and step.is_explicit and step.total is not None and "[" in step.before
        )
    return step is pairs[0] and not step.name and "\t" in pairs[1].before


def _counters(pairs: list[Pair]) -> tuple[Pair | None, Pair | None]:
    """The step and the epoch."""
    ranked = sorted(
        (found[1], at)
        for at, pair in enumerate(pairs)
        if (found := words.counter_in(pair.name))
        and not (pair.is_duration or _follows_best(pairs, at))
    )
    best: dict[Counter | None, Pair] = {}
    for _, at in ranked:
        best.setdefault(_counts(pairs[at]), pairs[at])
    step, epoch = best.get(Counter.STEP) or best.get(Counter.BATCH), best.get(Counter.EPOCH)
    if not step:
        step, epoch = _unnamed_counters(pairs, epoch)
    step = step or _counter_after_loss(pairs)
    weak = best.get(Counter.WEAK)
    if weak and not step and epoch and weak.name.lower() in ("iters", "it"):
        step = weak
    elif weak and not step and not epoch:
        is_short = len(weak.name) < 3 and weak is pairs[0] and len(pairs) > 1
        step = weak if is_short or any(words.is_measure(pair.name) for pair in pairs) else None
    return step, epoch


def _counter_after_loss(pairs: list[Pair]) -> Pair | None:
    """As in `loss: 1.5 [640/60000]`. After an accuracy, the same would count right answers."""
    for at, pair in enumerate(pairs):
        if pair.total is not None and not pair.name and pair.before.strip(" ,|\t") == "[":
            measures = [each.name for each in pairs[:at] if words.is_measure(each.name)]
            return pair if measures and "loss" in measures[-1].lower() else None
    return None


def _follows_best(pairs: list[Pair], at: int) -> bool:
    """In `best accuracy 0.9 at epoch 3`, the epoch is an earlier one."""
    text = " ".join(f"{pair.before} {pair.name}" for pair in pairs[max(0, at - 2) : at + 1])
    return "best" in words.words_of(text) and not any(map(_counts, pairs[:at]))


def _unnamed_counters(pairs: list[Pair], epoch: Pair | None) -> tuple[Pair | None, Pair | None]:
    """As in `[1][10/480]`, `Train: 1 [10/480]`, `[1, 2000]` and `Epoch 1 (10/480)`."""
    leading = []
    for pair in pairs:
        is_label = bool(words.PHASE.fullmatch(pair.name.removesuffix(" set")))
        if pair.name and pair is not epoch and not is_label and not _is_labelled_counter(pair):
            break
        leading.append(pair)
    at = next((at for at, p in enumerate(leading) if p.total is not None and p is not epoch), None)
    if at is not None:
        step, *later = leading[at:]
        second = next((p for p in later if p.total is not None and p is not epoch), None)
        if epoch or not (second or at):
            return step, epoch
        if second:
            return second, step
        earlier = leading[at - 1]
        is_epoch = earlier.name or earlier.before.rstrip().endswith("[")
        return step, earlier if is_epoch else None
    if leading and not epoch and not leading[0].name and leading[0].before.strip() in ("", "["):
        if len(leading) == 2 and leading[1].before.strip() in (",", "]["):
            return leading[1], leading[0]
        is_set_off = len(pairs) > 1 and re.match(r"[\]:]|\t| *\|", pairs[1].before)
        return leading[0] if len(leading) == 1 and is_set_off else None, None
    return None, epoch


def _is_labelled_counter(pair: Pair) -> bool:
    """`Epoch(train) [1]` and `Iter(val) [10/50]`."""
    return bool(re.fullmatch(r"(?i)(?:epoch|iter) ?\(\w+\)", pair.name))


def _is_episode_length(step: Pair, epoch: Pair) -> bool:
    is_plain = step.name.lower() in ("step", "timestep") and step.total is None
    return is_plain and "episode" in epoch.name.lower()


def _values(
    pairs: list[Pair], counters: tuple[Pair | None, ...], phase: str
) -> list[tuple[Pair, str]]:
    """Each value, with its phase. In `val loss 0.5 acc 0.9`, the accuracy is validation's too."""
    values = []
    carried = ""
    # In `0.5 loss 0.9 acc`, a name would get its neighbour's number.
    names_follow = any(not pair.name and words.is_measure(pair.next_word) for pair in pairs[:4])
    for at, pair in enumerate(pairs):
        is_counter = any(pair is counter for counter in counters)
        label = pair.before + (f" {pair.name}" if is_counter else "")
        for found in words.PHASE.finditer(label):
            phase, carried = found["other"] or "", ""
        if is_counter or not pair.name or pair.name == "v_num":
            continue
        if first := words.PHASE.match(pair.name):
            carried = first["other"] or ""
        is_measure = words.is_measure(pair.name)
        is_in_sentence = not is_measure and pair.next_word and _ends(pair, pairs[at + 1 : at + 2])
        if not pair.is_explicit and (names_follow or is_in_sentence):
            continue
        own = "" if words.names_a_phase(pair.name) else phase or (carried if is_measure else "")
        values.append((pair, own))
    return values


def _ends(pair: Pair, following: list[Pair]) -> bool:
    """Whether the word after the number is a sentence's, as in `Using 4 GPUs`."""
    is_unit = re.fullmatch(r"[mµun]?s|sec\w*|min\w*|[KMGT]i?B|\w+/\w+", pair.next_word)
    return not is_unit and not any(pair.next_word in other.name for other in following)


def _names(named: list[tuple[Pair, str]]) -> list[str]:
    """A name that two phases share on one line gets the phase before it."""
    phases: dict[str, set[str]] = defaultdict(set)
    for pair, phase in named:
        phases[pair.name].add(phase)
    taken: dict[str, int] = {}
    names, nearest = [], ""
    for pair, phase in named:
        # In `loss 1 acc 2 val_loss 3 acc 4`, only the name before says whose the second `acc` is.
        if words.names_a_phase(pair.name):
            nearest = next(filter(words.is_phase, words.words_of(pair.name)))
        label = phase if len(phases[pair.name]) > 1 else ""
        if not label and pair.name in taken and not words.names_a_phase(pair.name):
            label = nearest
        names.append(unused(f"{label} {pair.name}" if label else pair.name, taken))
    return names


def _phase_of_line(
    pairs: list[Pair], named: list[tuple[Pair, str]], phase: str, counts_batches: bool
) -> str:
    """The line is an evaluation's if a label says so before any value, and none says otherwise."""
    first = named[0][0] if named else None
    for pair in pairs:
        label = pair.before + ("" if pair is first else f" {pair.name}")
        for found in words.PHASE.finditer(label):
            phase = found["other"] or ""
        if pair is first:
            break
    measures = [pair.name for pair, _ in named if words.is_measure(pair.name)]
    if counts_batches and measures and all(map(words.is_evaluation, measures)):
        return phase or "val"
    return phase


def with_line(pattern: Pattern, **changes: object) -> Pattern:
    return replace(pattern, line=replace(pattern.line, **changes))  # type: ignore[arg-type]
