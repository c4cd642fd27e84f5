"""A connection that reads, and refuses all that could change the host."""

from typing import Any, NoReturn

from runs.remote.files import CommandResult, Files, HostError


class ReadOnlyCommand(str):
    """A command that changes nothing on the host. Any other command is taken to change it."""


class ReadOnlyFiles:
    def __init__(self, files: Files, reason: str) -> None:
        """`reason` is the message of the `HostError` with which a change is refused."""
        self._files = files
        self._reason = reason

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    def run(self, command: str, *, timeout_seconds: float = 30) -> CommandResult:
        if not isinstance(command, ReadOnlyCommand):
            self._refuse()
        return self._files.run(command, timeout_seconds=timeout_seconds)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise HostError(self._reason)

    create = replace = remove = _refuse
