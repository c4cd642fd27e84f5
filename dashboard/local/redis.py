"""The embedded Redis: on a private socket, and keeping nothing on disk."""

import os
import socket
from pathlib import Path

from dashboard.data_folder import DataFolder, make_private_folder
from dashboard.local import binaries
from dashboard.local.supervisor import Program


def program(folder: DataFolder) -> Program:
    sockets = folder.sockets("redis")
    path = sockets / "redis.sock"
    settings = {
        "port": "0",
        "unixsocket": str(path),
        "unixsocketperm": "700",
        "dir": str(sockets),
        "save": "",
        "appendonly": "no",
        # Its housekeeping, ten times a second by default, is most of its idle work.
        "hz": "2",
        "loglevel": "warning",
    }
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    return Program(
        "Redis",
        [binaries.redis_server(), *flags],
        log=folder.logs / "redis.log",
        is_ready=lambda: _answers(path),
        prepare=lambda: make_private_folder(sockets, os.geteuid()),
        # It refuses to start under a locale that the machine lacks.
        popen_options={"env": os.environ | {"LC_ALL": "C"}},
    )


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(str(path)) == 0
