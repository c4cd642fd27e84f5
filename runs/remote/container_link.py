"""A shell in a container, opened by this machine's `kubectl` or `docker`."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from typing import Any

from runs.remote import commands
from runs.remote.containers import ContainerLine, is_valid
from runs.remote.faults import Cause, ConnectError, said
from runs.remote.link import ShellStream
from runs.remote.piped import PipedProgram

_TIMEOUT_SECONDS = 20
_MAX_NAMED_PODS = 3


class ContainerLink:
    def __init__(self, line: ContainerLine) -> None:
        """The line must name its pod: see `find_pod`."""
        _require_program(line)
        self.name = line.name
        self._line = line
        self._program: PipedProgram | None = None

    def open_shell(self, *, terminal: bool) -> ShellStream:
        separator = ["--"] if self._line.program == "kubectl" else []
        self._program = PipedProgram([*self._line.arguments("-i"), *separator, "sh"])
        return self._program.socket

    def why_no_shell(self, printed: str, *, terminal: bool) -> ConnectError:
        problem = f"`{self._line.program}` opened no shell in {self.name}{said(printed)}"
        return ConnectError(Cause.NO_CONTAINER, problem)

    def close(self) -> None:
        if self._program:
            self._program.close()


def with_defaults(line: ContainerLine) -> ContainerLine:
    """The line with the context and namespace that it means now, which people switch at will.

    Where there is no context, as inside a cluster, the line stays as it is.
    """
    _require_program(line)
    context, namespace = line.context, line.namespace
    if line.program == "docker" and not context:
        result = commands.run_program(["docker", "context", "show"], _TIMEOUT_SECONDS)
        context = "" if result.status else result.output.strip()
    elif line.program == "kubectl" and not (context and namespace):
        with suppress(ConnectError, LookupError, TypeError):
            current = _ask_kubectl(line, "config", "view", "--minify")["contexts"][0]
            context = context or current["name"]
            namespace = namespace or current["context"].get("namespace") or "default"
    if not is_valid("context", context):
        return line
    return replace(line, context=context, namespace=namespace)


def find_pod(line: ContainerLine) -> ContainerLine:
    """The line with the name of the one running pod that has its label, if it has a label."""
    if not line.label:
        return line
    _require_program(line)
    running = "--field-selector=status.phase=Running"
    pods = _ask_kubectl(line, "get", "pods", "-l", line.label, running).get("items") or []
    # A pod that is being deleted still counts as running.
    names = [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    if not names:
        raise ConnectError(Cause.NO_POD, f"No running pod has the label {line.label}")
    if len(names) > 1:
        some = ", ".join(sorted(names)[:_MAX_NAMED_PODS])
        problem = f"{len(names)} running pods have the label {line.label}, such as {some}"
        raise ConnectError(Cause.SEVERAL_PODS, problem)
    return replace(line, name=names[0], label="")


def _ask_kubectl(line: ContainerLine, *words: str) -> dict[str, Any]:
    arguments = ["kubectl", *words, *line.scope(), "-o", "json"]
    result = commands.run_program(arguments, _TIMEOUT_SECONDS)
    # Warnings may come before and after it.
    start = f"\n{result.output}".find("\n{")
    if not result.status and start >= 0:
        with suppress(ValueError):
            return dict(json.JSONDecoder().raw_decode(result.output, start)[0])
    detail = said(result.output.strip().rpartition("\n")[2]) if result.status else ""
    problem = f"`kubectl {words[0]} {words[1]}` gave no whole answer{detail}"
    raise ConnectError(Cause.NO_CONTAINER, problem)


def _require_program(line: ContainerLine) -> None:
    if not shutil.which(line.program):
        problem = f"This host needs `{line.program}`, which Tailboard cannot find"
        raise ConnectError(Cause.NO_CLIENT, problem)
