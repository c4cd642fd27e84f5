import time

from celery import shared_task

from configsync.evidence import review

# With hundreds of busy runs, each is judged less often rather than all of them taking a core.
_BUDGET_SECONDS = 1.0


@shared_task
def sweep() -> None:
    deadline = time.monotonic() + _BUDGET_SECONDS
    for run_id in review.due():
        review.try_review(run_id)
        if time.monotonic() > deadline:
            break
