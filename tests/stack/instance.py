import os
import signal
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from dashboard.data_folder import DataFolder
from dashboard.local import ports, reaper
from dashboard.local.supervisor import Program
from tests.stack.wait import until

TAILBOARD = Path(sys.executable).with_name("tailboard")
START_SECONDS = 240


class Instance:
    """A real `tailboard up` on a data folder of its own. `env` adds to its environment."""

    def __init__(self, children, folder, smtp=None, env=None, data=None):
        self.smtp = smtp
        self.data = data or folder / "data"
        self.port = ports.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {**os.environ, "TAILBOARD_DATA": str(self.data)}
        self.env |= {"TAILBOARD_EMAIL_URL": smtp.url} if smtp else {}
        self.env |= env or {}
        self._children = children
        self._log = folder / "output.log"
        self._up = None
        self._users = set()
        self._tokens = {}

    def start(self, command="up", cwd="/"):
        self._log.write_text("")
        self._up = self._children.start(
            Program(
                "tailboard",
                [TAILBOARD, command, "--port", str(self.port)],
                log=self._log,
                popen_options={"env": self.env, "cwd": cwd},
            )
        )
        until(lambda: not self._up.is_running() or self._is_open(), START_SECONDS)
        assert self._up.is_running(), self.output
        return self

    def stop(self):
        """Stop it as SIGTERM does, and return its exit status."""
        if self._up is None:
            return None
        if self._up.is_running():
            reaper.end({self._up.process.pid: signal.SIGTERM}, grace_seconds=60)
        return self._up.process.wait()

    @property
    def output(self):
        """All that it has printed since it started."""
        return self._log.read_text(errors="replace")

    @property
    def process(self):
        return psutil.Process(self._up.process.pid)

    def child(self, name):
        """The `psutil.Process` of postgres, redis, web, follow, backfill, default or beat."""
        return until(lambda: self._find(name), message=f"a running {name}")

    def is_healthy(self):
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False, timeout=30).is_success
        except httpx.TransportError:
            return False

    def cli(self, *arguments, check=True, **options):
        """Run a command. With `check`, it must exit 0."""
        command = [TAILBOARD, *map(str, arguments)]
        options = {"env": self.env, "stdin": subprocess.DEVNULL, **options}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    @cached_property
    def api(self):
        """The owner's client, with paths relative to /api/v1."""
        return self._client(DataFolder(self.data).owner_token.read_text().strip())

    def api_as(self, role):
        return self._client(self.token(role))

    def token(self, role):
        """A token of the user who is named after `role`, and mailed at role@example.test."""
        if role not in self._tokens:
            self._ensure_user(role)
            self._tokens[role] = self.cli("token", role).stdout.strip()
        return self._tokens[role]

    def sign_in_link(self, role):
        """An unused one-time link of the user who is named after `role`."""
        self._ensure_user(role)
        return self.api.post(f"/users/{role}/link").raise_for_status().json()["link"]

    def _is_open(self):
        return "running at" in self.output and self.is_healthy()

    def _ensure_user(self, role):
        # The API is used, since a command on the server takes seconds to load.
        if role not in self._users:
            user = {"name": role, "role": role, "email": f"{role}@example.test"}
            self.api.post("/users", json=user).raise_for_status()
            self._users.add(role)

    def _client(self, token):
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
            timeout=60,
            # A web server that a test kills must not break a later request.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def _find(self, name):
        for child in self.process.children():
            try:
                command = child.cmdline()
                program = child.name().removesuffix("-server").replace("valkey", "redis")
            except psutil.Error:
                continue
            # A forked service has the name, and any other has it in its command.
            is_service = "dashboard.local.services" in command and name in command
            if (is_service or program == name) and reaper.is_alive(child):
                return child
        return None
