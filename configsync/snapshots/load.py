"""Turns what is stored of a config into its two sides.

Each file is parsed once in a process, however many runs, tasks and pages ask for it.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from cachetools import LRUCache, cached

from configsync.comparison import hydra, inheritance, json_comments
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side, live_side, repo_side
from configsync.formats import Document, Format, InvalidConfig, parse
from configsync.models import Condition, ConfigFile, SideName, Snapshot, Watch
from configsync.repos.copies import RepoCopy, unseal_tree
from configsync.repos.reader import Tree
from runs import crypto
from runs.config_names import format_of
from runs.errors import TailboardError

# In bytes of config text. Parsed, a file takes about a hundred times as much memory.
_CACHE_BYTES = 16 << 20
# A small file counts as this size, so that at most 128 files are kept.
_LEAST_BYTES = 128 << 10


@dataclass(frozen=True, slots=True)
class Reading:
    condition: str
    # This is set only if the condition is valid.
    side: Side | None = None
    error: str = ""


@dataclass(frozen=True, slots=True)
class _SideKey:
    side: str
    files: tuple[tuple[str, bytes], ...]
    # Rules hold dicts, so they can be compared but not hashed.
    rules: Rules = field(hash=False)
    layers: Sequence[Document] = field(compare=False)


UNREAD = Reading(Condition.UNREAD)


def read_live(config: ConfigFile, rules: Rules) -> Reading:
    if config.live_condition != Condition.VALID:
        return Reading(config.live_condition, error=config.live_error)
    return live_reading(crypto.decrypt(config.sealed_live), config, rules)


def live_reading(data: bytes, config: ConfigFile, rules: Rules) -> Reading:
    try:
        document = json_comments.check(parsed(data, config.path), allowed=config.allows_comments)
        side = cached_side(SideName.LIVE, [document], rules)
    except TailboardError as error:
        return Reading(Condition.INVALID, error=str(error))
    return Reading(Condition.VALID, replace(side, is_dump=True) if config.is_dump else side)


def read_repo(watch: Watch, config: ConfigFile, rules: Rules) -> Reading:
    if not config.layers:
        return UNREAD
    if watch.repo_error:
        return Reading(Condition.UNREADABLE, error=watch.repo_error)
    return repo_reading(RepoCopy.unseal(config.sealed_repo).files, config, rules)


def repo_reading(files: Tree, config: ConfigFile, rules: Rules) -> Reading:
    if absent := [path for path in config.layers if path not in files]:
        return Reading(Condition.MISSING, error=f"The repo has no file {absent[0]}.")
    try:
        if not hydra.is_dump(config.path):
            layers = [parsed(files[path], path) for path in config.layers]
            if config.path and any(map(inheritance.bases_of, layers)):
                # Whether the bases count depends on the live file, so that must be read first.
                if config.live_condition == Condition.UNREAD:
                    return UNREAD
                if _live_has_no_bases(config):
                    layers = inheritance.with_bases(layers, partial(parsed_if_there, files))
        elif not config.sealed_launch:
            # The launch's overrides choose Hydra's config groups, so they must be read first.
            parsed(files[config.layers[-1]], config.layers[-1])
            return UNREAD
        else:
            launch = crypto.decrypt(config.sealed_launch) or None
            layers = [hydra.compose(files.get, config.layers[-1], launch)]
        return Reading(Condition.VALID, cached_side(SideName.REPO, layers, rules))
    except TailboardError as error:
        return Reading(Condition.INVALID, error=str(error))


def hydra_defaults(config: ConfigFile, rules: Rules) -> Side | None:
    """The repo's side of a Hydra run, without the values that its command line gave."""
    with suppress(TailboardError):
        if config.layers and config.sealed_launch:
            files = RepoCopy.unseal(config.sealed_repo).files
            launch = crypto.decrypt(config.sealed_launch) or None
            document = hydra.compose(files.get, config.layers[-1], launch, groups_only=True)
            return cached_side(SideName.REPO, [document], rules)
    return None


def depends_on_live_file(config: ConfigFile) -> bool:
    """Whether a new live file can change the repo's side, through Hydra's overrides or bases."""
    formats = {format_of(path) for path in config.layers}
    return hydra.is_dump(config.path) or not formats.isdisjoint((Format.PYTHON, Format.GIN))


def _live_has_no_bases(config: ConfigFile) -> bool:
    if not config.sealed_live:
        return False
    return not inheritance.bases_of(parsed(crypto.decrypt(config.sealed_live), config.path))


def parsed_if_there(files: Tree, path: str) -> Document | None:
    return parsed(files[path], path) if path in files else None


def of_snapshot(snapshot: Snapshot, rules: Rules) -> Side | None:
    """The snapshot's values under today's rules, if it is valid under them."""
    if snapshot.condition != Condition.VALID:
        return None
    try:
        layers = [parsed(data, name) for name, data in unseal_tree(snapshot.sealed).items()]
        return cached_side(snapshot.side, layers, rules)
    except TailboardError:
        return None


def meaning(side: Side, key: str) -> str:
    """A keyed digest of the key's value, or of its absence."""
    setting = side.get(key)
    text = f"={setting.value.meaning}" if setting else "absent"
    return crypto.digest(text.encode(errors="surrogatepass"))


def parsed(data: bytes, filename: str) -> Document:
    """A `.json` file may have comments here. `live_reading` refuses those of a live one."""
    result, _ = _parse(data, filename)
    if isinstance(result, InvalidConfig):
        # Raise a copy, since each raise would lengthen the cached error's traceback.
        raise InvalidConfig(*result.args)
    return result


def cached_side(name: str, layers: Sequence[Document], rules: Rules) -> Side:
    """The live or the repo side of these files."""
    files = tuple((layer.filename, layer.data) for layer in layers)
    # Which keys are hot makes no difference to the values.
    side = _side(_SideKey(name, files, replace(rules, seen_hot=frozenset()), layers))
    return replace(side, rules=rules) if rules.seen_hot else side


def _weight(size_bytes: int) -> int:
    return min(max(size_bytes, _LEAST_BYTES), _CACHE_BYTES)


# With a condition, a thread waits for another that is already parsing the same file.
@cached(LRUCache(_CACHE_BYTES, lambda entry: _weight(entry[1])), condition=threading.Condition())
def _parse(data: bytes, filename: str) -> tuple[Document | InvalidConfig, int]:
    """The outcome, and the size of the file. A large file that is invalid is as slow to parse."""
    try:
        return parse(data, filename, allow_comments=True), len(data)
    except InvalidConfig as error:
        return InvalidConfig(*error.args), len(data)


def _side_weight(side: Side) -> int:
    return _weight(sum(len(layer.data) for layer in side.layers))


@cached(LRUCache(_CACHE_BYTES, _side_weight), condition=threading.Condition())
def _side(key: _SideKey) -> Side:
    if key.side == SideName.LIVE:
        return live_side(key.layers[0], key.rules)
    return repo_side(key.layers, key.rules)
