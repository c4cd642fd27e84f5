"""Restricts the files that operators added with release 0.1.0, which recorded no grant for them.

The audit log says who added each file, and which folders that user has ever been granted.
"""

from collections import defaultdict
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Any

from django.db import migrations, models


def restrict_operators_files(apps: Any, schema_editor: Any) -> None:
    events = apps.get_model("audit", "AuditEvent").objects.order_by("-id")
    users = apps.get_model("accounts", "User").objects
    admins = set(users.filter(role="admin").values_list("name", flat=True))
    held, ever = defaultdict(set), defaultdict(set)
    for grant in apps.get_model("accounts", "Grant").objects.select_related("user", "host"):
        held[grant.user.name, grant.host.name].add(grant.folder)
        ever[grant.user.name, grant.host.name].add(grant.folder)
    for event in events.filter(action__in=["grant.added", "grant.withdrawn"]):
        host, _, folder = event.detail.partition(":")
        ever[event.subject.removeprefix("user "), host].add(folder)

    runs = apps.get_model("runs", "Run").objects
    hosts = {host for user, host in ever if user not in admins}
    for run in runs.filter(host__name__in=hosts).select_related("host", "owner"):
        granted: dict[str, set[str]] = defaultdict(set)
        for path, user in _who_added(run, events).items():
            key = user, run.host.name
            if user in admins or not ever[key]:
                continue
            # A withdrawn grant still covers what was added under it. Where the path does not
            # show its grant, as with `~/` or a link, any of them may be the one.
            holding = set(filter(PurePosixPath(path).is_relative_to, ever[key]))
            folders = holding | held[key] if holding else ever[key]
            granted[str(PurePosixPath(path).parent)] |= folders
        runs.filter(pk=run.pk).update(
            granted_folders={parent: sorted(folders) for parent, folders in granted.items()}
        )


def _who_added(run: Any, events: Any) -> dict[str, str]:
    """A user's name for each of the run's paths."""
    logs = list(run.logs.order_by("id").values_list("path", flat=True))
    configs = run.configs.values_list("path", flat=True)
    # A run that was renamed or split off is found by its first log.
    additions = events.filter(
        action="run.added",
        detail__endswith=f" on {run.host.name}",
        at__lt=run.created_at + timedelta(minutes=5),
    )
    added = additions.filter(run=run.name).first()
    if logs and not added:
        added = additions.filter(detail__startswith=logs[0]).first()
    creator = added.actor if added else run.owner.name if run.owner else ""
    later = events.filter(
        action__in=["log.added", "config.added", "run.edited"],
        run__in=[run.name, added.run if added else run.name],
        id__gt=added.pk if added else 0,
    )
    return {
        path: next((event.actor for event in later if _names(event, path)), creator)
        for path in [*logs, *configs, run.output_path, run.heartbeat_path]
        if path
    }


def _names(event: Any, path: str) -> bool:
    if event.action == "run.edited":
        return f" path: {path};" in f"{event.detail};"
    return bool(event.subject == path[:200] or event.detail == path)


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0001_initial"),
        ("audit", "0002_append_only"),
        ("configsync", "0001_initial"),
        ("tailing", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="run", name="granted_folders", field=models.JSONField(default=dict)
        ),
        migrations.AddField(
            model_name="run", name="heartbeat_error", field=models.TextField(blank=True)
        ),
        migrations.RunPython(restrict_operators_files, migrations.RunPython.noop),
    ]
