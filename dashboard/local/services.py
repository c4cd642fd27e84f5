"""The long-running processes of an instance. Each takes over the process that calls it."""

import gc
import os
import socket
import sys
import time
import warnings
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

from celery import Celery, beat, bootsteps
from celery.exceptions import SecurityWarning
from celery.worker import state
from gunicorn.app.base import BaseApplication
from gunicorn.sock import create_sockets

from dashboard import environment
from dashboard.local import forking
from dashboard.local.bootstrap import load_django
from dashboard.local.web_worker import WebWorker
from dashboard.system import errors, heartbeats

# Each queue's kind of pool, and how many tasks it runs at once. Polling threads mostly sleep.
_WORKERS = {"follow": ("threads", 256), "backfill": ("prefork", 2), "default": ("threads", 8)}
_NICENESS = 10
# Celery and Django import these only once a service starts.
_LOADED_LATE = (
    "celery.apps.worker",
    "celery.worker.consumer",
    "celery.worker.components",
    "celery.worker.strategy",
    "celery.concurrency.thread",
    "celery.app.amqp",
    "celery.app.events",
    "kombu.transport.redis",
    "django.core.handlers.wsgi",
)

# Django's checks are for development, and Celery would run them at every start.
os.environ["CELERY_SKIP_CHECKS"] = "1"


def run(name: str, listener: int | None = None, *, web_processes: int = 1) -> None:
    """`listener` is the descriptor of the web server's bound socket."""
    if name != "beat":
        load_django()
    _serve(name, listener, web_processes)


def preload() -> None:
    """Load all that the services use, in the process that they are forked from."""
    from dashboard.celery import app

    with forking.loading_code():
        _load_views()
        app.loader.import_default_modules()
        app.finalize()
        for module in _LOADED_LATE:
            import_module(module)


def run_preloaded(name: str, variables: dict[str, str], listener: int | None = None) -> None:
    from django.conf import settings

    os.environ.update(variables)
    database: Any = settings.DATABASES["default"]
    database["OPTIONS"]["pool"]["max_size"] = environment.read().pool_size
    _serve(name, listener, web_processes=1)


def _serve(name: str, listener: int | None, web_processes: int) -> None:
    errors.log_as(name)
    if name == "web":
        _Web(f"fd://{listener}", web_processes).run()
        return
    try:
        if name == "beat":
            _run_beat()
        else:
            _run_worker(name)
    finally:
        heartbeats.withdraw(os.getpid())


class _Web(BaseApplication):
    def __init__(self, address: str, processes: int) -> None:
        self._address, self._processes = address, processes
        super().__init__()

    def run(self) -> None:
        if forking.IS_SUPPORTED and self._processes > 1:
            super().run()
            return
        log = self.cfg.logger_class(self.cfg)
        sockets = create_sockets(self.cfg, log)
        worker = _UnforkedWorker(0, os.getppid(), sockets, self, self.cfg.timeout, self.cfg, log)
        worker.init_process()

    def load_config(self) -> None:
        settings = {
            "bind": self._address,
            "workers": self._processes,
            "worker_class": "dashboard.local.web_worker.WebWorker",
            "threads": 12,
            # The workers then share the memory of what is loaded.
            "preload_app": True,
            "timeout": 120,
            "graceful_timeout": 3,
            # A request fails if it is sent just as its idle connection is closed. This outlasts
            # the usual polling intervals, and the minute for which proxies keep a connection.
            "keepalive": 75,
            # A chart's address names its runs and metrics.
            "limit_request_line": 8190,
            "loglevel": "warning",
            "control_socket_disable": True,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from django.core.handlers.wsgi import WSGIHandler

        with forking.loading_code():
            _load_views()
            return WSGIHandler()


class _UnforkedWorker(WebWorker):
    """Gunicorn's threaded worker, run in this process. `up` or a process manager restarts it."""

    def is_parent_alive(self) -> bool:
        # Its parent is not gunicorn's, and may be a shell that exits.
        return True


def _run_worker(queue: str) -> None:
    from dashboard.celery import app
    from runs.hosts.leases import renewer

    pool, capacity = _WORKERS[queue]
    pool = pool if forking.IS_SUPPORTED else "threads"

    def report() -> None:
        heartbeats.report(queue, busy=len(state.active_requests), capacity=capacity)
        if queue == "follow":
            renewer.share_among(heartbeats.punctual(queue))

    class Heartbeat(bootsteps.StartStopStep):
        """Part of the consumer, so it runs only while the worker takes tasks."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer = None

        def start(self, consumer: Any) -> None:
            report()
            self.timer = consumer.timer.call_repeatedly(heartbeats.EVERY_SECONDS, report)

        def stop(self, consumer: Any) -> None:
            if self.timer:
                self.timer.cancel()

    # Celery warns root against pickled messages, which are not accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    app.steps["consumer"].add(Heartbeat)
    worker = app.Worker(
        hostname=f"{queue}-{os.getpid()}@{socket.gethostname()}",
        queues=[queue],
        pool_cls=pool,
        concurrency=capacity,
        # A pool of processes grows only while it has work, and gives its memory back afterwards.
        autoscale=(capacity, 0) if pool == "prefork" else None,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    if queue == "backfill":
        _lower_priority()
    if queue != "default":
        # Parsing makes many short-lived objects, and none is part of a cycle.
        gc.set_threshold(50_000)
    with forking.loading_code():
        if queue != "backfill":
            _load_views()
    worker.start()


def _lower_priority() -> None:
    """New rows and pages matter more than reading a log's history."""
    os.nice(_NICENESS)
    # Linux may share the processor between sessions first, and then only a session's own
    # niceness counts. A session that this process does not lead is somebody's terminal.
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICENESS))


def _load_views() -> None:
    """Load the views now. Otherwise the first link to be built would, and stall other threads."""
    from django.urls import reverse

    reverse("healthz")


class _Scheduler(beat.Scheduler):
    """Keeps its schedule in memory, because a missed periodic task needs no catching up."""

    _report_at = 0.0

    def setup_schedule(self) -> None:
        super().setup_schedule()
        # After a start, every periodic task is due at once.
        for entry in self.schedule.values():
            entry.last_run_at -= timedelta(days=1)

    def adjust(self, n: float, drift: float = 0) -> float:
        # Celery aims 10 ms early, and then spins until the entry is due.
        return n

    def tick(self, *args: Any, **kwargs: Any) -> float:
        if time.monotonic() >= self._report_at:
            self._report_at = time.monotonic() + heartbeats.EVERY_SECONDS
            heartbeats.report("beat")
        return float(super().tick(*args, **kwargs))


def _run_beat() -> None:
    # The scheduler sends tasks by name, so it loads only the settings, and no models or tasks.
    os.environ.pop("DJANGO_SETTINGS_MODULE", None)
    app = Celery("tailboard")
    app.config_from_object("dashboard.settings", namespace="CELERY")
    app.Beat(
        scheduler=_Scheduler,
        max_interval=heartbeats.EVERY_SECONDS,
        quiet=True,
        redirect_stdouts=False,
    ).run()


if __name__ == "__main__":
    run(sys.argv[1], *map(int, sys.argv[2:]))
