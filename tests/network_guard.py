"""Notices when Tailboard uses the network inside a transaction that it opened.

A transaction holds its rows for as long as the other machine takes to answer, and all that needs
those rows waits with it. Transactions that a test or pytest-django opened do not count.
"""

import sys
import traceback
from functools import partial, wraps
from pathlib import Path

from apprise import Apprise
from django.db import connections, transaction

from runs.remote.files import Files
from runs.remote.local import LocalFiles
from runs.remote.shell.files import ShellFiles
from runs.remote.ssh import SshFiles

_PACKAGES = ("configsync", "dashboard", "runs")
# Python's audit events cover every socket that it opens, and SMTP and HTTP on one that is open.
_EVENTS = {"socket.connect", "smtplib.send", "http.client.send"}
_PROGRAMS = {"git", "ssh", "kubectl", "docker"}


def install(report):
    """From now on, pass each such call to `report`. An exception could be caught and lost."""
    check = partial(_check, report)
    transaction.Atomic.__enter__ = _noting_opener(transaction.Atomic.__enter__)
    sys.addaudithook(partial(_audit, check))
    # It sends from threads of its own, which have no transaction.
    Apprise.notify = _checked(check, Apprise.notify)
    # Most tests use the local disk in the place of an SSH host, so its calls count too.
    for kind in (SshFiles, ShellFiles, LocalFiles):
        for name in vars(kind).keys() & vars(Files).keys():
            if not name.startswith("_") and name != "close":
                setattr(kind, name, _checked(check, getattr(kind, name)))


def _check(report, call):
    for connection in connections.all(initialized_only=True):
        for opener in (getattr(block, "opener", "") for block in connection.atomic_blocks):
            if opener.partition(".")[0] in _PACKAGES:
                stack = "".join(traceback.format_stack(limit=16)[:-2])
                report(f"{call} inside the transaction of {opener}:\n{stack}")
                return


def _audit(check, event, arguments):
    if event in _EVENTS:
        check(event)
    elif event == "subprocess.Popen" and (program := Path(str(arguments[0])).name) in _PROGRAMS:
        check(program)


def _checked(check, method):
    @wraps(method)
    def call(*arguments, **options):
        check(method.__qualname__)
        return method(*arguments, **options)

    return call


def _noting_opener(enter):
    def note(block):
        caller = sys._getframe(1)
        if caller.f_globals["__name__"] == "contextlib" and "func" in caller.f_locals:
            decorated = caller.f_locals["func"]
            block.opener = f"{decorated.__module__}.{decorated.__qualname__}"
        else:
            block.opener = f"{caller.f_globals['__name__']}.{caller.f_code.co_qualname}"
        return enter(block)

    return note
