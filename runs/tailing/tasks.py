from celery import shared_task

from runs.tailing import backfill


@shared_task
def backfill_log(log_id: int) -> None:
    backfill.backfill(log_id)
