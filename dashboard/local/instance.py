"""A whole instance on one machine: started in order, kept running, and stopped in order."""

import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from redis import RedisError

from dashboard import data_folder, environment
from dashboard.data_folder import DataFolder, naming_system_errors, write_private
from dashboard.local import forking, ports, servers
from dashboard.local.bootstrap import load_django, prepare_owner_access
from dashboard.local.supervisor import PYTHON, Child, Children, Program, stop_together
from dashboard.system import broker, errors, heartbeats
from runs.errors import TailboardError
from tailboard.local_instance import read_text

logger = logging.getLogger(__name__)

_START_SECONDS = 180
_LONGEST_PAUSE_SECONDS = 15
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True)
class Instance:
    url: str
    # The owner's one-time link, while the owner has no password.
    sign_in_link: str
    children: Children
    services: list[Child]

    def open(self, greet: Callable[[], None]) -> None:
        """Print the greeting once pages answer, then start the scheduler.

        /healthz waits for the scheduler, so a script that polls it finds the greeting printed.
        """
        deadline = time.monotonic() + _START_SECONDS
        web = urlsplit(self.url)
        while not (ports.answers(web.port or 0, web.hostname) and _workers_have_reported()):
            for service in self.services:
                if not service.is_running():
                    name = service.program.name
                    raise TailboardError(f"{name} did not start: {service.last_log_line()}")
            if time.monotonic() > deadline:
                # Go on, because the pages show a banner that names the missing services.
                logger.error("Not every service has started after %d s.", _START_SECONDS)
                break
            time.sleep(0.1)
        greet()
        self.services.append(self.children.start(_service("beat")))

    def supervise(self) -> None:
        """Restart each child that exits. One that keeps exiting waits longer each time."""
        pauses: dict[Child, float] = {}
        due_at: dict[Child, float] = {}
        while True:
            for child in self.children.started:
                now = time.monotonic()
                if child.is_running() or not child.program.is_restarted:
                    continue
                if child not in due_at:
                    steady = now - child.started_at > 2 * _LONGEST_PAUSE_SECONDS
                    pause = 0 if steady else pauses.get(child, 0)
                    pauses[child] = min(2 * pause + 0.5, _LONGEST_PAUSE_SECONDS)
                    due_at[child] = now + pause
                    _log_exit(child)
                if now >= due_at[child]:
                    del due_at[child]
                    _restart(child)
            time.sleep(0.5)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Leave the block on Ctrl-C or SIGTERM, and let no later signal cut the stopping short."""

    def stop(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        with suppress(OSError):
            os.write(sys.stderr.fileno(), b"\nStopping\n")
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def started(bind: str, port: int, *, throwaway: Path | None = None) -> Iterator[Instance]:
    with naming_system_errors(), ExitStack() as stack:
        servers.prepare_folder()
        os.umask(0o077)
        folder = environment.read().folder
        # Wait a moment, because a command that checks this lock holds it for an instant.
        if not stack.enter_context(data_folder.hold_lock(folder.instance_lock, wait_seconds=1)):
            raise TailboardError(
                f"Tailboard is already running on {folder.path}, at {read_text(folder.address)}."
            )
        # Before the port is claimed, since a killed instance's web server may still hold it.
        servers.end_leftovers(folder)
        listener = stack.enter_context(ports.claim(bind, port))
        url = publish_address(folder, listener)
        children = stack.enter_context(servers.running(throwaway=throwaway))
        link = _prepare_database(folder)
        stack.enter_context(data_folder.hold_lock(folder.ready_lock, wait_seconds=5))
        services: list[Child] = []
        # Workers stop first, while they can still give up their leases.
        stack.callback(stop_together, services)
        services.append(children.start(_service("web", listener.fileno())))
        services.extend(children.start(_service(queue)) for queue in heartbeats.QUEUES)
        yield Instance(url, link, children, services)


def publish_address(folder: DataFolder, listener: socket.socket) -> str:
    url = ports.url_of(listener)
    if read_text(folder.address) != url:
        write_private(folder.address, url)
    return url


def _prepare_database(folder: DataFolder) -> str:
    with forking.loading_code():
        load_django()
    errors.log_as("up")
    from dashboard.system import schema

    broker.require()
    with schema.connected():
        schema.upgrade()
        return prepare_owner_access(folder)


def _service(name: str, *descriptors: int) -> Program:
    from dashboard.local import services
    from dashboard.system import schema

    def prepare() -> None:
        schema.disconnect()
        if forking.is_safe():
            services.preload()

    variables = {"TAILBOARD_DATA": str(environment.read().data), "TAILBOARD_SERVICE": name}
    return Program(
        name,
        [*PYTHON, "-m", "dashboard.local.services", name, *map(str, descriptors)],
        popen_options={"env": os.environ | variables, "pass_fds": descriptors},
        prepare=prepare,
        in_fork=lambda: services.run_preloaded(name, variables, *descriptors),
    )


def _workers_have_reported() -> bool:
    try:
        return {beat.service for beat in heartbeats.alive()} >= set(heartbeats.QUEUES)
    except RedisError:
        return False


def _log_exit(child: Child) -> None:
    status = child.process.poll() or 0
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    where = f" Its log is {child.program.log}." if child.program.log else ""
    logger.error("%s %s, and is started again.%s", child.program.name, how, where)
    heartbeats.withdraw(child.process.pid)


def _restart(child: Child) -> None:
    try:
        child.start()
    except (OSError, TailboardError) as error:
        child.started_at = time.monotonic()
        logger.error("Cannot start %s: %s", child.program.name, error)
