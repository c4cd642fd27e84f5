"""Decides what kind of line a shape is, and parses it. Nothing here depends on other lines."""

import re
from dataclasses import replace

from runs.logs.formats.console import bars, context, line, pairs, tables, words
from runs.logs.formats.console.line import Kind, Pattern, of_kind, with_line
from runs.logs.formats.console.prefixes import Message
from runs.logs.formats.console.shapes import N

_RULE = re.compile(r"[-=_*#~+|:\s\u2500-\u257f]{3,}")
_CODE = re.compile(
    r"\s*(?:(?:import|from) [\w.]+(?: import | as |,|$)|(?:async def|def|class) \w+[(:]"
    r"|(?:if|elif|for|while|with|try|except|else)\b.*:\s*(?:#.*)?$|(?:return|raise|assert) [a-z_(]"
    r"|[\w.\[\], ]{1,80} [-+*/]?= (?!tensor\(|np\.float)[a-zA-Z_][\w.]*[(\[]|(?:self|args)\.\w"
    r"|(?:print\w*|[a-z_]\w*(?:\.\w+)+)\(f?['\"]|@\w|#!|\"\"\"|\+ \w"
    r"|Traceback \(|File \".*\", line |[\w.]*(?:Error|Exception|Interrupt)(?<=\w{6}): [^\W\d])"
    r"|.{0,300}?\w(?:Warning): "
)
# Python prints a warning at once, even behind an unfinished line.
_LATE_WARNING = re.compile(rf"(?<= )[^ ]{{1,300}}\.py(?::{N})?: \w+Warning: .*|-:-: \w+Warning: .*")
_RECAP = re.compile(r"(?i).{0,80}\bbest (?:iteration|epoch|step)(?: is| was)?: *")
# The line of a config or a model that opens a bracket, or that holds one item and a comma.
_NESTED = re.compile(rf".*[(\[{{]\s*$|\s*\w+=[^=]*[,)]\s*$|\s*\((?:\w+|{N}(?:-{N})?)\): \w")
_CALL = re.compile(r"\b(?![Tt]ensor|[Aa]rray|Epoch|Iter)\w+\((?:[^()=]|\([^()]*\)){0,80}?\w=")
_CONFIG_LABEL = re.compile(
    r"(?i)[^=:{]{0,60}\b(?:config(?:uration)?|cfg|args|arguments|hparams|hyper-?parameters"
    r"|settings|options|opts)\b['\"]? ?[:=({]"
)
_TEXT_PAIR = re.compile(
    r"""(?<![\w/.-])([\w/.-]{1,80})['"]?(?:=| = |: +| \.{3,} )['"]?+(?![Tt]ensor|np\.|[Aa]rray)"""
    r"""([^\W\d][\w./-]*+|[/~][\w./-]*+)['"]?(?=\s*(?:$|[,;|)}])| +\w+=)"""
)
_PHASE_KEYS = ("mode", "split", "phase", "stage", "set", "subset")
# `loss: 0.5 (val)`
_LAST_LABEL = re.compile(r"^[^\s(\[]{0,10} ?[ (\[|,-]{1,3}(\w+)[)\]]? *$")
_DOTTED = re.compile(r"\s*[\w.-]+ \.{3,} ")
_COULD_BE_CODE = re.compile(r"\s\s|\t|\s*# |\s*[\w.]+(?:: \w+)? ?= ?[^=]*$")
# The number in `Validation DataLoader 0` is part of the bar's label.
_NUMBERED_LOADER = re.compile(rf"(?i)\b(?:data_?loader|dataset|fold|gpu|rank) {N}")
_STORY_WORDS = 5
_SAMPLE = re.compile(
    r"(?i)\W*(?:samples?|prompt|generat\w+(?: text)?|completion|response|question|answer)"
    rf"(?: #?{N})?\W{{0,2}}: "
)
_SAVING = re.compile(r"(?i)sav|checkpoint")
# The numbers are part of a file's name, or belong to another checkpoint than this step's.
_NOT_A_RESULT = re.compile(rf"(?i)={N}[-_.][a-z]|\b(?:not|skip|remov|delet|previous|load|resum)")
_RESUMING = re.compile(r"(?i)resum|restor|load.{0,200}(?:checkpoint|ckpt)")
_CLOSING = re.compile(r"(?i)\b(?:end|done|finish|complet)")


