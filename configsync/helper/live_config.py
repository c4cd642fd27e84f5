"""Re-read a config while training, and tell Tailboard what is in effect. MIT licence.

    config = LiveConfig("train.yaml", hot={"max_turns": None, "optim.lr": set_learning_rate})
    for step in range(config["steps"]):
        config.poll(step)
        train(max_turns=config["max_turns"])

Acknowledgements go to standard output, or to the file named by `log`. Give that file to
`tailboard watch` as --output. Reads JSON, TOML and INI; YAML uses the PyYAML that you have.
"""

import ast
import configparser
import importlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

_SECRET_NAME = re.compile(
    r"(?i)passw|passphrase|secret|cred|webhook|(token|key|keys|auth|dsn|pwd)\b"
)
# Other text may be a URL with a password, or a token under an innocent name.
_HARMLESS_TEXT = re.compile(r"[\w ./+-]{0,23}")
_KEYS_PER_LINE = 20


class LiveConfig:
    """`config["a.b"]` is the value in effect: the one read at the start, or last applied.

    `hot` maps each key or pattern that may change to a function of its new value, or to None
    if the loop reads it at each step. `secret` names more keys to keep out of the log.
    """

    def __init__(
        self,
        path: "str | Path",
        hot: "Mapping[str, Callable[[Any], object] | None]",
        log: "str | Path | None" = None,
        secret: Iterable[str] = (),
    ) -> None:
        self._path, self._hot, self._log, self._secret = Path(path), hot, log, list(secret)
        self._seen: bytes | None = self._path.read_bytes()
        self._values = self._parse(self._seen)
        self._has_started = False
        self._pending: list[str] = []

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def poll(self, step: int) -> "dict[str, Any]":
        """Call once a step. Returns the keys that it applied. A bad file changes nothing."""
        if not self._has_started:
            self._has_started = True
            self._acknowledge(step, list(self._values), reloaded=[])
        try:
            data = self._path.read_bytes()
        except OSError:
            data = None
        if data == self._seen:
            return {}
        self._seen = data
        try:
            values = self._parse(data or b"")
        except Exception as error:
            # A parser's own message quotes the file, which may hold secrets.
            self._write({"step": step, "error": f"cannot read the config ({type(error).__name__})"})
            return {}
        old = self._values
        changed = [
            k for k in {**old, **values} if repr(old.get(k, ...)) != repr(values.get(k, ...))
        ]
        applied = [key for key in changed if key in values and self._apply(step, key, values[key])]
        put_back = [key for key in self._pending if key in old and key not in changed]
        self._pending = [key for key in changed if key not in applied]
        self._acknowledge(step, applied + put_back, reloaded=applied)
        return {key: values[key] for key in applied}

    def _apply(self, step: int, key: str, value: Any) -> bool:
        patterns = [pattern for pattern in (key, *self._hot) if pattern in self._hot]
        setters = [self._hot[pattern] for pattern in patterns if fnmatchcase(key, pattern)]
        if not setters:
            return False
        try:
            if type(self._values.get(key)) in (int, float) and type(value) not in (int, float):
                raise TypeError
            if setters[0]:
                setters[0](value)
        except Exception as error:
            self._write({"step": step, "error": f"cannot apply {key} ({type(error).__name__})"})
            return False
        self._values[key] = value
        return True

    def _acknowledge(self, step: int, keys: "list[str]", reloaded: "list[str]") -> None:
        keys = [key for key in keys if self._can_show(key)]
        for start in range(0, len(keys) or 1, _KEYS_PER_LINE):
            applied = {key: self._values[key] for key in keys[start : start + _KEYS_PER_LINE]}
            row = {"step": step, "applied": applied, "pending": self._pending}
            self._write({**row, "reloaded": reloaded} if reloaded else row)

    def _can_show(self, key: str) -> bool:
        is_secret = _SECRET_NAME.search(key) or any(fnmatchcase(key, p) for p in self._secret)
        return not is_secret and _is_harmless(self._values[key])

    def _write(self, row: "dict[str, Any]") -> None:
        line = f"tailboard-ack {json.dumps(row, default=int)}\n"
        try:
            if self._log is None:
                print(line, end="", flush=True)
            else:
                with Path(self._log).open("a") as log:
                    log.write(line)
        except OSError:
            pass  # A full disk is no reason to stop training.

    def _parse(self, data: bytes) -> "dict[str, Any]":
        values = dict(_flatten(_load(data.decode("utf-8-sig"), self._path.suffix.lower()), ""))
        if not values:
            raise ValueError(f"{self._path} is empty")
        return values


def _is_harmless(value: Any) -> bool:
    if isinstance(value, list):
        return all(not isinstance(item, str) and _is_harmless(item) for item in value)
    if isinstance(value, str):
        return bool(_HARMLESS_TEXT.fullmatch(value))
    return value is None or isinstance(value, (int, float))


def _flatten(table: "Mapping[Any, Any]", prefix: str) -> "Iterator[tuple[str, Any]]":
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _load(text: str, suffix: str) -> Any:
    if suffix == ".json":
        return json.loads(text)
    if suffix == ".toml":
        return importlib.import_module("tomllib").loads(text)
    if suffix in (".yaml", ".yml"):
        yaml = importlib.import_module("yaml")
        loader: Any = type("Loader", (yaml.SafeLoader,), {})
        # By itself, PyYAML takes 3e-4 for text.
        exponent = re.compile(r"[-+]?[0-9]*\.?[0-9]+[eE][-+]?[0-9]+$")
        loader.add_implicit_resolver("tag:yaml.org,2002:float", exponent, "-+.0123456789")
        return yaml.load(text, loader)
    ini: Any = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
    ini.optionxform = str
    ini.read_string(text)
    return {f"{name}.{key}": _literal(ini[name][key]) for name in ini for key in ini[name]}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.title() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text
