"""Which names are those of checkpoints, and what a name says about its place in training."""

import re
from dataclasses import dataclass

# These files hold tensors whatever they are called.
_TENSORS = (
    r"pth\.tar|pth?|ckpt|safetensors|keras|(?:weights\.)?h(?:df)?5|msgpack|pdparams|nemo|eqx"
    r"|distcp|cleanrl_model|index|data-\d+-of-\d+"
)
# These hold anything, so the rest of the name must say that it is a model.
_ANYTHING = r"bin|pkl|pickle|zip|np[yz]|tar|joblib|model"
_EXTENSION = re.compile(rf"\.(?:(?P<tensors>{_TENSORS})|{_ANYTHING}|(?P<json>json))$")
_SHARD = re.compile(r"-\d{5}-of-\d{5}|[-_]rank_?\d+")

_CHECKPOINT_WORDS = frozenset({"checkpoint", "ckpt", "chkpt", "snapshot"})
_ROLE_WORDS = frozenset({"best", "last", "latest", "final"})
_MODEL_WORDS = frozenset({"model", "weights", "params", "policy", "agent", "actor", "net"})
# What is saved beside a model, and is none.
_OTHER_WORDS = frozenset(
    {"optim", "optimizer", "scheduler", "scaler", "rng", "args", "config", "meta", "metrics"}
    | {"buffer", "vecnormalize", "tokenizer", "tmp", "temp", "partial"}
)
_HOLDER = re.compile(
    r"(.*[-_.])?(checkpoints?|ckpts?|chkpts?|snapshots?)([-_](dir|folder))?"
    r"|(saved?[-_]?|trained[-_]?)?(models?|weights)|saves?|saved|nn"
)


def _counter(units: str) -> re.Pattern[str]:
    """`step_500`, `step=500`, or `500_steps`. A decimal, such as that of a loss, is no counter."""
    before = rf"(?<![a-z])(?:{units})s?[-_= ]?(\d{{1,15}})(k\b|k_)?(?!\d)"
    after = rf"(?<![\d.])(\d{{1,15}})(k)?[-_]?(?:{units})s?(?![a-z]|[-_= ]?\d)"
    return re.compile(f"{before}|{after}")


_COUNTERS = {
    "step": _counter("step|timestep|globalstep|update|ba"),
    "iteration": _counter("iteration|iter|itr|it"),
    "epoch": _counter("epoch|ep"),
}
_NAMED = "|".join(sorted(_CHECKPOINT_WORDS | _MODEL_WORDS))
# A number that stands alone or after a word for a model, unlike that of `resnet50` or `seed_1`.
_NUMBER = re.compile(rf"(?:^|(?<![a-z])(?:{_NAMED})[-_.]?)(\d{{1,15}})(?=$|[-_](?:\d+\.\d|[a-z]))")
# Ray numbers its checkpoints in order, whatever their steps.
_RAY_FOLDER = re.compile(r"checkpoint_\d{6}")


@dataclass(frozen=True, slots=True)
class Counters:
    """The numbers in a checkpoint's name."""

    step: int | None = None
    iteration: int | None = None
    epoch: int | None = None
    # A number with no unit, which may count steps, epochs or only the saves.
    number: int | None = None

    def __bool__(self) -> bool:
        return self != Counters()


def counters_in(name: str, *, is_folder: bool = False) -> Counters:
    stem = _EXTENSION.sub("", name.lower())
    found = {
        unit: int(match[1] or match[3]) * (1000 if match[2] or match[4] else 1)
        for unit, pattern in _COUNTERS.items()
        if (match := pattern.search(stem))
    }
    if found or (is_folder and _RAY_FOLDER.fullmatch(stem)):
        return Counters(**found)
    number = _NUMBER.search(stem)
    return Counters(number=int(number[1])) if number else Counters()


def checkpoint_of_file(name: str, *, in_holder: bool) -> str | None:
    """The name of the checkpoint that a file is, or is a shard of. None for any other file.

    `in_holder` says that the file's folder is there to hold checkpoints.
    """
    lowered = name.lower()
    extension = _EXTENSION.search(lowered)
    words = _words(_EXTENSION.sub("", lowered))
    if name.startswith(".") or words & _OTHER_WORDS:
        return None
    is_named, counters = bool(words & _CHECKPOINT_WORDS), counters_in(name)
    if extension is None:
        # Flax writes `checkpoint_500`. TensorFlow's `checkpoint`, with no number, is an index.
        fits = is_named and bool(counters) and "." not in name
    elif extension["json"]:
        fits = (is_named or bool(counters and in_holder)) and not _has_second_extension(lowered)
    elif is_named or words & (_ROLE_WORDS | _MODEL_WORDS):
        fits = True
    else:
        # Outside a holder, a file such as `yolov8n.pt` or `data.h5` is what training starts from.
        has_unit = bool(counters) and counters.number is None
        fits = in_holder or has_unit if extension["tensors"] else in_holder and bool(counters)
    return _SHARD.sub("", re.sub(r"\.(index|data-\d+-of-\d+)$", "", name)) if fits else None


def may_be_checkpoint_folder(name: str) -> bool:
    """Its files settle it, unless `is_checkpoint_folder` holds."""
    words = _words(name.lower())
    if name.startswith(".") or words & _OTHER_WORDS:
        return False
    is_role = words & _ROLE_WORDS and words <= _ROLE_WORDS | _CHECKPOINT_WORDS | _MODEL_WORDS
    return bool(is_role or counters_in(name) or name.lower().endswith(".ckpt"))


def is_checkpoint_folder(name: str, *, in_holder: bool) -> bool:
    """Whether the name alone settles it, so that the folder counts even while it is empty."""
    is_named = bool(_words(name.lower()) & _CHECKPOINT_WORDS)
    return may_be_checkpoint_folder(name) and (is_named or in_holder)


def is_holder(name: str) -> bool:
    """Whether a folder of this name, such as `checkpoints` or `weights`, holds checkpoints."""
    return bool(_HOLDER.fullmatch(name.lower())) and not may_be_checkpoint_folder(name)


def holds_weights(name: str) -> bool:
    """Whether a file inside a checkpoint's folder is its weights, or a part of them."""
    is_weights = checkpoint_of_file(name, in_holder=True) and not name.lower().endswith(".json")
    return bool(is_weights)


def series_of(name: str) -> str:
    """What the names of one trainer's successive checkpoints share."""
    return re.sub(r"\d+(\.\d+)?", "#", name)


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text))


def _has_second_extension(name: str) -> bool:
    """As `model.ckpt.json` and `model.safetensors.index.json` have, which describe a checkpoint."""
    return bool(_EXTENSION.search(name.removesuffix(".json")))
