"""Which values are secret: by a rule, by their name, or by their form."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

from configsync.comparison.rules import Rules
from configsync.formats import Item, Path, Value, key_of
from configsync.formats.stray_bytes import STRAY_BYTE
from runs.secrets import MASK, any_of, is_secret_name, secret_spans

__all__ = [
    "MASK",
    "MAX_SEARCHED_SECRETS",
    "any_of",
    "copies_of",
    "is_secret_name",
    "secret_parts",
    "secret_spans",
    "text_masker",
]

# Searching a whole file for more, as under `secret = ["*"]`, could take minutes.
MAX_SEARCHED_SECRETS = 300

# Where a secret is this long, another value that contains it is no coincidence.
_MIN_DISTINCTIVE_LENGTH = 8


def secret_parts(key: str, path: Path, value: Value, rules: Rules) -> list[str] | None:
    """The texts that must never be shown, or None if the value is no secret."""
    if rules.hides(key) or (rules.secret and _under_secret_table(path, rules)):
        return list(_texts(value))
    # A switch such as `use_auth_token: true` gives nothing away, and nor does an absent secret.
    if _has_secret_name(path) and not isinstance(value.data, bool) and any(_texts(value)):
        return list(_texts(value))
    return None if value.is_number else list(_inner_secrets(value)) or None


def text_masker(secret_texts: Iterable[str]) -> Callable[[str], str]:
    pattern = any_of(secret_texts)
    return lambda text: pattern.sub(MASK, text)


def copies_of(secret_texts: Iterable[str]) -> Callable[[Value], bool]:
    """A test for a value that repeats one of these secrets, as a YAML alias of it does."""
    texts = {text for text in secret_texts if len(text) >= _MIN_DISTINCTIVE_LENGTH}
    if len(texts) > MAX_SEARCHED_SECRETS:
        return lambda value: not texts.isdisjoint(_texts(value))
    pattern = any_of(texts)
    return lambda value: bool(texts) and any(map(pattern.search, _texts(value)))


def _has_secret_name(path: Path) -> bool:
    outer, last = path[:-1], path[-1]
    if isinstance(last, str) and is_secret_name(last.rpartition(".")[2]):
        return True
    if outer and isinstance(outer[-1], Item):
        # As in `env: [{name: HF_TOKEN, value: …}]`.
        if last == "value" and is_secret_name(outer[-1].label):
            return True
    elif outer and last in ("key", "pass") and is_secret_name(f"{outer[-1]}_{last}"):
        return True
    return any(map(_holds_secrets, outer))


@lru_cache(maxsize=4096)
def _holds_secrets(table: str | Item) -> bool:
    """`secrets` and `api_keys` do. A task named `guess_password` does not."""
    if isinstance(table, Item):
        return False
    return table.lower().endswith(("s", "secret", "credential")) and is_secret_name(table)


def _under_secret_table(path: Path, rules: Rules) -> bool:
    return any(rules.hides(key_of(path[:length])) for length in range(1, len(path)))


def _texts(value: Value) -> Iterator[str]:
    for part in (*value.items, *value.fields.values()):
        yield from _texts(part)
    if isinstance(value.data, str):
        yield from {value.data, value.text.strip("\"'"), *map(str.strip, value.data.splitlines())}
        if value.raw_text:
            # A trainer's output shows each stray byte as the replacement character.
            yield STRAY_BYTE.sub("\ufffd", value.data)
    elif value.is_number:
        yield from {value.text, str(value.data)}


def _inner_secrets(value: Value) -> Iterator[str]:
    if isinstance(value.data, str):
        for start, end in secret_spans(value.data):
            part = value.data[start:end]
            # `${oc.env:HF_TOKEN}` only says where the secret is.
            if part and not part.startswith("$"):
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
