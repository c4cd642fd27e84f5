"""How every harness adds a run and lets Tailboard work: as the API and the scheduler do."""

from configsync import tasks
from configsync.sources import setup
from runs import attaching
from runs.accounts.models import User
from runs.hosts import follower
from runs.hosts.models import Host
from runs.spec import WatchSpec
from tests.support.factories import make_user


def user(role, name=None):
    return User.objects.filter(name=name or role).first() or make_user(role, name)


def watch(name, *logs, host=None, actor=None, **options):
    """Watch a run as `tailboard watch` does. `options` are the other fields of `WatchSpec`."""
    spec = WatchSpec([str(log) for log in logs], **options)
    host, actor = host or Host.objects.local(), actor or user("admin")
    (run,) = attaching.attach(name, host, spec, actor=actor).runs
    return run


def attach(run, spec, actor):
    """Give a run from a factory the repo, rules and config that the spec names."""
    setup.store_new([setup.prepare(run, spec, actor)])
    follower.refresh(run.host_id, run.pk)


def run_periodic_tasks():
    """One round of the tasks that judge drift and evidence."""
    tasks.check_configs()
    tasks.review_due_runs()
    tasks.check_configs()
