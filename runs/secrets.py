"""Finds secrets in any text by their shape or their name, and masks them.

Configs, logs and a trainer's output all use this module to decide what a secret's name is.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

MASK = "••••••"

Span = tuple[int, int]

# Shorter text would be masked all over a log, which itself gives it away.
_MIN_SECRET_LENGTH = 4

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OWNER = (
    r"api|access|private|secret|auth|licen[cs]e|signing|encryption|account|client|app|master|ssh"
    r"|wandb|openai|anthropic|hf|comet|neptune|aws|azure|gcp|gemini|runpod|github|hub|sas"
)
_KEY_OWNER = re.compile(_OWNER)
_ACCOUNT = re.compile(r"db|database|smtp|e?mail|ftp|redis|proxy|user|admin|basic|auth|login")
# A name that ends in one of these means nothing but a secret.
_CERTAIN = (
    rf"password|passwd|passphrase|pwd|secret|credentials?|(?:{_ACCOUNT.pattern}) ?pass"
    rf"|(?:{_OWNER}) ?(?:key|token)|(?:bot|refresh|session|bearer) ?token"
)
_CERTAIN_ENDING = re.compile(rf"\b(?:{_CERTAIN})$")
_SECRET_WORD = re.compile(
    rf"{_CERTAIN}|pw|creds|authorization|dsn|webhooks?"
    r"|.*(?:passwords?|passwd|passphrase|secrets?|credentials?|apikeys?|(?:auth|access|api)token)"
)
# A last word that makes a name say something about a secret, as `password_file` does.
_ABOUT = re.compile(r"file|path|dir|env|var|name|length|len|type|timeout|size|error|exception")
# A model's tokens, such as `eos_token` and `ms_per_token`.
_TOKEN_KIND = re.compile(
    r"[bes]os|eo[dilpt]|boi|pad|padding|unk|unknown|sep|separator|cls|class|mask|per|num|max|min|start"
    r"|end|stop|begin|special|image|img|video|audio|vision|reg|register|first|last|next|new|top"
    r"|placeholder|initializer|prompt|think|thinking|blank|null|dist|distill|latent|target|input"
    r"|output|answer|prefix|suffix|middle|instance|action|newline"
)
_MAY_NAME_A_SECRET = re.compile(r"(?i)pass|secret|cred|key|token|auth|pw|dsn|webhook")

_SHAPES = re.compile(
    r"://[^\s/:@]{0,200}+:(?!\$)(?P<password>[^\s/]{1,500})@"
    r"|://(?P<user_token>[\w-]{20,500}+)@"
    # `hf_hub_download_timeout_seconds` is a name: a token has a long unbroken run of letters.
    r"|\b(?P<token>(?:hf_(?=[\w-]{0,40}[^\W_]{16})|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-"
    r"|wandb_v1_|pypi-AgE|AIza)[\w-]{20,}+|(?:rpa|npm|gsk|tb)_[^\W_]{32,}+|A[KS]IA[0-9A-Z]{16}"
    r"|(?<!-)eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]++)"
    r"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<hook>[\w/-]++)"
    r"|api\.telegram\.org/bot(?P<bot>\d++:[\w-]++)"
    r"|[?&](?:X-(?:Amz|Goog)-Signature|Signature|sig)=(?P<signature>[\w%/+=-]{16,}+)"
    r"|\bwandb login (?:--relogin )?(?P<login>[0-9a-f]{40})"
    r"|\b[Bb]earer (?P<bearer>[\w.~+/=-]{16,}+)"
)
_KEY_MARK = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = re.compile(
    rf"-----BEGIN {_KEY_MARK}(?:(?s:(?!-----).){{0,20000}}(?=-----END )"
    # While its end is not printed yet, only the lines that could belong to the key are taken.
    r"|.*+(?:\n(?:(?:Proc-Type|DEK-Info): .*+|.{0,200}?[\w+/=]{40,80}+|[ \t]*+[\w+/=]*+)\r?$)*)"
    # Its beginning may be among the lines that are no longer kept.
    rf"|\A(?:[ \t]*+[\w+/=]{{1,80}}+\r?\n){{1,200}}(?=[ \t]*+-----END {_KEY_MARK})",
    re.MULTILINE,
)

# The quote that may end a name. It has a backslash where JSON is printed inside a string.
_QUOTE = r"""(?:\\?["'])?"""
_NAME = re.compile(
    r"(?<![\w-])(?P<name>[\w-]{2,100}+)(?="
    rf"{_QUOTE}\]?[ \t]*+(?:(?P<assignment>=>|:=|=(?!=)|:(?!:))|(?P<column>[|│]|\.{{3,}}+ ))[ \t]*+"
    rf"|(?P<entry>{_QUOTE},?\s++{_QUOTE}value{_QUOTE}:[ \t]*+)"
    r"""|(?P<space>["'],\s*+|[ \t]++))"""
)
_JOINT = re.compile(rf"{_QUOTE}\]?[ \t]*+(?:=>|:=|[=:|│]|\.++)[ \t]*+")
_OWNER_BEFORE = re.compile(r"(?<![^\W_])([^\W_]++)[ ./]$")
_VALUE = re.compile(
    r"""(?:(?:\w{1,20}+\(|[bru])?(?P<quote>\\?["']))(?P<quoted>(?:(?!(?P=quote))(?:\\.|.))*)"""
    r"""|(?P<brackets>\[[^\]\r\n]*+|\{[^}\r\n]*+)"""
    r"""|(?!--|[|>][-+]?(?!\S))(?:(?i:Bearer|Basic|Token) ++)?"""
    # A comma or the like ends the value only where a space or another pair follows.
    r"""(?P<bare>(?:[^\s&;,"']|[&;,"'](?![\s,\]})"']|$|[\w-]{1,100}+[=:]))+)"""
)
_STRING = re.compile(r"""(?:"([^"]*+)"|'([^']*+)')(\s*+:)?""")
_ARROW = re.compile(r"""\\?["']?[ \t]*+(?:→|->)[ \t]*+""")
_NO_SECRET = re.compile(r"(?i)(?:true|false|none|null|\$\{.*|\*+)[\])}.]*")
# A measurement or one of a model's tokens, as in `ms/token: 12.5` and `token=<pad>`.
_MEASUREMENT = re.compile(r"(?i)(?:-?(?:\d{1,5}(?:\.\d+)?(?:e[-+]?\d+)?|nan|inf)\D{0,4}|<.*>)")
# What a language model predicts, as in `Next token: the`. Tokenizers mark a space with Ġ or ▁.
_SHORT_WORD = re.compile(r"[ Ġ▁]?[A-Za-z][a-z]{0,11}[.!?]?")

_TABLE_LINE = re.compile(
    r"""^(?P<indent>[ \t]*+(?:- )?)(?:\[(?P<section>[\w.-]{1,200}+)\][ \t]*+\r?$"""
    r"""|(?:["']?(?P<name>[\w.-]{1,200}+)["']?(?::(?!\S)|[ \t]++=)[ \t]*+)?(?P<rest>[^\r\n]*+))""",
    re.MULTILINE,
)
_OPENS_BLOCK = re.compile(r"""(?:[|>][-+]?|[\[{(]|"{3}|'{3})?\s*+(?:#.*+)?""")
_ONE_PLAIN_VALUE = re.compile(r"""[^\s"'\[{#](?:(?![ \t]#)[^=:→>|])*""")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """`hf_token` is, and `max_tokens` and `eos_token` are not."""
    words = _words(name)
    if not words or _ABOUT.fullmatch(words[-1]):
        return False
    before, last = ["", *words][-2:]
    if last == "token":
        return not _TOKEN_KIND.fullmatch(before)
    if last in ("pass", "auth"):
        return bool(_ACCOUNT.fullmatch(before))
    return any(map(_SECRET_WORD.fullmatch, words)) or any(
        second in ("key", "keys", "token", "tokens") and _KEY_OWNER.fullmatch(first)
        for first, second in pairwise(words)
    )


def is_certain_secret_name(name: str) -> bool:
    """Whether even a small number under this name is secret. `secret_loss` is only a metric."""
    return bool(_CERTAIN_ENDING.search(" ".join(_words(name)))) and is_secret_name(name)


def has_secret_shape(text: str) -> bool:
    """Whether the text holds a token in a well-known form, or a URL with a password."""
    return bool(_SHAPES.search(text))


def secret_spans(text: str) -> Iterator[Span]:
    """Where free text holds what looks like a secret, or is named as one."""
    for found in _SHAPES.finditer(text):
        yield found.span(found.lastgroup or 0)
    if "PRIVATE KEY" in text:
        yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    if _MAY_NAME_A_SECRET.search(text):
        yield from _named_values(text)
        yield from _table_values(text)


def mask_secrets(text: str, known: re.Pattern[str] | None = None) -> str:
    """Mask what looks like a secret or is named as one, and whatever `known` matches."""
    copies = [found.span() for found in known.finditer(text)] if known else []
    masked = mask_spans(text, [*secret_spans(text), *copies])
    # A line of JSON stays JSON, since acknowledgements are read from the masked output.
    return re.sub(rf'(?<=": ){MASK}(?=[,}}])', f'"{MASK}"', masked)


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Line breaks and indentation stay, so that line numbers hold."""
    pieces, position = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > position:
            start = max(start, position)
            pieces += [text[position:start], re.sub(r"\S[^\r\n]*+", MASK, text[start:end])]
            position = end
    return "".join([*pieces, text[position:]])


def any_of(secret_texts: Iterable[str]) -> re.Pattern[str]:
    texts = {text for text in secret_texts if len(text) >= _MIN_SECRET_LENGTH}
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _named_values(text: str) -> Iterator[Span]:
    """`HF_TOKEN=abc`, `?api_key=abc`, `--password abc` and `"password": "abc"`, within a line."""
    position = 0
    while found := _NAME.search(text, position):
        name, position = _full_name(text, found), found.end()
        if not is_secret_name(name) or (found["column"] and not is_certain_secret_name(name)):
            continue
        if joint := (found["assignment"] or found["column"]) and _JOINT.match(text, position):
            start = joint.end()
        else:
            start = position + len(found["entry"] or found["space"])
        if (value := _VALUE.match(text, start)) is None:
            continue
        # A reload line has two values: `hub_token old → new`.
        arrow = _ARROW.match(text, value.end())
        if arrow and (new := _VALUE.match(text, arrow.end())):
            yield from (*_value_spans(name, value), *_value_spans(name, new))
            position = new.end()
        elif not found["space"] or found["name"].startswith("-"):
            is_in_url = text.endswith(("?", "&"), 0, found.start())
            if is_in_url or not _is_predicted_word(name, value["quoted"] or value["bare"]):
                yield from _value_spans(name, value)
            position = value.end()


def _full_name(text: str, found: re.Match[str]) -> str:
    """`key` says nothing by itself, but `API key` and `wandb.key` do."""
    name, start = found["name"], found.start()
    if name.lower() in ("key", "pass", "auth", "token"):
        before = _OWNER_BEFORE.search(text, max(start - 20, 0), start)
        return _qualified(before[1], name) if before else name
    return name


def _qualified(owner: str, name: str) -> str:
    """The word before `token` can make it a certain secret, but never a harmless name."""
    both = f"{owner}_{name}"
    return name if name.lower() == "token" and not is_certain_secret_name(both) else both


def _is_predicted_word(name: str, value: str | None) -> bool:
    return name in ("token", "Token") and bool(value and _SHORT_WORD.fullmatch(value))


def _value_spans(name: str, value: re.Match[str]) -> Iterator[Span]:
    if value["brackets"]:
        strings = list(_STRING.finditer(value.string, *value.span()))
        yield from (each.span(1 if each[1] else 2) for each in strings if not each[3])
        if not strings:
            yield value.start() + 1, value.end()
    elif not _is_harmless(name, value[group := "quoted" if value["quote"] else "bare"]):
        start, end = value.span(group)
        # A number in JSON ends before its object does.
        is_in_json = group == "bare" and value.string.endswith('": ', 0, start)
        yield start, start + len(value[group].rstrip("]}")) if is_in_json else end


def _is_harmless(name: str, value: str) -> bool:
    if not value or _NO_SECRET.fullmatch(value):
        return True
    is_flag = name.startswith("-")
    return bool(_MEASUREMENT.fullmatch(value)) and not (is_flag or is_certain_secret_name(name))


def _table_values(text: str) -> Iterator[Span]:
    """A config that is printed whole: its values may hold spaces, or stand under a secret name."""
    # The tables that hold the present line, each with its indentation. An INI section has none.
    tables: list[tuple[int, str]] = []
    for line in _TABLE_LINE.finditer(text):
        name, rest, indent = line["name"] or "", line["rest"], len(line["indent"])
        if line["section"]:
            tables = [(-1, line["section"])]
        if not (name or rest):
            continue
        while tables and (tables[-1][0] >= indent or (tables[-1][0] < 0 and not name)):
            tables.pop()
        if tables and name in ("key", "pass", "token"):
            name = _qualified(tables[-1][1], name)
        if name and _OPENS_BLOCK.fullmatch(rest):
            tables.append((indent, name))
        elif any(is_secret_name(table) for _, table in tables):
            if any(map(str.isalnum, rest)) and not _is_harmless("", rest.rstrip(",")):
                yield line.span("rest")
        elif is_secret_name(name) and (value := _VALUE.match(text, line.start("rest"))):
            plain = _ONE_PLAIN_VALUE.match(rest)
            is_whole = plain and rest[plain.end() :].lstrip()[:1] in ("", "#")
            shown = plain[0].rstrip() if plain and is_whole else value["quoted"] or value["bare"]
            if _is_predicted_word(name, shown):
                continue
            if plain and is_whole and not _is_harmless(name, value["bare"] or ""):
                yield value.start("bare"), line.start("rest") + len(plain[0].rstrip())
            else:
                yield from _value_spans(name, value)
