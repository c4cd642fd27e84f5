"""Reads all that a run needs from its repo at once, and stores it with the run."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from configsync import run_rules
from configsync.comparison import hydra, inheritance, json_comments
from configsync.comparison.rules import parse_rules
from configsync.formats import Document, Format, InvalidConfig
from configsync.formats.stray_bytes import STRAY_BYTE
from configsync.models import ConfigFile, Watch
from configsync.repos.copies import RepoCopy, hydra_paths, read_copy
from configsync.repos.git import RepoError
from configsync.repos.reader import RepoReader, Tree
from configsync.snapshots.load import parsed, parsed_if_there
from runs import crypto
from runs.config_names import format_of
from runs.errors import TailboardError
from runs.hosts import follower


@dataclass(frozen=True, slots=True)
class RepoSnapshot:
    stamp: str
    paths: list[str]
    # If there is an error, the fields below are not known.
    error: str = ""
    commit: str = ""
    copies: dict[int, RepoCopy] = field(default_factory=dict)
    rules: bytes = b""
    rules_error: str = ""


def _stamp(reader: RepoReader, ref: str, paths: list[str]) -> str:
    """A digest that changes whenever reading the repo again could give another result."""
    try:
        working = reader.working(paths) if reader.has_working_tree else {}
        contents = {path: crypto.digest(data) for path, data in working.items()}
        state = [reader.commit(ref), _checked_out(reader), contents]
    except RepoError as error:
        state = [str(error)]
    return crypto.digest(orjson.dumps(state))


def is_unchanged(known: str, reader: RepoReader, ref: str, paths: list[str]) -> bool:
    now = _stamp(reader, ref, paths)
    return known in (now, _expiring(now))


def _expiring(stamp: str) -> str:
    """A failed read is tried again each minute, since its cause may not show in the stamp."""
    return crypto.digest(f"{stamp} {time.time() // 60}".encode())


def read_repo_snapshot(watch: Watch, configs: list[ConfigFile], reader: RepoReader) -> RepoSnapshot:
    paths = watch.paths
    try:
        commit = reader.commit(watch.pinned or watch.ref)
        needs = {each.pk: _needed_paths(reader, commit, each) for each in configs if each.layers}
        paths = sorted({_rules_path(watch), *(path for need in needs.values() for path in need)})
        # The stamp comes first, so that an edit during the read shows at the next poll.
        stamp = _stamp(reader, watch.ref, paths)
        is_checked_out = not watch.pinned and _checked_out(reader) == commit
        working = reader.working(paths) if is_checked_out else None
        copies = {
            config_id: read_copy(reader, commit, need, working=working, worktree=watch.worktree)
            for config_id, need in needs.items()
        }
    except RepoError as error:
        return RepoSnapshot(_expiring(_stamp(reader, watch.ref, paths)), paths, error=str(error))
    try:
        return RepoSnapshot(stamp, paths, "", commit, copies, rules=_rules(watch, reader, commit))
    except TailboardError as error:
        return RepoSnapshot(stamp, paths, "", commit, copies, rules_error=str(error))


def _needed_paths(reader: RepoReader, commit: str, config: ConfigFile) -> list[str]:
    if hydra.is_dump(config.path):
        return hydra_paths(reader, commit, config.layers[-1])
    if format_of(config.layers[-1]) not in (Format.PYTHON, Format.GIN):
        return list(config.layers)
    return _with_base_paths(reader, commit, config.layers)


def _with_base_paths(reader: RepoReader, commit: str, layers: list[str]) -> list[str]:
    """Only committed files are followed, since a working tree also holds private ones."""
    paths = dict.fromkeys(layers)

    def load(path: str) -> Document | None:
        if path.startswith(("/", "../")):
            return None
        [files] = reader.trees([commit], [path])
        paths.update(dict.fromkeys(files))
        with suppress(InvalidConfig):
            return parsed_if_there(files, path)
        return None

    inheritance.with_bases(list(filter(None, map(load, layers))), load)
    return list(paths)


def _checked_out(reader: RepoReader) -> str:
    try:
        return reader.commit("HEAD") if reader.has_working_tree else ""
    except RepoError:
        return ""


def _rules_path(watch: Watch) -> str:
    return watch.rules_path or run_rules.DEFAULT_PATH


def _rules(watch: Watch, reader: RepoReader, commit: str) -> bytes:
    """A group's runs are pinned one by one, and share the rules at the ref."""
    path, follows_ref = _rules_path(watch), not watch.pinned or watch.run.group_id is not None
    tree: Tree
    if follows_ref and watch.worktree:
        tree = reader.working([path])
    else:
        [tree] = reader.trees([reader.commit(watch.ref) if follows_ref else commit], [path])
    if path not in tree and watch.rules_path:
        raise RepoError(f"The repo {reader.name} has no rules file {path} {describe_ref(watch)}.")
    text = _rules_text(tree.get(path, b""), path)
    run_rules.stated_rules(watch, text)
    return text.encode()


@lru_cache(maxsize=16)
def _rules_text(data: bytes, path: str) -> str:
    parse_rules(data, path)
    return STRAY_BYTE.sub("\ufffd", Document(data, "rules.toml").text.removeprefix("\ufeff"))


def describe_ref(watch: Watch) -> str:
    """Words such as "at main"."""
    if watch.pinned:
        return f"at commit {watch.pinned[:7]}"
    return "in its working tree" if watch.worktree else f"at {watch.ref}"


def apply_repo_snapshot(watch: Watch, configs: list[ConfigFile], seen: RepoSnapshot) -> bool:
    """Copy what was read to the watch and its configs, and return whether a repo side changed.

    The caller holds the watch's lock, and saves the watch and any config that is new.
    """
    error_before = watch.repo_error
    watch.stamp, watch.paths = seen.stamp, seen.paths
    # A pinned commit cannot change, so an unreadable repo does not affect its stored copy.
    watch.repo_error = "" if watch.pinned else seen.error
    if not seen.error:
        watch.commit, watch.rules_error = seen.commit, seen.rules_error
    if not seen.error and not seen.rules_error:
        watch.sealed_repo_rules = crypto.encrypt(seen.rules)
        run_rules.keep_secrets(watch)
    changed = watch.repo_error != error_before
    for config in configs:
        copy = seen.copies.get(config.pk)
        if copy is not None and copy != RepoCopy.unseal(config.sealed_repo):
            config.sealed_repo = copy.seal()
            follow_comments(config, copy.files)
            if config.pk:
                config.save(update_fields=["sealed_repo", "allows_comments"])
            changed = True
    return changed


def follow_comments(config: ConfigFile, files: Tree) -> None:
    """Let a live `.json` file have comments if the repo's last valid file has some."""
    if format_of(config.path) is not Format.JSON:
        return
    with suppress(InvalidConfig, KeyError):
        allowed = json_comments.allowed_by([parsed(files[path], path) for path in config.layers])
        has_changed, config.allows_comments = allowed != config.allows_comments, allowed
        if has_changed and config.run_id:
            # The poller does not parse a file again while its bytes stay the same.
            follower.refresh(config.run.host_id, config.run_id)