def parse(message: Message, header: tuple[str, ...] = ()) -> list[Pattern]:
    """There are two patterns where a message was printed behind an unfinished bar."""
    text = message.text
    if not text.strip():
        return [of_kind(Kind.ERASED if len(text) > 8 else Kind.BLANK)]
    if _RULE.fullmatch(text):
        return [of_kind(Kind.RULE)]
    if subject := context.heading_in(text):
        return [with_line(of_kind(Kind.RULE), subject=subject)]
    if not (bar := bars.find(text)):
        return [_table(text, header) or _message(message)]
    rest = parse(Message(bar.rest)) if bar.rest.strip() and not bars.find(bar.rest) else []
    return [_bar(bar, message, header), *rest]


def _bar(bar: bars.Bar, message: Message, header: tuple[str, ...]) -> Pattern:
    label = bar.label.rstrip(": ")
    cells = tables.cells_of(label)
    if not (pattern := tables.row(cells, header, bar.counter) if cells else None):
        if (names := tables.header(label)) and names.line.names:
            return names
        found = pairs.find(f"{_NUMBERED_LOADER.sub('', label)} | {bar.values}")
        named = words.PHASE.search(label) if not any(pair.name for pair in found) else None
        phase = named["other"] or "" if named else message.phase
        pattern = line.of_pairs(found, phase=phase, bar=bar.counter)
        if re.fullmatch(r"(?i)\s*epochs?", label) and not pattern.line.epoch:
            pattern = with_line(pattern, step="epoch", counts_batches=False)
    if bar.is_other_work and not (pattern.line.has_measure or pattern.line.is_cells):
        return of_kind(Kind.BLANK)
    counts = {"drawn": ((bar.counter.slot, 1.0),), "seconds_left": bar.seconds_left}
    return replace(pattern, counts=pattern.counts | {k: v for k, v in counts.items() if v})


def _table(text: str, header: tuple[str, ...]) -> Pattern | None:
    if header and (cells := tables.cells_of(text)) and (row := tables.row(cells, header, None)):
        return row
    if header and tables.is_short_row(text):
        return tables.header(text) or of_kind(Kind.PROSE)
    return tables.box_line(text) or tables.header(text)


def _message(message: Message) -> Pattern:
    text = message.text
    if "Warning: " in text and (late := _LATE_WARNING.search(text)):
        text = text[: late.start()] if re.search(N, text[: late.start()]) else text
    if kind := _kind_without_results(text):
        return of_kind(kind)
    texts = dict(_TEXT_PAIR.findall(text))
    tail = re.split(N, text)[-1]
    phase = _stated_phase(message, texts, tail)
    found = _without_logger(pairs.find(text), message)
    pattern = line.of_pairs(found, phase=phase, tail=tail)
    said, names = pattern.line, pattern.line.names
    is_row = said.has_measure and bool(said.step or said.epoch)
    settings = len(texts) + sum(map(words.is_setting, names))
    is_tagged_row = is_row and settings == len(texts) and words.counter_in(found[0].name)
    is_mostly_settings = len(texts) > 3 and settings * 2 > len(names) and not is_tagged_row
    if is_mostly_settings or (_CALL.search(text) and not is_row):
        return of_kind(Kind.CONFIG)
    first = next((pair for pair in found if pair.name in names), None)
    opening = (
        " ".join(f"{p.before} {p.name}" for p in found[: found.index(first) + 1]) if first else text
    )
    if _is_story(text, found) or (message.is_warning and not is_row):
        return of_kind(Kind.PROSE)
    if events := words.EVENT.findall(opening):
        return _event(text, events, pattern if is_row else None)
    if not (names or said.step or said.epoch):
        return _without_values(text, is_setting=bool(texts))
    if not names and _CLOSING.search(text):
        pattern = with_line(pattern, may_follow=True)
    elif not (said.has_measure or said.step or said.epoch) and settings * 2 >= len(names) + len(
        texts
    ):
        pattern = with_line(pattern, kind=Kind.SETTING)
    elif not names and _is_unclear(text, found):
        return of_kind(Kind.UNCLEAR)
    return with_line(
        pattern,
        is_dict=text.rstrip().endswith("}"),
        could_be_code=bool(_COULD_BE_CODE.match(text)),
    )


