import threading

from celery import shared_task

from configsync.drift import judging, moments
from configsync.models import Repo, Watch
from configsync.repos import syncing

_sweeping = threading.Lock()


@shared_task
def sweep() -> None:
    # A slow sweep is not joined by the next ones, which would do the same work again.
    if _sweeping.acquire(blocking=False):
        try:
            _sweep()
        finally:
            _sweeping.release()


def _sweep() -> None:
    moments.place_waiting()
    if not Watch.objects.unfrozen().exists():
        return
    for repo_id in syncing.poll_folders():
        if syncing.claim_fetch(repo_id):
            fetch.apply_async([repo_id], expires=syncing.REMOTE_POLL.total_seconds())
    judging.update_due()


@shared_task
def fetch(repo_id: int) -> None:
    if repo := Repo.objects.filter(pk=repo_id).first():
        syncing.sync_repo(repo)
