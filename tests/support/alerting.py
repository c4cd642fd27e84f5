"""Moves the alerts' clock, and carries their mail."""

from datetime import timedelta

from django.apps import apps
from django.db.models import DateTimeField, F
from django.utils import timezone

from runs import tasks
from runs.alerts import delivery, incidents
from runs.alerts.models import Kind, Message, Setup
from runs.hosts.models import Connection, Host


def sleep(**length):
    """Time passes with Tailboard asleep: every stored moment becomes that much older.

    Moving Python's clock would not do, since messages and claims go by the database's.
    """
    for app in ("accounts", "alerts", "hosts", "providers", "runs", "tailing", "trainers"):
        for model in apps.get_app_config(app).get_models():
            moments = [f.name for f in model._meta.fields if isinstance(f, DateTimeField)]
            if moments:
                model.objects.update(**{name: F(name) - timedelta(**length) for name in moments})


def later(**length):
    """Time passes with Tailboard polling, and then it sweeps. Returns the new messages."""
    known = list(Message.objects.values_list("pk", flat=True))
    sleep(**length)
    Setup.objects.update(awake_at=timezone.now())
    Host.objects.filter(connection=Connection.CONNECTED).update(polled_at=timezone.now())
    tasks.detect_and_enqueue()
    return list(Message.objects.exclude(pk__in=known).order_by("pk"))


def subjects(**length):
    """The subjects written after that time, or after a few seconds. They count as sent."""
    written = later(**(length or {"seconds": 5}))
    Message.objects.update(sent_at=timezone.now())
    return [message.subject for message in written]


def post():
    later(seconds=5)
    delivery.deliver()


def connect(host):
    now = timezone.now()
    Host.objects.filter(pk=host.pk).update(
        connection=Connection.CONNECTED, connection_since=now, polled_at=now, watched_since=now
    )


def drift(run, title="Config drift: lr", **options):
    options = {"lines": ["lr: repo 0.1, live 0.2"], "link": run.get_absolute_url(), **options}
    return incidents.report(Kind.DRIFT, run=run, title=title, **options)


def fix(run):
    incidents.sync(Kind.DRIFT, run, [], incidents.Ending("The live config matches the repo again."))


def text_of(message):
    return "\n".join(line for part in message.sections for line in (part.title, *part.lines))


def body_of(email, kind="plain"):
    return email.get_body((kind,)).get_content()
