"""Runs git with the user's own credentials, with no terminal and a deadline."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from configsync.repos import failures
from runs.errors import TailboardError
from runs.text import sanitize

# This is the first version of git with `--config-env`.
LEAST_VERSION = (2, 31)

_SETTINGS = {
    "LC_ALL": "C",
    # Nobody is there to answer a question.
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    # Reading must not write to the user's repo.
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    # Git must not treat a path as a pattern, or a URL as a command (`ext::`).
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
}
# These are set when Tailboard is started from a git hook, and would point git at another repo.
_INHERITED = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
}


class RepoError(TailboardError):
    """A repo, a ref or a file in it cannot be read."""


class GitTimedOut(RepoError):
    """Git was stopped at its deadline."""


class GitFailed(RepoError):
    def __init__(self, message: str, cause: failures.Cause | None) -> None:
        super().__init__(message, cause)
        self.cause = cause

    def __str__(self) -> str:
        return str(self.args[0])


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    timeout_seconds: float = 30,
    variables: Mapping[str, str] | None = None,
    secret: str = "",
) -> bytes:
    """`variables` are added to its environment, and `secret` is kept out of any error."""
    inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        process = subprocess.Popen(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, **_SETTINGS, **(variables or {})},
            # Without a terminal ssh cannot ask for a passphrase, and one signal ends both.
            start_new_session=True,
        )
    except FileNotFoundError:
        raise RepoError("git is not installed on the machine that runs Tailboard.") from None
    with process:
        try:
            output, stderr = process.communicate(stdin, timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise GitTimedOut(f"git did not finish within {timeout_seconds:g} seconds.") from None
    if process.returncode:
        raise GitFailed(*failures.explain(text(stderr), secret))
    return output


@cache
def check_version() -> None:
    """Only a success is remembered, so an upgrade of git needs no restart."""
    found = re.search(r"(\d+)\.(\d+)", text(git(Path("/"), "version")))
    if found and (int(found[1]), int(found[2])) < LEAST_VERSION:
        raise RepoError(
            f"fetching needs git {'.'.join(map(str, LEAST_VERSION))} or later, and the machine "
            f"that runs Tailboard has {found[0]}. Upgrade git there, or give the folder of a clone."
        )


def text(output: bytes) -> str:
    return sanitize(output.decode(errors="replace"))
