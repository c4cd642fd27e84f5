"""Reads commits and the working tree of a repo on this machine's disk."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from io import BytesIO
from pathlib import Path

from configsync.repos.failures import Cause
from configsync.repos.git import GitFailed, RepoError, git, text

# Well above the largest config, so that the parser is the one to name the limit.
LIMIT_BYTES = 8 * 1024 * 1024

# Git before 2.45 may ignore GIT_NO_LAZY_FETCH, and would download into the user's partial clone.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": ""}

Tree = dict[str, bytes]


class NotDownloaded(RepoError):
    """A partial clone lacks a file or folder of some commit."""

    def __str__(self) -> str:
        return (
            f"The repo {self.args[0]} is a partial clone, and has not downloaded the files of this "
            "commit. Check the commit out there once, or give the repo's URL instead of its folder."
        )


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    author: str
    subject: str
    # Seconds since 1970.
    time: int

    @property
    def short(self) -> str:
        return self.id[:7]

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.time, UTC)


class RepoReader:
    """Reads a repo and caches git's answers, so that runs that share a repo share the work.

    Make a new reader to see later commits.
    """

    def __init__(self, folder: Path, name: str, *, head: str = "HEAD") -> None:
        self.folder = folder
        self.name = name
        self._head = head
        self._cached_git = cache(self._git)

    def commit(self, ref: str) -> str:
        """The commit that a branch, a tag or an id names."""
        revision = self._head + ref[4:] if ref[:5] in ("HEAD", "HEAD~", "HEAD^") else ref
        answer = self._output(
            "cat-file", "--batch-check", stdin=f"{revision}^{{commit}}\n".encode()
        )
        found, *rest = text(answer).split()
        if rest[:1] == ["commit"] and rest[-1].isdigit():
            return found
        if ref == "HEAD":
            raise RepoError(
                f"The repo {self.name} has no commit at HEAD. "
                "Make a first commit, or name a branch, a tag or a commit."
            )
        raise RepoError(f"The repo {self.name} has no branch, tag or commit named {ref!r}.")

    def trees(self, commits: Sequence[str], paths: Sequence[str]) -> list[Tree]:
        """For each commit, those of the files that it has."""
        names = [f"{commit}:{path}" for commit in commits for path in paths]
        found = dict(zip(names, self._blobs(names), strict=True))
        for commit in commits:
            self._require_absent(commit, [path for path in paths if not found[f"{commit}:{path}"]])
        wanted = dict.fromkeys(blob for blob in found.values() if blob)
        contents = self.blobs(list(wanted))
        return [
            {path: contents[blob] for path in paths if (blob := found[f"{commit}:{path}"])}
            for commit in commits
        ]

    def paths_under(self, commit: str, folder: str) -> list[str]:
        listing = self._output("ls-tree", "-r", "-z", "--name-only", commit, "--", folder or ".")
        return [
            path for name in listing.split(b"\0") if name and (path := text(name)).isprintable()
        ]

    def blob_ids(self, commit: str) -> dict[str, str]:
        """By path, the id of each file of the commit. A submodule has that of its own commit."""
        listing = self._output("ls-tree", "-r", "-z", "--full-tree", commit)
        entries = (entry.split(b"\t", 1) for entry in listing.split(b"\0") if entry)
        named = ((name.decode(errors="surrogateescape"), facts) for facts, name in entries)
        return {path: text(facts.split()[2]) for path, facts in named if path.isprintable()}

    def blob_sizes(self, blobs: Sequence[str]) -> dict[str, int]:
        """In bytes, for those of the ids that are files' and that the repo has."""
        request = "".join(f"{blob}\n" for blob in blobs).encode()
        answers = text(self._output("cat-file", "--batch-check", stdin=request)).splitlines()
        found = map(str.split, answers)
        return {words[0]: int(words[2]) for words in found if words[1] == "blob"}

    def log(self, commit: str, paths: Sequence[str], count: int) -> list[Commit]:
        """The latest commits that touched the paths, newest first."""
        options = ["-z", "--no-show-signature", "--no-follow", "--encoding=UTF-8", f"-{count}"]
        output = self._output("log", *options, "--format=%H%n%ct%n%an%n%s", commit, "--", *paths)
        entries = (text(entry).split("\n", 3) for entry in output.split(b"\0") if entry)
        return [
            Commit(found, author[:200], subject[:200], int(time or 0))
            for found, time, author, subject in entries
        ]

    def count_commits(self, *, after: str, until: str) -> int:
        return int(self._output("rev-list", "--count", f"{after}..{until}", "--"))

    def shallow_commits(self) -> set[str]:
        """The commits whose parents a shallow clone lacks. They seem to have added every file."""
        try:
            return set(self._git_path("shallow").read_text().split())
        except FileNotFoundError:
            return set()
        except OSError as error:
            raise RepoError(f"The repo {self.name} cannot be read: {error}.") from None

    def working(self, paths: Sequence[str]) -> Tree:
        """Those of the files that the working tree has. A link out of it is not followed."""
        tree = {}
        for path in paths:
            try:
                real = (self.folder / path).resolve()
                if real.is_relative_to(self.folder) and real.is_file():
                    with real.open("rb") as file:
                        tree[path] = file.read(LIMIT_BYTES)
            except FileNotFoundError:
                continue
            except (OSError, RuntimeError) as error:
                raise RepoError(f"{path} in {self.name} cannot be read: {error}.") from None
        return tree

    @property
    def has_working_tree(self) -> bool:
        return (self.folder / ".git").exists()

    def _git_path(self, name: str) -> Path:
        return self.folder / os.fsdecode(self._output("rev-parse", "--git-path", name).strip())

    def _blobs(self, names: list[str]) -> list[str]:
        """Each name's blob, or nothing where it is absent, a folder, or a link out of the repo."""
        request = "".join(f"{name}\n" for name in names).encode()
        answers = BytesIO(
            self._output("cat-file", "--batch-check", "--follow-symlinks", stdin=request)
        )
        blobs = []
        for name in names:
            words = text(answers.readline()).split()
            if words[0] in ("symlink", "dangling", "loop", "notdir"):
                answers.read(int(words[1]) + 1)
            is_blob = words[1] == "blob" and words[-1].isdigit()
            if is_blob and int(words[2]) > LIMIT_BYTES:
                raise RepoError(f"{name.partition(':')[2]} is too large to be a config.")
            blobs.append(words[0] if is_blob else "")
        return blobs

    def _require_absent(self, commit: str, paths: list[str]) -> None:
        """Some versions of git call a file "missing" when it has only not been downloaded."""
        listing = self._output("ls-tree", "-z", commit, "--", *paths) if paths else b""
        for entry in listing.split(b"\0"):
            if entry.startswith(b"100") and text(entry.partition(b"\t")[2]) in paths:
                raise NotDownloaded(self.name)

    def blobs(self, blobs: list[str]) -> dict[str, bytes]:
        request = "".join(f"{blob}\n" for blob in blobs).encode()
        answers = BytesIO(self._output("cat-file", "--batch", stdin=request))
        return {blob: answers.read(int(answers.readline().split()[2]) + 1)[:-1] for blob in blobs}

    def _output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        answer = self._cached_git(arguments, stdin)
        is_incomplete = isinstance(answer, GitFailed) and answer.cause == Cause.INCOMPLETE
        if is_incomplete and any(self._git_path("objects/pack").glob("*.promisor")):
            raise NotDownloaded(self.name)
        if isinstance(answer, RepoError):
            raise self._unreadable(answer)
        return answer

    def _unreadable(self, cause: RepoError) -> RepoError:
        return RepoError(f"The repo {self.name} cannot be read; {cause}")

    def _git(self, arguments: tuple[str, ...], stdin: bytes) -> bytes | RepoError:
        """Git's output, or its error. The error is returned so that it is cached too."""
        # Without `--git-dir`, git would use a repo in a parent folder once this one is gone.
        git_dir = ".git" if self.has_working_tree else "."
        try:
            return git(
                self.folder, f"--git-dir={git_dir}", *arguments, stdin=stdin, variables=_OFFLINE
            )
        except RepoError as error:
            return error