def _kind_without_results(text: str) -> Kind | None:
    if _RECAP.fullmatch(text):
        return Kind.RECAP
    if text.startswith("wandb: "):
        # W&B's summary repeats the last row.
        return Kind.PROSE
    if _CODE.match(text):
        return Kind.CODE
    is_config = _NESTED.match(text) or _DOTTED.match(text) or _CONFIG_LABEL.match(text)
    return Kind.CONFIG if is_config else None


def _stated_phase(message: Message, texts: dict[str, str], tail: str) -> str:
    labels = [texts.get(key, "") for key in _PHASE_KEYS]
    if len(words.PHASE.findall(message.text)) == 1:
        labels += _LAST_LABEL.findall(tail)
    stated = map(words.PHASE.fullmatch, labels)
    return next((found["other"] or "" for found in stated if found), message.phase)


def _event(text: str, events: list[str], row: Pattern | None) -> Pattern:
    """Only a line on saving has results, as in `Saving checkpoint step=1 val_loss=0.5`."""
    is_saved = all(map(_SAVING.match, events)) and not _NOT_A_RESULT.search(text)
    if row and is_saved and row.line.has_signs:
        return with_line(row, is_checkpoint=True)
    return with_line(of_kind(Kind.PROSE), is_checkpoint=bool(_RESUMING.search(text)))


def _is_story(text: str, found: list[pairs.Pair]) -> bool:
    """Whether it is a long sentence that happens to have numbers, such as a model's sample."""
    explicit = [pair.name for pair in found if pair.name and pair.is_explicit]
    if not found or words.counter_in(found[0].name) or any(map(words.is_measure, explicit)):
        return False
    count = sum(word in words.SENTENCE_WORDS for word in text.lower().split())
    if _SAMPLE.match(text) and count > 1:
        return True
    return count >= _STORY_WORDS and len(explicit) * 3 < len(found)


def _without_logger(found: list[pairs.Pair], message: Message) -> list[pairs.Pair]:
    """In `INFO trainer loss=0.5`, the first word is the logger's name."""
    if not (found and message.has_prefix and " " in found[0].name):
        return found
    word, _, name = found[0].name.partition(" ")
    is_logger = "." in word[:-1] or word in ("root", "main", "__main__", "trainer")
    return [replace(found[0], name=name), *found[1:]] if is_logger else found


def _without_values(text: str, *, is_setting: bool) -> Pattern:
    named = words.PHASE.search(text)
    if named and len(words.words_of(text)) <= 4 and not is_setting:
        # A line such as `Validation results:` says what the next lines are about.
        return of_kind(Kind.RULE, named["other"] or "train")
    if is_setting or re.fullmatch(r"\s*[\w.-]+:(?:\s*[\[({'\"].*)?\s*", text):
        return of_kind(Kind.SETTING)
    return of_kind(Kind.UNCLEAR if _is_unclear(text, pairs.find(text)) else Kind.PROSE)


def _is_unclear(text: str, found: list[pairs.Pair]) -> bool:
    is_event = re.search(r"(?i)improv|decreas|increas|best|sav|>", text)
    unnamed = [pair for pair in found if not words.counter_in(pair.name)]
    return (
        len(found) > 1
        and bool(unnamed)
        and not is_event
        and any(map(words.is_measure, text.split()[:100]))
    )
