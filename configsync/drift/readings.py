"""Turns what is stored of a config into its two sides."""

from dataclasses import dataclass
from functools import lru_cache

from configsync.comparison import hydra
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side, live_side, repo_side
from configsync.formats import parse
from configsync.models import Condition, ConfigFile, Place, Snapshot, Watch
from configsync.repos.copies import RepoCopy, unseal_tree
from configsync.repos.reader import Tree
from runs import keys
from runs.errors import TailboardError

# Runs share files, and parsing is most of the cost of a verdict.
parsed = lru_cache(maxsize=64)(parse)


@dataclass(frozen=True, slots=True)
class Reading:
    condition: str
    # Only where it is valid.
    side: Side | None = None
    error: str = ""


UNREAD = Reading(Condition.UNREAD)


def read_live(config: ConfigFile, rules: Rules) -> Reading:
    if config.live_condition != Condition.VALID:
        return Reading(config.live_condition, error=config.live_error)
    return live_reading(keys.decrypt(config.sealed_live), config.path, rules)


def live_reading(data: bytes, path: str, rules: Rules) -> Reading:
    try:
        return Reading(Condition.VALID, live_side(parsed(data, path), rules))
    except TailboardError as error:
        return Reading(Condition.INVALID, error=str(error))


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
        elif not config.sealed_launch:
            # The launch chooses the groups, so nothing is composed until it has been read.
            parsed(files[config.layers[-1]], config.layers[-1])
            return UNREAD
        else:
            launch = keys.decrypt(config.sealed_launch) or None
            layers = [hydra.compose(files.get, config.layers[-1], launch)]
        return Reading(Condition.VALID, repo_side(layers, rules))
    except TailboardError as error:
        return Reading(Condition.INVALID, error=str(error))


def of_snapshot(snapshot: Snapshot, rules: Rules) -> Side | None:
    """The snapshot's values under today's rules, if it is valid under them."""
    if snapshot.condition != Condition.VALID:
        return None
    try:
        layers = [parsed(data, name) for name, data in unseal_tree(snapshot.sealed).items()]
        if snapshot.side == Place.LIVE:
            return live_side(layers[0], rules)
        return repo_side(layers, rules)
    except TailboardError:
        return None


def meaning(side: Side, key: str) -> str:
    """A keyed digest of the key's value, or of its absence."""
    setting = side.get(key)
    text = f"={setting.value.meaning}" if setting else "absent"
    return keys.digest(text.encode(errors="surrogatepass"))
