"""The repo's files that are stored with each config, so that comparing it needs no git."""

import posixpath
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from typing import Any

import orjson
import zstandard

from configsync.repos.git import RepoError
from configsync.repos.reader import LIMIT_BYTES, Commit, NotDownloaded, RepoReader, Tree
from runs import crypto

_PAST_COMMITS = 30
_HYDRA_FILES = 2000


@dataclass(frozen=True, slots=True)
class RepoCopy:
    files: Tree = field(default_factory=dict)
    # The working tree's files, where they have uncommitted edits.
    edited: Tree | None = None
    # The files after each of the latest commits that touched them, newest first.
    past: list[tuple[Commit, Tree]] = field(default_factory=list)
    # The last of `past` is where a shallow clone begins, and may not have touched the files.
    shallow: bool = False
    # `past` ends early, since a partial clone has not downloaded the older files.
    partial: bool = False

    @property
    def commit(self) -> Commit | None:
        """The commit that made the files what they are, if they are committed and it is known."""
        known = self.past[:-1] if self.shallow else self.past
        return known[0][0] if known and self.files != self.edited else None

    def seal(self) -> bytes:
        edited = None if self.edited is None else _encode(self.edited)
        past = [(astuple(commit), _encode(tree)) for commit, tree in self.past]
        return seal_json([_encode(self.files), edited, past, self.shallow, self.partial])

    @classmethod
    def unseal(cls, sealed: bytes | memoryview) -> "RepoCopy":
        if not sealed:
            return cls()
        # Release 0.1.0 stored neither `shallow` nor `partial`.
        files, edited, past, *flags = unseal_json(sealed)
        return cls(
            _decode(files),
            None if edited is None else _decode(edited),
            [(Commit(*commit), _decode(tree)) for commit, tree in past],
            *flags,
        )


def hydra_paths(reader: RepoReader, commit: str, primary: str) -> list[str]:
    """Every config beside and under the primary one, since a launch may choose any group."""
    folder = posixpath.dirname(primary)
    paths = [
        path for path in reader.paths_under(commit, folder) if path.endswith((".yaml", ".yml"))
    ]
    if len(paths) > _HYDRA_FILES:
        raise RepoError(f"The folder of {primary} has more than {_HYDRA_FILES:,} YAML files.")
    return sorted({primary, *paths})


def read_copy(
    reader: RepoReader, commit: str, paths: list[str], *, working: Tree | None, worktree: bool
) -> RepoCopy:
    """`working` holds the working tree's files, if it is a checkout of the commit."""
    [committed] = reader.trees([commit], paths)
    edited = None
    if working is not None:
        present = {path: working[path] for path in paths if path in working}
        edited = present if _unix_lines(present) != _unix_lines(committed) else None
    room = LIMIT_BYTES // max(sum(map(len, committed.values())), 1)
    past, partial = _past(reader, commit, paths, max(min(_PAST_COMMITS, room), 1))
    boundaries = reader.shallow_commits()
    first = next((n for n, (each, _) in enumerate(past) if each.id in boundaries), None)
    files = edited if worktree and edited is not None else committed
    if first is None:
        return RepoCopy(files, edited, past, partial=partial)
    return RepoCopy(files, edited, past[: first + 1], shallow=True)


def _past(
    reader: RepoReader, commit: str, paths: list[str], count: int
) -> tuple[list[tuple[Commit, Tree]], bool]:
    """The files after each recent commit, and whether a partial clone cut that list short."""
    commits: list[Commit] = []
    with suppress(NotDownloaded):
        commits = reader.log(commit, paths, count)
        trees = reader.trees([each.id for each in commits], paths)
        return list(zip(commits, trees, strict=True)), False
    past = []
    with suppress(NotDownloaded):
        for each in commits:
            past.append((each, reader.trees([each.id], paths)[0]))
    return past, True


def seal_tree(tree: Tree) -> bytes:
    return seal_json(_encode(tree))


def unseal_tree(sealed: bytes | memoryview) -> Tree:
    return _decode(unseal_json(sealed))


def _unix_lines(tree: Tree) -> Tree:
    """A checkout may have changed the line ends, which is no edit."""
    return {path: data.replace(b"\r\n", b"\n") for path, data in tree.items()}


def _encode(tree: Tree) -> dict[str, str]:
    return {path: b64encode(data).decode() for path, data in tree.items()}


def _decode(encoded: dict[str, str]) -> Tree:
    return {path: b64decode(data) for path, data in encoded.items()}


def seal_json(value: object) -> bytes:
    return crypto.encrypt(zstandard.compress(orjson.dumps(value)))


def unseal_json(sealed: bytes | memoryview) -> Any:
    return orjson.loads(zstandard.decompress(crypto.decrypt(sealed)))
