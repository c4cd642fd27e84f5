"""A `kubectl exec` or `docker exec` line. It is parsed, and never run as it was typed."""

import getopt
import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath

from runs.errors import TailboardError
from runs.remote.line import split_words

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}"
# These become a program's arguments, so none may look like an option.
_VALUES = {
    "context": r"[^\s-].{0,252}",
    "namespace": _NAME,
    "name": _NAME,
    "container": _NAME,
    "label": r"[A-Za-z0-9!][A-Za-z0-9_./=!,() -]{0,999}",
    "user": r"\w[\w.-]{0,99}(:\w[\w.-]{0,99})?",
}
# By option: the field that it sets. The others that are known concern a person's terminal.
_KUBECTL_FIELDS = {
    "--context": "context",
    **dict.fromkeys(("-n", "--namespace"), "namespace"),
    **dict.fromkeys(("-c", "--container"), "container"),
    **dict.fromkeys(("-l", "--selector"), "label"),
}
_KUBECTL_OPTIONS = ["context=", "namespace=", "container=", "selector=", "stdin", "tty", "quiet"]
_DOCKER_FIELDS = {"-c": "context", "--context": "context", "-u": "user", "--user": "user"}
_SHELL = re.compile(r"(\S*/)?(ba|a|da|z|fi)?sh( (-[il]+|--login))*")
_FORMS = {
    "kubectl": "kubectl exec [--context CONTEXT] [-n NAMESPACE] POD [-c CONTAINER]",
    "docker": "docker [--context CONTEXT] exec [-u USER] CONTAINER",
}


@dataclass(frozen=True, slots=True)
class ContainerLine:
    # `kubectl` or `docker`.
    program: str
    # Of the pod, or of Docker's container. Empty where `label` names the pod.
    name: str = ""
    label: str = ""
    context: str = ""
    namespace: str = ""
    # Within the pod.
    container: str = ""
    user: str = ""

    def scope(self) -> list[str]:
        """The options that choose the cluster and the namespace, or Docker's engine."""
        return [*_option("--context", self.context), *_option("-n", self.namespace)]

    def arguments(self, *options: str) -> list[str]:
        """Up to the command that is to run in the container."""
        if self.program == "docker":
            return ["docker", *self.scope(), "exec", *options, *_option("-u", self.user), self.name]
        pod = _option("-l", self.label) or [self.name]
        return ["kubectl", "exec", *options, *self.scope(), *pod, *_option("-c", self.container)]

    def __str__(self) -> str:
        return shlex.join(self.arguments())


def program_of(text: str) -> str:
    """`kubectl` or `docker`, or empty for an ssh line. One word alone is an SSH alias."""
    words = split_words(text)
    if words[:1] == ["sudo"] and len(words) > 1 and _program(words[1]):
        raise TailboardError(
            f"Tailboard does not use sudo: let the account that runs Tailboard use {words[1]}, "
            "and remove sudo from the line."
        )
    if words[:2] in (["docker", "compose"], ["docker-compose", "exec"]):
        raise TailboardError(
            "Tailboard does not use Compose. Find the container's name with `docker compose ps`, "
            "and write the line as `docker exec CONTAINER`."
        )
    if words[:1] in (["podman"], ["nerdctl"], ["oc"]) and "exec" in words:
        raise TailboardError(
            f"Tailboard reaches containers with kubectl or docker, and not {words[0]}."
        )
    return _program(words[0]) if len(words) > 1 else ""


def parse(text: str) -> ContainerLine:
    program = program_of(text)
    if not program:
        raise TailboardError(f"{text[:200]!r} is not a kubectl or docker line.")
    words = split_words(text)[1:]
    try:
        fields, rest = _kubectl(words) if program == "kubectl" else _docker(words)
    except getopt.GetoptError as error:
        raise _unusable(program, error.msg) from None
    if rest and not _SHELL.fullmatch(" ".join(rest)):
        raise _unusable(program, f"Tailboard starts its own shell, so remove {shlex.join(rest)!r}")
    for field, value in fields.items():
        if not is_valid(field, value):
            raise TailboardError(f"{value[:200]!r} is not a valid {field} for {program}.")
    return ContainerLine(program, **fields)


def is_valid(field: str, value: str) -> bool:
    return re.fullmatch(_VALUES[field], value) is not None


def _kubectl(words: list[str]) -> tuple[dict[str, str], list[str]]:
    end = words.index("--") if "--" in words else len(words)
    options, rest = getopt.gnu_getopt(words[:end], "n:c:l:itq", _KUBECTL_OPTIONS)
    fields = _fields(options, _KUBECTL_FIELDS)
    if rest[:1] != ["exec"]:
        raise _unusable("kubectl", "it must be an exec command")
    del rest[0]
    if "label" in fields and rest and not _SHELL.fullmatch(rest[0]):
        raise _unusable("kubectl", "it names both a pod and a label")
    if "label" not in fields:
        if not rest:
            raise _unusable("kubectl", "it names no pod, and no label with -l")
        kind, _, fields["name"] = rest.pop(0).rpartition("/")
        if kind.lower() not in ("", "po", "pod", "pods"):
            raise TailboardError(
                f"kubectl would pick any one pod of this {kind[:50]}. Name the pod, or a label "
                "that only it has, as in `kubectl exec -l app=trainer`."
            )
    return fields, [*rest, *words[end + 1 :]]


def _docker(words: list[str]) -> tuple[dict[str, str], list[str]]:
    before, rest = getopt.getopt(words, "c:", ["context="])
    if rest[:1] == ["container"]:
        del rest[0]
    if rest[:1] != ["exec"]:
        raise _unusable("docker", "it must be an exec command")
    after, rest = getopt.getopt(rest[1:], "u:w:it", ["user=", "workdir=", "interactive", "tty"])
    if not rest:
        raise _unusable("docker", "it names no container")
    return {**_fields([*before, *after], _DOCKER_FIELDS), "name": rest[0]}, rest[1:]


def _fields(options: list[tuple[str, str]], names: dict[str, str]) -> dict[str, str]:
    # Both programs also take `-n=VALUE`.
    return {names[flag]: value.removeprefix("=") for flag, value in options if flag in names}


def _option(flag: str, value: str) -> list[str]:
    return [flag, value] if value else []


def _program(word: str) -> str:
    name = PurePath(word).name.lower().removesuffix(".exe")
    return name if name in _FORMS else ""


def _unusable(program: str, reason: str) -> TailboardError:
    return TailboardError(
        f"The {program} line cannot be used: {reason}. Write it as `{_FORMS[program]}`."
    )
