"""Which values are secret: by rule, by name, or by their look."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from urllib.parse import unquote

from configsync.comparison.rules import Rules
from configsync.formats import Item, Path, Value, key_of

MASK = "••••••"
# Searching a whole file for more, as under `secret = ["*"]`, could take minutes.
MAX_SEARCHED_SECRETS = 300

# Shorter text would be masked all over a log, which itself gives it away.
_MIN_SECRET_LENGTH = 4
# Where a secret is this long, another value that contains it is no coincidence.
_MIN_TELLING_LENGTH = 8

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(?:passwords?|passwd|passphrase|secrets?|credentials?|apikeys?|(?:auth|access|api)token)"
    r"|pwd|pw|creds|authorization|dsn|webhooks?"
)
# A last word that makes a name say something about a secret, as `password_file` does.
_ABOUT = {"file", "path", "dir", "env", "var", "name", "length", "len", "type", "timeout", "size"}
_KEY_OWNER = re.compile(
    r"api|access|private|secret|auth|licen[cs]e|signing|encryption|account|client|app|master|ssh"
    r"|wandb|openai|anthropic|hf|comet|neptune|aws|azure|gcp|gemini|runpod|github|hub|sas"
)
_ACCOUNT = re.compile(r"db|database|smtp|e?mail|ftp|redis|proxy|user|admin|basic|auth|login")
# A model's tokens, such as `eos_token` and `ms_per_token`.
_TOKEN_KIND = re.compile(
    r"[bes]os|eo[dilpt]|boi|pad|padding|unk|unknown|sep|separator|cls|class|mask|per|num|max|min|start"
    r"|end|stop|begin|special|image|img|video|audio|vision|reg|register|first|last|next|new|top"
    r"|placeholder|initializer|prompt|think|thinking|blank|null|dist|distill|latent|target|input"
    r"|output|answer|prefix|suffix|middle|instance|action|newline"
)
_LOOKS_SECRET = re.compile(
    r"://[^\s/:@]{0,200}+:(?!\$)(?P<password>[^\s/]{1,500})@"
    r"|://(?P<user_token>[\w-]{20,500}+)@"
    r"|\b(?P<token>(?:hf_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|wandb_v1_)[\w-]{20,}+"
    r"|AKIA[0-9A-Z]{16})"
    r"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<hook>[\w/-]++)"
    r"|\bBearer (?P<bearer>[\w.~+/=-]{16,}+)"
    r"|(?P<pem>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*+)"
)
# `HF_TOKEN=abc`, `?api_key=abc`, `--password abc` and `password: abc`, inside a longer text.
_NAMED = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,100}+)(?=(?P<joint>["']?[ \t]*+[=:][ \t]*+|[ \t]++)"""
    r"""(?:"(?P<double>[^"\r\n]{1,2000}+)"|'(?P<single>[^'\r\n]{1,2000}+)'"""
    r"""|(?P<bare>[^\s&;,"'{\[][^\s&;,"']{0,2000}+)))"""
)
_MAY_NAME_A_SECRET = re.compile(r"(?i)pass|secret|cred|key|token|auth|pw|dsn|webhook")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """`hf_token` is, and `max_tokens` and `eos_token` are not."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT:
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


def secret_parts(key: str, path: Path, value: Value, rules: Rules) -> list[str] | None:
    """The texts that must never be shown, or None if the value is no secret."""
    if rules.hides(key) or _under_secret_table(path, rules):
        return list(_texts(value))
    # A switch such as `use_auth_token: true` gives nothing away, and nor does an absent secret.
    if _has_secret_name(path) and not isinstance(value.data, bool) and any(_texts(value)):
        return list(_texts(value))
    return list(_inner_secrets(value)) or None


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where free text holds what looks like a secret, or is named as one."""
    for found in _LOOKS_SECRET.finditer(text):
        yield found.span(found.lastgroup or 0)
    if _MAY_NAME_A_SECRET.search(text):
        for found in _NAMED.finditer(text):
            is_assignment = found["joint"].strip() or found["name"].startswith("--")
            if is_assignment and is_secret_name(found["name"]):
                yield found.span(found.lastgroup or 0)


def text_masker(secret_texts: Iterable[str]) -> Callable[[str], str]:
    pattern = any_of(secret_texts)
    return lambda text: pattern.sub(MASK, text)


def any_of(secret_texts: Iterable[str]) -> re.Pattern[str]:
    texts = {text for text in secret_texts if len(text) >= _MIN_SECRET_LENGTH}
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def copies_of(secret_texts: Iterable[str]) -> Callable[[Value], bool]:
    """A test for a value that repeats one of these secrets, as a YAML alias of it does."""
    texts = {text for text in secret_texts if len(text) >= _MIN_TELLING_LENGTH}
    if len(texts) > MAX_SEARCHED_SECRETS:
        return lambda value: not texts.isdisjoint(_texts(value))
    pattern = any_of(texts)
    return lambda value: bool(texts) and any(map(pattern.search, _texts(value)))


def _has_secret_name(path: Path) -> bool:
    *outer, last = path
    if isinstance(last, str) and is_secret_name(last.rpartition(".")[2]):
        return True
    if outer and isinstance(outer[-1], Item):
        # As in `env: [{name: HF_TOKEN, value: …}]`.
        if last == "value" and is_secret_name(outer[-1].label):
            return True
    elif outer and last in ("key", "pass") and is_secret_name(f"{outer[-1]}_{last}"):
        return True
    return any(isinstance(part, str) and _holds_secrets(part) for part in outer)


@lru_cache(maxsize=4096)
def _holds_secrets(table: str) -> bool:
    """`secrets` and `api_keys` do. A task named `guess_password` does not."""
    return table.lower().endswith(("s", "secret", "credential")) and is_secret_name(table)


def _under_secret_table(path: Path, rules: Rules) -> bool:
    lengths = range(1, len(path)) if rules.secret else ()
    return any(rules.hides(key_of(path[:length])) for length in lengths)


def _texts(value: Value) -> Iterator[str]:
    for part in (*value.items, *value.fields.values()):
        yield from _texts(part)
    if isinstance(value.data, str):
        yield from {value.data, value.text.strip("\"'"), *map(str.strip, value.data.splitlines())}
    elif value.is_number:
        yield from {value.text, str(value.data)}


def _inner_secrets(value: Value) -> Iterator[str]:
    if isinstance(value.data, str):
        for start, end in secret_spans(value.data):
            part = value.data[start:end]
            # `${oc.env:HF_TOKEN}` only says where the secret is.
            if not part.startswith("$"):
                yield from {part, unquote(part), *part.splitlines()}
    for name, field in value.fields.items():
        yield from _texts(field) if is_secret_name(name) else _inner_secrets(field)
    if "value" in value.fields and is_secret_name(str(value.data.get("name", ""))):
        yield from _texts(value.fields["value"])
    flag = ""
    for item in value.items:
        is_named = flag.startswith("--") and "=" not in flag and is_secret_name(flag)
        yield from _texts(item) if is_named else _inner_secrets(item)
        flag = item.data if item.is_string else ""
