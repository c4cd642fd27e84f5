"""Rows that many tests need, made without any checks."""

from runs.accounts.models import User
from runs.hosts.models import Host
from runs.models import Run
from runs.tailing.models import Log


def make_user(role="admin", name=None):
    name = name or str(role)
    return User.objects.create(name=name, role=role, email=f"{name}@example.test")


def make_run(name="run", logs=(), host=None, **fields):
    run = Run.objects.create(name=name, host=host or Host.objects.local(), **fields)
    for path in logs:
        Log.objects.create(run=run, path=str(path))
    return run
