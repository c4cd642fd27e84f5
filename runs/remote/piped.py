"""A program on this machine that carries a connection on its standard input and output."""

import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from runs.remote import commands
from runs.remote.link import TERMINAL_TYPE


class PipedProgram:
    def __init__(self, arguments: Sequence[str], *, errors: IO[bytes] | None = None) -> None:
        """Without `errors`, the program's errors come with its output."""
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                arguments,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors or theirs.fileno(),
                env=commands.environment() | {"TERM": TERMINAL_TYPE},
                start_new_session=True,
            )

    def close(self) -> None:
        if self.process.poll() is None:
            # The whole group, to end a ProxyCommand too.
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        # A master holds the other end, so the death of our `ssh` alone releases no reader.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
