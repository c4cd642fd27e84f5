"""Finds the config key that a metric or a launch flag is named after."""

import re
from collections import defaultdict
from collections.abc import Iterable

# These group settings or metrics. Unlike `critic` or `eval`, they do not say whose value it is.
_GROUPS = frozenset(
    {"train", "training", "trainer", "optim", "optimizer", "optimization", "opt", "model"}
    | {"config", "cfg", "args", "init_args", "params", "hparams", "hyperparameters"}
    | {"charts", "metrics", "stats", "info"}
)
_EVALUATION = re.compile(r"eval\w*|val|valid\w*|test\w*")
# Lightning logs `lr-Adam`, or `lr-Adam/pg1` for each of several groups of parameters.
_PARAMETER_GROUP = re.compile(r"/pg\d+$")
_LEARNING_RATE = re.compile(r"learning_rate|lr_(?:\w*adam\w*|sgd|rmsprop|adagrad|adafactor)")

Parts = tuple[str, ...]


class KeyNames:
    def __init__(self, keys: Iterable[str]) -> None:
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for key in keys:
            self._by_ending[_parts(key)[-1]].append(key)

    def key_for(self, name: str) -> str | None:
        """`train/learning_rate` names `optim.lr`, but not `critic.lr`. A tie names no key."""
        parts = _parts(name)
        keys = self._by_ending.get(parts[-1], [])
        alike = [key for key in keys if _owners(_parts(key)) == _owners(parts)]
        if len(alike) > 1:
            alike = [key for key in alike if _parts(key) == parts]
        return alike[0] if len(alike) == 1 else None

    def likely_key_for(self, name: str) -> str | None:
        """Also the only key that ends in a bare name. Use it where values must agree as well."""
        parts = _parts(name)
        keys = self._by_ending.get(parts[-1], [])
        if len(keys) == 1 and not _owners(parts):
            return None if any(map(_EVALUATION.fullmatch, _owners(_parts(keys[0])))) else keys[0]
        return self.key_for(name)


def _parts(name: str) -> Parts:
    *outer, last = re.split(r"[./]", _PARAMETER_GROUP.sub("", name).lower().replace("-", "_"))
    return (*outer, "lr" if _LEARNING_RATE.fullmatch(last) else last)


def _owners(parts: Parts) -> Parts:
    return tuple(part for part in parts[:-1] if part not in _GROUPS)
