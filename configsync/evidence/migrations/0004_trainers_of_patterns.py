from typing import Any

from django.db import migrations
from django.utils import timezone

from runs.trainers.models import seal


def copy_trainers(apps: Any, schema_editor: Any) -> None:
    """The processes that a pattern last matched become trainers, so that none is found anew."""
    starts = apps.get_model("evidence", "Start").objects
    # Release 0.1.0 stopped looking once a run was finished or archived.
    watches = apps.get_model("evidence", "ProcessWatch").objects.filter(run__archived=False)
    for watch in watches.exclude(run__activity="finished"):
        for found in watch.trainers or ():
            start = starts.filter(run=watch.run_id, process=found["identity"]).first()
            apps.get_model("trainers", "Trainer").objects.create(
                run_id=watch.run_id,
                link="pattern",
                pid=found["pid"],
                start_ticks=int(found["identity"].partition("@")[2]),
                started_at=start.at if start else timezone.now(),
                seen_at=watch.run.host.polled_at or timezone.now(),
                position=start.position if start else {},
                sealed_arguments=seal(found["command"].split(" ")),
                folder=found["folder"],
                other_configs=found["other_configs"],
            )


class Migration(migrations.Migration):
    dependencies = [("evidence", "0003_review_on_request"), ("trainers", "0001_initial")]

    operations = [migrations.RunPython(copy_trainers, migrations.RunPython.noop)]
