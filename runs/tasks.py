from celery import shared_task

from runs import groups


@shared_task
def sweep() -> None:
    for group_id in groups.claim_due():
        scan_group.delay(group_id)


@shared_task
def scan_group(group_id: int) -> None:
    groups.scan(group_id)
