"""Reads a git clone on a host, without writing to it or running any program that it names.

A clone's config can name hooks, a file monitor, filters and diff programs. So only commands that
read objects, refs or the index are run here, and none that compares the working tree: `status`
and `diff` run filters, and may rewrite the index.
"""

import binascii
import posixpath
import re
import shlex
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runs.errors import TailboardError
from runs.remote import commands
from runs.remote.files import Files
from runs.remote.read_only import ReadOnlyCommand
from runs.remote.restricted import Folders, folder_holding
from runs.secrets import mask_secrets
from runs.text import sanitize

TIMEOUT_SECONDS = 20
LIMIT_BYTES = 16 << 20

# A command's output is cut at 1 MiB, and base64 adds a third.
_PAGE_BYTES = 700_000
# Linux limits one argument to 128 KiB, and quoting can make a command several times longer.
_INPUT_CHARACTERS = 20_000
_NOT_FOUND = 127
_END = "tailboard-errors:"
_SETUP = (
    "unset GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_NAMESPACE; "
    "export LC_ALL=C GIT_OPTIONAL_LOCKS=0 GIT_LITERAL_PATHSPECS=1 "
    # A partial clone would download what it lacks.
    "GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL= "
    "GIT_TRACE=0 GIT_TRACE2=0 GIT_TRACE2_EVENT=0 GIT_TRACE2_PERF=0; "
    'git() { command git --no-pager -c core.fsmonitor= -c core.hooksPath=/dev/null "$@"; }'
)
_CREDENTIALS = re.compile(r"(?i)^(https?://)[^/]*@|^([a-z+]+://[^/:@]*):[^/]*(@)")


class CloneError(TailboardError):
    """The host answered, but the clone cannot be read. The message says why."""


class NoClone(CloneError):
    """The folder is in no git clone."""


@dataclass(frozen=True, slots=True)
class Clone:
    # The top folder, with links resolved.
    root: str
    # Empty before the first commit.
    commit: str
    # Empty where HEAD is detached.
    branch: str
    # The URL of the branch's remote, else of `origin`, else of the first, without credentials.
    remote: str


class HostGit:
    """Runs git in one folder of a host. Raises `CloneError`, or `HostError` if the host is lost."""

    def __init__(self, files: Files, folder: str, *, is_top: bool = True) -> None:
        """Unless `is_top` is false, git looks for no clone above the folder."""
        self.files = files
        self._ceiling = posixpath.dirname(folder) if is_top else ""
        self.folder = folder

    def output(self, *arguments: str, lines: Sequence[str] = ()) -> bytes:
        """What `git ARGUMENTS` prints. It must answer each of the input `lines` by itself."""
        return self.script(shlex.join(["git", *arguments]), lines=lines)

    def script(self, script: str, *, lines: Sequence[str] = ()) -> bytes:
        """As `output`, for a shell script in which `git` is made safe. It may run several times."""
        if lines:
            return b"".join(
                self.script(f"printf '%s\\n' {shlex.join(batch)} | {script}")
                for batch in _batches(lines)
            )
        output = b""
        while True:
            page = self._page(script, len(output))
            output += page
            if len(page) < _PAGE_BYTES:
                return output
            if len(output) > LIMIT_BYTES:
                raise CloneError(f"The git clone in {self.folder} is too large to be read.")

    def _page(self, script: str, offset: int) -> bytes:
        """A command's output is text, mixed with its errors, so the bytes travel as base64."""
        steps = (
            f"export GIT_CEILING_DIRECTORIES={shlex.quote(self._ceiling)}; "
            f"cd -- {shlex.quote(self.folder)} && {{ {script}; }}"
        )
        cut = f"tail -c +{offset + 1} | head -c {_PAGE_BYTES} | base64"
        command = ReadOnlyCommand(
            f'{_SETUP}; exec 3>&1; errors=$({{ {{ ({steps}); echo " $?" >&2; }} | {cut} >&3; }} '
            f"2>&1) && printf '{_END}%s' \"$errors\""
        )
        result = self.files.run(command, timeout_seconds=TIMEOUT_SECONDS)
        if result.status == commands.TIMED_OUT:
            raise CloneError(f"git did not finish within {TIMEOUT_SECONDS} s in {self.folder}.")
        encoded, ended, errors = result.output.partition(_END)
        try:
            page = b64decode(encoded) if ended else None
        except binascii.Error:
            page = None
        if page is None:
            raise CloneError("The host does not run shell commands, which reading a clone needs.")
        message, _, status = errors.rpartition(" ")
        # A full page ends the script early, by closing its pipe.
        if status != "0" and len(page) < _PAGE_BYTES:
            raise self._failure(message, status)
        return page

    def _failure(self, message: str, status: str) -> CloneError:
        if status == str(_NOT_FOUND) and "git" in message:
            return CloneError("git is not installed on the host.")
        if "not a git repository" in message or "must be run in a work tree" in message:
            return NoClone(f"{self.folder} is not in a git clone.")
        if "dubious ownership" in message or "unsafe repository" in message:
            return CloneError(
                f"git refuses to read the clone in {self.folder}, because another user owns it. "
                "To allow it, add the clone to git's safe.directory setting on the host."
            )
        said = mask_secrets(" ".join(message.split()))[:300] or f"it exited with status {status}"
        return CloneError(f"The git clone in {self.folder} cannot be read: {said}")


