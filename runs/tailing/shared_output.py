"""Ends a run's reading of a printed output that the next experiment has taken over."""

from django.db import transaction

from runs.audit.events import record
from runs.hosts import follower
from runs.models import Output, Run
from runs.tailing import manage_logs, merged_logs
from runs.tailing.models import RunFolder


@transaction.atomic
def give_up(run_id: int, path: str, why: str) -> None:
    """Stop reading an output, and the rows printed in it. What was read so far is kept."""
    run = Run.objects.select_for_update(no_key=True).filter(pk=run_id, output_path=path).first()
    if run is None or (folder := RunFolder.objects.filter(run=run).first()) is None:
        return
    Run.objects.filter(pk=run.pk).update(output_path="")
    Output.objects.filter(run=run).delete()
    for log in run.logs.select_for_update(no_key=True).filter(closed=False):
        if path not in log.paths:
            continue
        if others := [each for each in log.files if each.path != path]:
            merged_logs.set_files(log, others)
            continue
        manage_logs.close(log)
        # A checkpoint that comes after all starts the log anew.
        folder.log_keys = [key for key in folder.log_keys if key != log.layout_key]
    folder.save(update_fields=["log_keys"])
    record("run.edited", actor=None, run=run.name, detail=f"output: none, since {why}")
    follower.refresh(run.host_id, run.pk)
