"""One reading of all that a run needs from its repo."""

import time
from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from configsync import rulebook
from configsync.comparison import hydra
from configsync.comparison.rules import parse_rules
from configsync.formats import Document
from configsync.models import ConfigFile, Watch
from configsync.repos.copies import RepoCopy, hydra_paths, read_copy
from configsync.repos.git import RepoError
from configsync.repos.reader import Reader, Tree
from runs import keys
from runs.errors import TailboardError


@dataclass(frozen=True, slots=True)
class Look:
    stamp: str
    paths: list[str]
    # Where there is an error, nothing below is known.
    error: str = ""
    commit: str = ""
    copies: dict[int, RepoCopy] = field(default_factory=dict)
    rules: bytes = b""
    rules_error: str = ""


def _stamp(reader: Reader, ref: str, paths: list[str]) -> str:
    """Changes whenever a look could give another result."""
    try:
        working = reader.working(paths) if reader.has_working_tree else {}
        contents = {path: keys.digest(data) for path, data in working.items()}
        state = [reader.commit(ref), _checked_out(reader), contents]
    except RepoError as error:
        state = [str(error)]
    return keys.digest(orjson.dumps(state))


def is_unchanged(known: str, reader: Reader, ref: str, paths: list[str]) -> bool:
    now = _stamp(reader, ref, paths)
    return known in (now, _expiring(now))


def _expiring(taken: str) -> str:
    """A look that failed is tried again each minute, since its cause may not show in the stamp."""
    return keys.digest(f"{taken} {time.time() // 60}".encode())


def look(watch: Watch, configs: list[ConfigFile], reader: Reader) -> Look:
    paths = watch.paths
    try:
        commit = reader.commit(watch.pinned or watch.ref)
        needs = {each.pk: _needs(reader, commit, each) for each in configs if each.layers}
        paths = sorted({_rules_path(watch), *(path for need in needs.values() for path in need)})
        # Taken before the files are read, so that an edit in between shows at the next poll.
        taken = _stamp(reader, watch.ref, paths)
        is_checked_out = not watch.pinned and _checked_out(reader) == commit
        working = reader.working(paths) if is_checked_out else None
        copies = {
            config_id: read_copy(reader, commit, need, working=working, worktree=watch.worktree)
            for config_id, need in needs.items()
        }
    except RepoError as error:
        return Look(_expiring(_stamp(reader, watch.ref, paths)), paths, error=str(error))
    try:
        return Look(taken, paths, "", commit, copies, rules=_rules(watch, reader, commit))
    except TailboardError as error:
        return Look(taken, paths, "", commit, copies, rules_error=str(error))


def _needs(reader: Reader, commit: str, config: ConfigFile) -> list[str]:
    if hydra.is_dump(config.path):
        return hydra_paths(reader, commit, config.layers[-1])
    return list(config.layers)


def _checked_out(reader: Reader) -> str:
    try:
        return reader.commit("HEAD") if reader.has_working_tree else ""
    except RepoError:
        return ""


def _rules_path(watch: Watch) -> str:
    return watch.rules_path or rulebook.DEFAULT_PATH


def _rules(watch: Watch, reader: Reader, commit: str) -> bytes:
    """A group's runs are pinned one by one, and share the rules at the ref."""
    path, follows_ref = _rules_path(watch), not watch.pinned or watch.run.group_id is not None
    tree: Tree
    if follows_ref and watch.worktree:
        tree = reader.working([path])
    else:
        [tree] = reader.trees([reader.commit(watch.ref) if follows_ref else commit], [path])
    if path not in tree and watch.rules_path:
        raise RepoError(f"The repo {reader.name} has no rules file {path} {place(watch)}.")
    text = _rules_text(tree.get(path, b""), path)
    rulebook.stated_rules(watch, text)
    return text.encode()


@lru_cache(maxsize=16)
def _rules_text(data: bytes, path: str) -> str:
    parse_rules(data, path)
    return Document(data, "rules.toml").text.removeprefix("\ufeff")


def place(watch: Watch) -> str:
    """Words such as "at main"."""
    if watch.pinned:
        return f"at commit {watch.pinned[:7]}"
    return "in its working tree" if watch.worktree else f"at {watch.ref}"