def find_clone(files: Files, folder: str, *, within: Folders = ()) -> Clone:
    """The clone that holds an absolute folder. With `within`, all of it must lie in those."""
    answer = HostGit(files, folder, is_top=False).script(
        'top=$(git rev-parse --show-toplevel) && cd "$top" && pwd -P && '
        '(cd "$(git rev-parse --git-dir)" && pwd -P) && '
        '(cd "$(git rev-parse --git-common-dir)" && pwd -P) && '
        "branch=$(git symbolic-ref -q --short HEAD || :) && "
        'printf \'%s\\n\' "$(git rev-parse -q --verify HEAD)" "$branch" '
        '"$(git config "branch.$branch.remote")" && '
        "{ git config --get-regexp '^remote[.].*[.]url$' || :; }"
    )
    lines = sanitize(answer.decode(errors="replace")).split("\n")
    root, git_folder, common_folder, commit, branch, upstream, *settings = lines
    if not re.fullmatch(r"[0-9a-f]{40,64}|", commit):
        raise CloneError(f"The path of the git clone around {folder} has a line break in it.")
    if within:
        _require_within(HostGit(files, root), [root, git_folder, common_folder], within)
    urls = dict(setting.partition(" ")[::2] for setting in settings if setting)
    names = [f"remote.{upstream}.url", "remote.origin.url", *urls]
    remote = next((urls[name] for name in names if name in urls), "")
    return Clone(root, commit, branch, _CREDENTIALS.sub(r"\1\2\3", remote).partition("?")[0])


def path_in_clone(clone: Clone, resolved_path: str) -> str | None:
    """The path from the clone's top, or None for a file outside the clone."""
    inside = folder_holding(resolved_path, [clone.root])
    return posixpath.relpath(resolved_path, clone.root) if inside else None


def _require_within(git: HostGit, folders: list[str], within: Folders) -> None:
    """Git follows links and `alternates` to other repos' objects, which a grant does not cover."""
    objects = shlex.quote(f"{folders[-1]}/objects")
    if not all(folder_holding(each, within) for each in folders) or git.script(
        f"find {objects} -type l -o -name alternates -size +0"
    ):
        raise CloneError(
            "Tailboard does not read this git clone, because part of it lies outside the granted "
            f"folder {' and '.join(within)}."
        )


def _batches(lines: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for line in lines:
        if batch and size + len(line) > _INPUT_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line) + 3
    yield batch
