from celery import shared_task

from runs.alerts import delivery


@shared_task
def sweep() -> None:
    if delivery.anything_due():
        deliver.apply_async(expires=10)


@shared_task
def deliver() -> None:
    delivery.deliver()
