from celery import shared_task

from runs.series import store


@shared_task
def sweep() -> None:
    store.compact_idle()
