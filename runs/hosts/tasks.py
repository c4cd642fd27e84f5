from typing import Any

from celery import current_app, shared_task, signals

from runs.hosts import following, leases
from runs.hosts.keeping import keeper


@shared_task(acks_late=True)
def follow(host_id: int, shunned: str = "", passes: int = 0) -> None:
    following.follow(host_id, shunned, passes)


@shared_task
def sweep() -> None:
    """Start a follower for each host that has none."""
    host_ids = list(leases.unfollowed().values_list("pk", flat=True))
    # While earlier requests wait, no thread is free, and more would only pile up.
    if host_ids and not waiting_requests():
        for host_id in host_ids:
            following.start(host_id)


def waiting_requests() -> int:
    queue = current_app.conf.task_routes[follow.name]["queue"]
    with current_app.connection_or_acquire() as broker:
        return broker.default_channel.queue_declare(queue).message_count


@signals.worker_shutting_down.connect
def _stop_following(**_: Any) -> None:
    # A follower never ends by itself, and would keep the worker alive.
    keeper.stop()
