"""What is kept of a repo for one config, so that judging it needs no git."""

import posixpath
from base64 import b64decode, b64encode
from dataclasses import astuple, dataclass, field
from typing import Any

import orjson
import zstandard

from configsync.repos.git import RepoError
from configsync.repos.reader import LIMIT_BYTES, Commit, Reader, Tree
from runs import keys

_PAST_COMMITS = 30
_HYDRA_FILES = 2000


@dataclass(frozen=True, slots=True)
class RepoCopy:
    files: Tree = field(default_factory=dict)
    # The working tree's files, where they have uncommitted edits.
    edited: Tree | None = None
    # The files after each of the latest commits that touched them, newest first.
    past: list[tuple[Commit, Tree]] = field(default_factory=list)

    @property
    def commit(self) -> Commit | None:
        """The commit that made the files what they are, unless they are uncommitted."""
        return self.past[0][0] if self.past and self.files != self.edited else None

    def seal(self) -> bytes:
        edited = None if self.edited is None else _encode(self.edited)
        past = [(astuple(commit), _encode(tree)) for commit, tree in self.past]
        return _seal([_encode(self.files), edited, past])

    @classmethod
    def unseal(cls, sealed: bytes | memoryview) -> "RepoCopy":
        if not sealed:
            return cls()
        files, edited, past = _unseal(sealed)
        return cls(
            _decode(files),
            None if edited is None else _decode(edited),
            [(Commit(*commit), _decode(tree)) for commit, tree in past],
        )


def hydra_paths(reader: Reader, commit: str, primary: str) -> list[str]:
    """Every config beside and under the primary one, since a launch may choose any group."""
    folder = posixpath.dirname(primary)
    paths = [
        path for path in reader.paths_under(commit, folder) if path.endswith((".yaml", ".yml"))
    ]
    if len(paths) > _HYDRA_FILES:
        raise RepoError(f"The folder of {primary} has more than {_HYDRA_FILES:,} YAML files.")
    return sorted({primary, *paths})


def read_copy(
    reader: Reader, commit: str, paths: list[str], *, working: Tree | None, worktree: bool
) -> RepoCopy:
    """`working` holds the working tree's files, if it is a checkout of the commit."""
    [committed] = reader.trees([commit], paths)
    edited = None
    if working is not None:
        present = {path: working[path] for path in paths if path in working}
        edited = present if _unix_lines(present) != _unix_lines(committed) else None
    room = LIMIT_BYTES // max(sum(map(len, committed.values())), 1)
    commits = reader.log(commit, paths, max(min(_PAST_COMMITS, room), 1))
    past = list(zip(commits, reader.trees([each.id for each in commits], paths), strict=True))
    return RepoCopy(edited if worktree and edited is not None else committed, edited, past)


def seal_tree(tree: Tree) -> bytes:
    return _seal(_encode(tree))


def unseal_tree(sealed: bytes | memoryview) -> Tree:
    return _decode(_unseal(sealed))


def _unix_lines(tree: Tree) -> Tree:
    """A checkout may have changed the line ends, which is no edit."""
    return {path: data.replace(b"\r\n", b"\n") for path, data in tree.items()}


def _encode(tree: Tree) -> dict[str, str]:
    return {path: b64encode(data).decode() for path, data in tree.items()}


def _decode(encoded: dict[str, str]) -> Tree:
    return {path: b64decode(data) for path, data in encoded.items()}


def _seal(value: object) -> bytes:
    return keys.encrypt(zstandard.compress(orjson.dumps(value)))


def _unseal(sealed: bytes | memoryview) -> Any:
    return orjson.loads(zstandard.decompress(keys.decrypt(sealed)))
