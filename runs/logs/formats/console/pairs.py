"""Finds the named numbers in a shape, whatever stands between a name and its number."""

import re
from dataclasses import dataclass, replace

from runs.logs.formats.console import units, words
from runs.logs.formats.console.shapes import PLACEHOLDERS, N, slot_of

_LONGEST_NAME = 300
_MOST_WORDS = 10
_MOST_BARE_WORDS = 4

# A number that is part of a name, as in `top-1`, `layer/3/norm` or `AP[0.5]`, is no value.
_VALUE = re.compile(
    rf"(?<![\w{PLACEHOLDERS}]-)(?<![^\W\d]/)(?!(?<=\w[\[(]){N}[\])]['\"]? ?[=:])"
    rf"(?P<value>{N})(?: ?/ *(?P<total>{N})| of (?P<of>{N}))?"
)
_UNIT = (
    r"%|[mµun]?s(?:ec(?:ond)?s?)?|min(?:ute)?s?|h(?:ours?|rs?)?|[kKMGT]i?[Bb]|dB|it|fps"
    r"|[A-Za-z]{0,10}/[a-z]{1,10}"
)
_SUFFIX = re.compile(rf"(?:(?P<scale>[kKMGB])|m|x|{_UNIT})?(?![\w%/]|[-.:,][\d{PLACEHOLDERS}])")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9}
_SPACED_UNIT = re.compile(rf"^ (?:{_UNIT})(?![\w/])(?! *[=:]| +{N})")
_SEPARATOR = re.compile(
    r"""(?P<quote>['"])?(?P<sign> *(?:[=:]|-+>|=>) ?\s*|\s+(?:(?:is|was|of) )?#?|(?=\[))"""
    r"""(?P<open>['"]|\[ *|(?:tf\.)?[Tt]ensor\(\[*|[Aa]rray\(\[*|(?:np|numpy)\.\w+\()?$"""
)
# `1h 2m 3s`. Each unit must be there, or it could be a number with some other letter.
_DURATION_PART = re.compile(rf"[ :]?({N}) ?(d|h|hrs?|min|m|sec|s)(?![^\W\d]|/)")
_PERCENTAGE = re.compile(rf" *[(\[] *({N}) ?%[)\]]")
_LIST_GOES_ON = re.compile(rf"(?:\s*,\s*|\s+){N}")
_WORD = rf"[\w{PLACEHOLDERS}][\w./@%'+&{PLACEHOLDERS}-]*+"
_BRACKETS = (
    rf"(?: ?\((?:[\w./%*{PLACEHOLDERS} -]|\(\w{{1,9}}\)){{1,40}}\)"
    rf"|\[[\w.=%/{PLACEHOLDERS}]{{1,40}}\]|\))"
)
# Two spaces end a name, as they end a column, unless its first word cannot stand alone.
_NAME = re.compile(
    rf"(?:(?<![\w.])(?i:train(?:ing)?|val(?:idation)?|test) +(?= ))?(?: ?{_WORD}{_BRACKETS}*)+$"
)
_QUOTED = re.compile(r"""['"]([^'"]+)$""")
_NESTING = re.compile(r"""['"]([^'"]{1,200})['"]: *\{|(\{)|\}""")
_PHASE = words.PHASE_WORDS
_TWO_PHASES = rf"(?P<a>{_PHASE}) ?/ ?(?P<b>{_PHASE})"
_SHORT_NAME = r"(?P<name>[^\W\d][\w@.-]{0,40})"
_TWO_VALUES = rf"(?: ?[=:])? *(?P<x>{N})%? ?/ ?(?P<y>{N})"
_BOTH = r", \g<a> \g<name>: \g<x>, \g<b> \g<name>: \g<y>"
# `loss/acc: 0.5/0.9`, if both names are measures.
_TWO_NAMES = re.compile(rf"\b(?P<a>[\w@]{{1,40}})/(?P<b>[\w@]{{1,40}}){_TWO_VALUES}")
# Each of these is another way to write plain pairs.
_RESPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        # `Loss at step 10: 0.5`
        (
            rf"(?i) (?:at|after|for|in|on) ((?:step|iter(?:ation)?|epoch|batch|episode) #?{N}"
            rf"(?:/{N})?) ?(?::|=| is) *({N})",
            r": \2, \1",
        ),
        # `epoch=0/step=10`
        (rf"(={N})/(?=\w+=)", r"\1, "),
        # `accuracy: 26/100=0.26`
        (rf"{N}/{N} ?= ?({N})", r"\1"),
        # `(val) loss: 0.5`
        (rf"(?i)(?<![^\W\d] )(?<!\w)\(({_PHASE})\)(?= [^\W\d])", r"[\1]"),
        # `train/val loss: 0.5/0.6`, `loss (train/val): 0.5/0.6` and `loss: 0.5 (train) 0.6 (val)`
        (rf"(?i)\b{_TWO_PHASES} {_SHORT_NAME}{_TWO_VALUES}", _BOTH),
        (rf"(?i)\b{_SHORT_NAME} ?[(\[]{_TWO_PHASES}[)\]]{_TWO_VALUES}", _BOTH),
        (
            rf"(?i)\b{_SHORT_NAME} ?[=:] *(?P<x>{N})%? \((?P<a>{_PHASE})\)[ ,/|]{{1,3}}"
            rf"(?P<y>{N})%? \((?P<b>{_PHASE})\)",
            _BOTH,
        ),
        # `lr: (0.001,)`
        (rf"\(({N}),\)", r"\1"),
        # `val: n/a` and `eta: 2 days, 1:00:00` hold no value.
        (rf"(?i)\b\w{{1,40}}: n/a|{N} days?,", "-,"),
    )
]
# `Average Precision (AP) @[ IoU=0.50 | area=all ] = 0.4`, where the pairs are part of the name.
_QUALIFIED = re.compile(rf" *(\w[\w ()]{{0,80}}@\[[^\]]{{1,120}}\]) = +({N}) *")
# The number after one of these says which one is meant, as in `class 3 accuracy`.
_INDEXED = re.compile(r"(?i)(?:^| )(?:class|layer|task|top|level|head|agent|env|gpu|player|@)$")
_SENTENCE_END = re.compile(r"(?i)(?<!\bavg)(?<!\bval)(?<!\bacc)(?<!\bstd)(?<!\bno)\.+ ")


