"""The shells of one connection to a host: as many as there have been requests at once.

So a slow command holds up no poll. A shell that is lost is replaced, but only on the same machine.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from runs.remote.files import HostError
from runs.remote.shell.replies import Request, Result
from runs.remote.shell.session import Shell, ShellLost

_ATTEMPTS = 3
# A proxy may have dropped a shell that has been idle for longer.
TRUSTED_IDLE_SECONDS = 2
# How long to share the open shells after another was refused, since sites ban repeated tries.
_REFUSED_SECONDS = 60


class ShellPool:
    def __init__(self, open_shell: Callable[[], Shell]) -> None:
        self._open_shell = open_shell
        first = open_shell()
        self.name, self.machine = first.name, first.machine
        self._idle = [first]
        self._busy: set[Shell] = set()
        self._changed = threading.Condition()
        self._refused_until = 0.0
        self._is_closed = False

    def read(self, commands: Sequence[bytes]) -> list[Result]:
        """Run commands that change nothing, in one round trip. A damaged reply is asked again."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(ShellLost), self._borrowed() as shell:
                return shell.ask(Request(commands))
        with self._borrowed() as shell:
            return shell.ask(Request(commands))

    def change(self, command: bytes, extra_seconds: float = 0) -> Result:
        """Run a command at most once. After a `HostError`, it may or may not have run."""
        request = Request([command], is_repeatable=False)
        while True:
            with self._borrowed() as shell:
                if time.monotonic() - shell.answered_at > TRUSTED_IDLE_SECONDS:
                    try:
                        shell.ask(Request([b"true"]))
                    except ShellLost:
                        continue
                return shell.ask(request, extra_seconds)[0]

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            idle, self._idle, busy = self._idle, [], self._busy.copy()
            self._changed.notify_all()
        for shell in idle:
            shell.leave()
        for shell in busy:
            shell.close()

    @contextmanager
    def _borrowed(self) -> Iterator[Shell]:
        shell = self._take()
        try:
            yield shell
        except ShellLost:
            # The others are likely to have gone the same way.
            with self._changed:
                stale, self._idle = self._idle, []
            for other in stale:
                other.close()
            raise
        except BaseException:
            self.close()
            raise
        finally:
            with self._changed:
                self._busy.discard(shell)
                if not shell.is_closed:
                    self._idle.append(shell)
                self._changed.notify_all()

    def _take(self) -> Shell:
        while True:
            with self._changed:
                while self._busy and not self._idle and time.monotonic() < self._refused_until:
                    self._changed.wait()
                if self._is_closed:
                    raise HostError(f"The connection to {self.name} was lost.")
                if self._idle:
                    self._busy.add(shell := self._idle.pop())
                    return shell
            self._add_shell()

    def _add_shell(self) -> None:
        try:
            shell = self._open_shell()
            if shell.machine != self.machine:
                shell.leave()
                raise HostError(f"{self.name} has restarted, or is now another machine.")
        except HostError:
            with self._changed:
                if not (self._busy or self._idle):
                    raise
                self._refused_until = time.monotonic() + _REFUSED_SECONDS
            return
        with self._changed:
            if not self._is_closed:
                self._idle.append(shell)
                return
        shell.leave()
