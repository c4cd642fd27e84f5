"""The instance that is recorded, with the servers and folders that the scenario's parts share."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import platformdirs

from tests import bootstrap
from tests.stack.instance import Instance
from tests.stack.providers import RunPod
from tests.stack.wait import until


class Recording(ExitStack):
    """All that the instance sees lies in `folder`, so the backup names no other place."""

    def __init__(self, children, folder):
        super().__init__()
        self.children, self.folder = children, folder
        self.runpod = self.enter_context(RunPod())
        # Nothing listens on this port, so the messages that are sent to it wait.
        closed = self.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        self.closed_port = closed.getsockname()[1]

        self.home, self.programs = folder / "home", folder / "python"
        (self.home / ".ssh").mkdir(parents=True)
        self.programs.mkdir()
        (self.programs / "python").symlink_to(sys.executable)
        self.path = f"{self.programs}:{os.defpath}"
        settings = {
            "HOME": str(self.home),
            "XDG_CACHE_HOME": platformdirs.user_cache_dir(),
            "TAILBOARD_RUNPOD_URL": self.runpod.url,
        }
        self.instance = Instance(children, bootstrap.ROOT, env=settings, data=folder / "data")
        self.callback(self.instance.stop)
        self.instance.start()
        self.operator = self.instance.api_as("operator")

    def run_process(self, command, folder):
        process = subprocess.Popen(command, cwd=folder, env={"PATH": self.path})
        self.enter_context(process)
        self.callback(process.kill)

    def send(self, method, route, client=None, /, **body):
        reply = (client or self.instance.api).request(method, route, json=body)
        assert reply.is_success, f"{method} {route}: {reply.text}"
        return reply.json() if reply.content else None

    def get(self, route):
        reply = self.instance.api.get(route)
        assert reply.is_success, f"{route}: {reply.text}"
        return reply.json()

    def until(self, route, condition):
        """Return the route's reply, once the condition holds for it."""

        def reply():
            found = self.get(route)
            assert condition(found), f"{route}: {found}"
            return found

        return until(reply, 120)
