from celery import shared_task
from django.db.models import Q
from django.utils import timezone

from configsync.evidence.review import try_review
from configsync.pushes import expiry, queries, reloading, writing
from configsync.pushes.models import Push, Reload
from configsync.pushes.states import UNDER_WAY, State
from configsync.pushes.transitions import move


@shared_task
def write(push_id: int) -> None:
    """Take a push as far as it can go now."""
    if (push := queries.detailed().filter(pk=push_id).first()) is None:
        return
    if push.state == State.APPROVED:
        writing.write(push)
        push.refresh_from_db(fields=["state"])
    if push.state == State.WRITING:
        writing.recover(push)
    push.refresh_from_db(fields=["state", "reload"])
    if push.target and push.state not in UNDER_WAY:
        _wake_others(push)
    if push.reload == Reload.DUE:
        reloading.reload(push)
    if push.has_landed:
        try_review(push.run_id)


@shared_task
def sweep() -> None:
    """Expire what has waited too long, and queue again what was lost."""
    now = timezone.now()
    busy = Q(state__in=UNDER_WAY) | Q(reload__in=[Reload.DUE, Reload.RUNNING])
    for push in queries.detailed().filter(busy).defer("lines"):
        if note := expiry.why_lapsed(push, now):
            move(push, State.EXPIRED, note=note, only_from=State(push.state))
        elif push.state == State.REQUESTED or (push.busy_until and push.busy_until > now):
            continue
        elif push.reload == Reload.RUNNING:
            reloading.abandon(push)
        # A host out of reach would only hold a worker until its connection timed out.
        elif not push.host.is_out_of_reach:
            write.apply_async([push.pk], expires=writing.LEASE.total_seconds())


def _wake_others(push: Push) -> None:
    """Pushes to the same file wait their turn as `approved`."""
    waiting = Push.objects.filter(host_id=push.host_id, state=State.APPROVED, path=push.path)
    for push_id in waiting.order_by("id").values_list("id", flat=True):
        write.delay(push_id)
