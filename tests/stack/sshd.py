import contextlib
import signal

import psutil

from dashboard.demo.sshd import SshServer
from dashboard.local import ports


class Sshd(SshServer):
    """A running server, and the things that go wrong with one."""

    def __init__(self, children, folder, extra_config=""):
        super().__init__(folder, extra_config)
        self._child = children.start(self.program())
        self._child.wait_until_ready()

    def start(self):
        if not self._child.is_running():
            self._child.start()
            self._child.wait_until_ready()

    def stop(self):
        """End the server and every connection to it."""
        self._child.stop()

    def drop_connections(self):
        self._signal(self.processes()[1:], signal.SIGKILL)

    def freeze(self):
        """Keep every connection open, and answer nothing."""
        self._signal(self.processes(), signal.SIGSTOP)

    def thaw(self):
        self._signal(self.processes(), signal.SIGCONT)

    def rekey(self, *, new_port=False):
        """Come back with another host key, as a restarted pod does."""
        self.stop()
        self.make_host_key()
        if new_port:
            self.port = ports.free_port()
        self.start()

    def processes(self):
        listener = psutil.Process(self._child.process.pid)
        return [listener, *listener.children(recursive=True)]

    def _signal(self, processes, number):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
