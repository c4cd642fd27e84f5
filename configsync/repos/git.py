"""Runs git with the user's own credentials, with no terminal and a deadline."""

import os
import re
import signal
import subprocess
from pathlib import Path

from runs.errors import TailboardError
from runs.text import storable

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
    # A path is no pattern, and a URL is no command (`ext::`).
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
}
# Set when Tailboard is started from a git hook, and they would point git at another repo.
_INHERITED = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
}
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s']+")


class RepoError(TailboardError):
    """A repo, a ref or a file in it cannot be read."""


def git(folder: Path, *arguments: str, stdin: bytes = b"", timeout_seconds: float = 30) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        process = subprocess.Popen(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=inherited | _SETTINGS,
            # Without a terminal ssh cannot ask for a passphrase, and one signal ends both.
            start_new_session=True,
        )
    except FileNotFoundError:
        raise RepoError("git is not installed on the machine that runs Tailboard.") from None
    with process:
        try:
            output, complaint = process.communicate(stdin, timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise RepoError(f"git did not finish within {timeout_seconds:g} seconds.") from None
    if process.returncode:
        raise RepoError(_cause(text(complaint)))
    return output


def text(output: bytes) -> str:
    return storable(output.decode(errors="replace"))


def _cause(complaint: str) -> str:
    """The first lines name the cause, and later ones give general advice."""
    lines = [line.strip() for line in _CREDENTIALS.sub("", complaint).splitlines()]
    lines = [line for line in lines if line and not line.startswith(("hint:", "Warning:"))]
    last = next((n for n, line in enumerate(lines) if line.startswith("fatal:")), 0)
    said = " ".join(line.removeprefix("fatal: ") for line in lines[: last + 1])
    return f"git says: {said[:500].rstrip('.')}."