@dataclass(frozen=True, slots=True)
class Pair:
    # Empty for a number that has no name.
    name: str
    slot: int
    # For `3/10`: the slot of the 10.
    total: int | None = None
    # The text between the previous number and this name.
    before: str = ""
    # Whether a sign such as `=` or `:` joins the two.
    is_explicit: bool = True
    scale: float = 1.0
    # The next word, if only a space comes before it.
    next_word: str = ""
    # In `Step: 21ms`, the unit shows that the number counts nothing.
    is_duration: bool = False
    unit: str = ""
    # For `1m 30s`: the slot and the scale of each number after the first.
    further: tuple[tuple[int, float], ...] = ()


def find(text: str) -> list[Pair]:
    if whole := _QUALIFIED.fullmatch(text):
        return [Pair(" ".join(whole[1].split()), slot_of(whole[2]))]
    for spelling, plain in _RESPELLINGS:
        text = spelling.sub(plain, text)
    text = _TWO_NAMES.sub(_as_two_pairs, text)
    pairs: list[Pair] = []
    sections: list[str] = []
    start = 0
    for found in _VALUE.finditer(text):
        if found.start() < start:
            continue
        lead = text[max(start, found.start() - _LONGEST_NAME) : found.start()]
        if _continues_name(lead, text[found.end() : found.end() + 2]):
            continue
        for key, opens in _NESTING.findall(text, start, found.start()):
            sections = [*sections[:32], key] if key or opens else sections[:-1]
        suffix = _SUFFIX.match(text, found.end())
        start = suffix.end() if suffix else found.end()
        pair = _pair(_SPACED_UNIT.sub("", lead) if pairs else lead, found, text[start : start + 40])
        pair = _with_suffix(pair, suffix, text[start : start + 40])
        if pair.name and any(sections):
            pair = replace(pair, name="/".join(filter(None, [*sections, pair.name])))
        share = _PERCENTAGE.match(text, start) if pair.total is not None else None
        if len(parts := _duration_parts(text, found.start())) > 1:
            (_, scale), *further = ((slot_of(p[1]), float(units.SECONDS[p[2]])) for p in parts)
            pair = replace(pair, scale=scale, further=tuple(further), unit="s", is_duration=True)
            pair, start = replace(pair, next_word=""), parts[-1].end()
        elif share and words.is_measure(pair.name):
            # In `Accuracy: 9750/10000 (98%)`, the accuracy is the percentage.
            pairs.append(replace(pair, slot=slot_of(share[1]), total=None))
            pair, start = replace(pair, name=f"{pair.name} (count)", before=""), share.end()
        pairs.append(pair)
    return pairs


def _as_two_pairs(found: re.Match[str]) -> str:
    are_measures = words.is_measure(found["a"]) and words.is_measure(found["b"])
    return found.expand(r"\g<a>: \g<x>, \g<b>: \g<y>") if are_measures else found[0]


