"""Runs a single service, for a process manager such as Docker Compose."""

import os
import socket
from collections.abc import Callable

from dashboard import data_folder, environment
from dashboard.local import ports, servers, services
from dashboard.local.bootstrap import load_django, prepare_owner_access
from dashboard.local.instance import publish_address
from dashboard.system import broker, heartbeats
from runs.errors import TailboardError


def migrate() -> None:
    _prepare_folder()
    load_django()
    from dashboard.system import schema

    with schema.connected():
        schema.upgrade()


def worker(name: str) -> None:
    _prepare_folder()
    load_django()
    from dashboard.system import schema

    broker.require()
    with schema.connected():
        schema.require_current()
    services.run(name)


def web(bind: str, port: int, announce: Callable[[str], None]) -> None:
    _prepare_folder()
    folder = environment.read().folder
    listener = ports.claim(bind, port)
    # Of several web servers on one folder, the first answers the commands.
    with data_folder.hold_lock(folder.instance_lock, wait_seconds=1) as first:
        if first:
            publish_address(folder, listener)
        load_django()
        from dashboard.system import schema

        with schema.connected():
            schema.require_current()
            if first and (link := prepare_owner_access(folder)):
                announce(f"Sign in with this one-time link: {link}")
        services.run("web", listener.detach(), web_processes=2)


def check(name: str) -> None:
    if name not in heartbeats.SERVICES:
        raise TailboardError(
            "--check is for the workers and `beat`. To check the web server, request /healthz."
        )
    broker.require()
    if (name, socket.gethostname()) not in {
        (one.service, one.machine) for one in heartbeats.alive()
    }:
        raise TailboardError(f"No {name} service on this machine has reported lately.")


def _prepare_folder() -> None:
    found = environment.read()
    if found.embeds_postgres or found.embeds_redis:
        raise TailboardError(
            "A service on its own needs TAILBOARD_DATABASE_URL and TAILBOARD_REDIS_URL: "
            "set both, or use `tailboard up`."
        )
    os.umask(0o077)
    servers.prepare_folder()
