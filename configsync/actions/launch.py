"""What a restart runs, and how people read and edit it. No shell ever interprets any of it."""

import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runs import crypto, records
from runs.discovery.procfs import is_launch_variable
from runs.errors import TailboardError
from runs.masking import Masker
from runs.secrets import MASK
from runs.text import one_line

MAX_CHARACTERS = 20_000
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`$]|(?<!\S)~")
_CONTINUED_LINE = re.compile(r"('[^']*')|\\\n")


@dataclass(frozen=True, slots=True)
class Launch:
    arguments: list[str]
    folder: str
    variables: dict[str, str]
    # Standard output is appended to the first file, and standard error to the second.
    output: str
    error_output: str

    def seal(self) -> bytes:
        return crypto.encrypt(json.dumps(records.dump(Launch, self)).encode())

    @classmethod
    def unseal(cls, sealed: bytes | memoryview) -> "Launch":
        return records.load(cls, json.loads(crypto.decrypt(sealed)))


@dataclass(frozen=True, slots=True)
class LaunchText:
    """A launch as a form holds it. In an edit, None leaves that part as it is."""

    command: str | None = None
    folder: str | None = None
    # One `NAME=value` on each line.
    variables: str | None = None
    output: str | None = None
    # In an edit, variables to set while the others stay.
    more_variables: str | None = None


def as_text(launch: Launch, mask: Masker) -> LaunchText:
    variables = "\n".join(mask(f"{name}={value}") for name, value in launch.variables.items())
    command = shlex.join(_masked(launch.arguments, mask))
    return LaunchText(command, launch.folder, variables, launch.output)


def edited(launch: Launch, typed: LaunchText, mask: Masker) -> Launch:
    """A part that is typed as it was shown keeps its masked secrets."""
    shown = as_text(launch, mask)
    if (command := _changed(typed.command, shown.command, "command")) is not None:
        launch = replace(launch, arguments=_unmasked(_words(command), launch.arguments, mask))
    if (variables := _changed(typed.variables, shown.variables, "list of variables")) is not None:
        launch = replace(launch, variables=_variables(variables))
    if more := _changed(typed.more_variables, "", "list of variables"):
        launch = replace(launch, variables=launch.variables | _variables(more))
    if (folder := _changed(typed.folder, shown.folder, "folder")) is not None:
        launch = replace(launch, folder=folder)
    if output := _changed(typed.output, shown.output, "output file"):
        path = posixpath.join(launch.folder, output)
        launch = replace(launch, output=path, error_output=path)
    return launch


def check(launch: Launch) -> None:
    """Refuse a launch that cannot be right, whatever is on the host."""
    if not launch.arguments:
        raise TailboardError("The trainer's command is not known. An admin can type it in.")
    if not (launch.folder.startswith("/") and launch.folder.isprintable()):
        raise TailboardError(
            "The folder must be an absolute path, such as /workspace/project. An admin can type "
            "it in."
        )
    program = launch.arguments[0]
    if "=" in program or not program or program.startswith("-"):
        raise TailboardError(
            f"The command must start with a program, and {one_line(program.partition('=')[0], 80)} "
            "is none. Variables have a field of their own."
        )
    texts = [*launch.arguments, *launch.variables.values(), launch.output]
    if any("\ufffd" in text for text in texts):
        raise TailboardError(
            "The command holds bytes that are not UTF-8 text, so it cannot be run as it was. "
            "An admin can type it in."
        )


def _changed(typed: str | None, shown: str | None, noun: str) -> str | None:
    if typed is None:
        return None
    if len(typed) > MAX_CHARACTERS + len(shown or ""):
        raise TailboardError(f"Keep the {noun} to {MAX_CHARACTERS:,} characters.")
    typed = typed.replace("\r\n", "\n").strip()
    if typed == (shown or "").strip():
        return None
    if not "".join(typed.split()).isprintable():
        raise TailboardError(f"The {noun} must be plain text.")
    return typed


def _words(command: str) -> list[str]:
    command = _CONTINUED_LINE.sub(lambda found: found[1] or "", command)
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise TailboardError(f"The command cannot be read: {str(error).lower()}.") from None
    if found := _SHELL_SYNTAX.search(_QUOTED.sub("_", command)):
        raise TailboardError(
            f"No shell runs the command, so its `{found[0]}` would not work as in a terminal. "
            "Tailboard detaches the trainer and appends its output by itself. To use a shell, "
            "write `sh -c '…'`. To pass the character to the trainer, put it in quotes."
        )
    return words


def _variables(text: str) -> dict[str, str]:
    found = {}
    for line in filter(str.strip, text.split("\n")):
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        if not equals or not is_launch_variable(name.strip()):
            raise TailboardError(
                "Write each variable as NAME=value on a line of its own. Tailboard sets only those "
                "of Python, the GPUs and common libraries, such as PATH, CUDA_VISIBLE_DEVICES and "
                "OMP_NUM_THREADS. For any other, start the trainer from a script."
            )
        if "$" in value or MASK in value:
            raise TailboardError(f"Write the value of {name} in full: no shell expands it.")
        found[name.strip()] = re.sub(r"""^(['"])(.*)\1$""", r"\2", value.strip())
    return found


def _masked(words: Sequence[str], mask: Masker) -> list[str]:
    """A word is masked together with the flag before it, as in `--token abc`."""
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        flag = f"{before} " if re.fullmatch(r"--?[\w.-]+", before) else ""
        together = mask(flag + word)
        if flag and together.startswith(flag + MASK):
            shown.append(MASK)
        else:
            shown.append(together[len(flag) :] if together.startswith(flag) else mask(word))
    return shown


def _unmasked(typed: Sequence[str], original: Sequence[str], mask: Masker) -> list[str]:
    """Put back the secrets whose masks the edit left in place."""

    def places(words: Sequence[str]) -> list[tuple[str, str]]:
        pairs = zip(["", *words], words, strict=False)
        return [(before if word == MASK else "", word) for before, word in pairs]

    known = list(zip(places(_masked(original, mask)), original, strict=True))
    words = []
    for place, word in zip(places(typed), typed, strict=True):
        choices = {real for at, real in known if at == place} if MASK in word else {word}
        if len(choices) != 1:
            raise TailboardError(
                "Tailboard cannot tell which secret a mask in the edited command stands for. "
                "Type that argument in full."
            )
        words.append(choices.pop())
    return words