def _with_suffix(pair: Pair, suffix: re.Match[str] | None, after: str) -> Pair:
    if not suffix:
        return replace(pair, name="", total=None)
    if suffix["scale"] and not re.search("(?i)mem", pair.name):
        return replace(pair, scale=_SCALES[suffix["scale"]])
    spaced = None if suffix[0] else _SPACED_UNIT.match(after)
    unit = spaced[0].strip() if spaced else suffix[0]
    return replace(
        pair, unit="" if unit in ("%", "x") else unit, is_duration=suffix[0] in ("ms", "s")
    )


def _duration_parts(text: str, start: int) -> list[re.Match[str]]:
    parts: list[re.Match[str]] = []
    while part := _DURATION_PART.match(text, parts[-1].end() if parts else start):
        if parts and units.SECONDS[part[2]] >= units.SECONDS[parts[-1][2]]:
            break
        parts.append(part)
    return parts


def _continues_name(lead: str, after: str) -> bool:
    """Whether the number stands inside a name, as in `Accuracy on the 10000 test images`."""
    if lead.endswith(" ") and after[:1] in (":", "=") and _INDEXED.search(lead[:-1]):
        return True
    if not (lead.endswith(" ") and after[:1] == " " and after[1:].isalpha()):
        return False
    return bool(_INDEXED.search(lead[:-1])) or (
        lead.split()[-1:] in (["the"], ["of"])
        and not (words.is_measure("".join(lead.split()[-2:-1])))
    )


def _pair(lead: str, found: re.Match[str], after: str) -> Pair:
    total = found["total"] or found["of"]
    next_word = re.match(r" ([^\W\d][\w/]*)", after)
    pair = Pair(
        "",
        slot_of(found["value"]),
        slot_of(total) if total else None,
        lead,
        next_word=next_word[1] if next_word else "",
    )
    separator = _SEPARATOR.search(lead)
    if not separator or ("[" in (separator["open"] or "") and _LIST_GOES_ON.match(after)):
        return pair
    left, is_explicit = lead[: separator.start()], bool(re.search("[=:>]", separator["sign"]))
    if separator["quote"] and (quoted := _QUOTED.search(left)):
        return replace(pair, name=quoted[1], before=left[: quoted.start()])
    name = _name(left, is_explicit=is_explicit)
    if separator["sign"] == "=":
        name = _without_message(name)
    if separator["sign"].strip() in ("is", "was", "of") and not words.is_measure(name):
        return pair
    before = left[: len(left.rstrip()) - len(name)] if name else lead
    return replace(pair, name=" ".join(name.split()), before=before, is_explicit=is_explicit)


def _without_message(name: str) -> str:
    """In `Training model step=10`, the words before the counter are a message."""
    *message, last = name.split(" ")
    is_own = len(message) == 1 and message[0].lower() in ("global", "train", "training", "total")
    return last if words.counter_in(name) and not is_own else name


def _name(left: str, *, is_explicit: bool) -> str:
    """The words at the end of `left` that make up a name."""
    left = _SENTENCE_END.split(left.rstrip())[-1]
    # Searching from the last column keeps the work short.
    column = max(0, left.rfind("  ") - len("validation "))
    if not (found := _NAME.search(left, column)):
        return ""
    name = found[0].strip()
    if left[: found.start()].endswith("="):
        # The first word is the value of the name before, as in `mode=train loss=0.5`.
        name = name.partition(" ")[2].strip()
    parts = name.split(" ")
    in_sentence = [at for at, part in enumerate(parts) if _is_sentence_word(part, len(parts))]
    if in_sentence and (not is_explicit or in_sentence[0] == 0 or len(parts) > _MOST_WORDS):
        name = " ".join(parts[in_sentence[-1] + 1 :])
        if not (is_explicit or words.is_measure(name) or words.counter_in(name)):
            return ""
    elif in_sentence and in_sentence[-1] == len(parts) - 1:
        return ""
    if len(name.split()) > (_MOST_WORDS if is_explicit else _MOST_BARE_WORDS):
        return ""
    is_in_path = left[: found.start()].endswith("/") and not found[0].startswith(" ")
    is_place = is_in_path or re.search(r"(?:\.(?:py|cc|cpp|cu|h)|\bcuda)$", name)
    return name if re.match(r"[^\W\d]", name) and not is_place else ""


def _is_sentence_word(word: str, count: int) -> bool:
    """`a=1`, `it 5`, `Test set` and `running loss` are names."""
    if word.lower() in ("set", "running", "used") or (word.lower() in ("a", "it") and count == 1):
        return False
    return word.lower() in words.SENTENCE_WORDS and word != "A"
