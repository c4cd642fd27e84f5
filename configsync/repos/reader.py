"""Reads commits and the working tree of a repo on this machine's disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from io import BytesIO
from pathlib import Path

from configsync.repos.git import RepoError, git, text

# Well above the largest config, so that the parser is the one to name the limit.
LIMIT_BYTES = 8 * 1024 * 1024

Tree = dict[str, bytes]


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


class Reader:
    """One look at a repo. It remembers its answers, so runs that share a repo share the work."""

    def __init__(self, folder: Path, name: str, *, head: str = "HEAD") -> None:
        self.folder = folder
        self.name = name
        self._head = head
        self._answer = cache(self._git)

    def commit(self, ref: str) -> str:
        """The commit that a branch, a tag or an id names."""
        revision = self._head + ref[4:] if ref[:5] in ("HEAD", "HEAD~", "HEAD^") else ref
        answer = self._ask("cat-file", "--batch-check", stdin=f"{revision}^{{commit}}\n".encode())
        found, *rest = text(answer).split()
        if rest[:1] == ["commit"] and rest[-1].isdigit():
            return found
        if ref == "HEAD":
            raise RepoError(f"The repo {self.name} has no commit at HEAD. Commit, or give a ref.")
        raise RepoError(f"The repo {self.name} has no branch, tag or commit named {ref!r}.")

    def trees(self, commits: Sequence[str], paths: Sequence[str]) -> list[Tree]:
        """For each commit, those of the files that it has."""
        names = [f"{commit}:{path}" for commit in commits for path in paths]
        found = dict(zip(names, self._blobs(names), strict=True))
        wanted = dict.fromkeys(blob for blob in found.values() if blob)
        contents = self._contents(list(wanted))
        return [
            {path: contents[blob] for path in paths if (blob := found[f"{commit}:{path}"])}
            for commit in commits
        ]

    def paths_under(self, commit: str, folder: str) -> list[str]:
        listing = self._ask("ls-tree", "-r", "-z", "--name-only", commit, "--", folder or ".")
        return [
            path for name in listing.split(b"\0") if name and (path := text(name)).isprintable()
        ]

    def log(self, commit: str, paths: Sequence[str], count: int) -> list[Commit]:
        """The latest commits that touched the paths, newest first."""
        options = ["-z", "--no-show-signature", "--no-follow", "--encoding=UTF-8", f"-{count}"]
        output = self._ask("log", *options, "--format=%H%n%ct%n%an%n%s", commit, "--", *paths)
        entries = (text(entry).split("\n", 3) for entry in output.split(b"\0") if entry)
        return [
            Commit(found, author[:200], subject[:200], int(time or 0))
            for found, time, author, subject in entries
        ]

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

    def _blobs(self, names: list[str]) -> list[str]:
        """Each name's blob, or nothing where it is absent, a folder, or a link out of the repo."""
        request = "".join(f"{name}\n" for name in names).encode()
        answers = BytesIO(
            self._ask("cat-file", "--batch-check", "--follow-symlinks", stdin=request)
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

    def _contents(self, blobs: list[str]) -> dict[str, bytes]:
        request = "".join(f"{blob}\n" for blob in blobs).encode()
        answers = BytesIO(self._ask("cat-file", "--batch", stdin=request))
        return {blob: answers.read(int(answers.readline().split()[2]) + 1)[:-1] for blob in blobs}

    def _ask(self, *arguments: str, stdin: bytes = b"") -> bytes:
        answer = self._answer(arguments, stdin)
        if isinstance(answer, str):
            raise RepoError(answer)
        return answer

    def _git(self, arguments: tuple[str, ...], stdin: bytes) -> bytes | str:
        """Its output, or why it failed."""
        # Named outright, or git would go on to a repo in a parent folder once this one is gone.
        git_dir = ".git" if self.has_working_tree else "."
        try:
            return git(self.folder, f"--git-dir={git_dir}", *arguments, stdin=stdin)
        except RepoError as error:
            return f"The repo {self.name} cannot be read; {error}"
