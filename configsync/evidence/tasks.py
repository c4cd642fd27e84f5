import logging
import time

from celery import shared_task
from django.db import InterfaceError, OperationalError

from configsync.evidence import review

logger = logging.getLogger(__name__)

# With hundreds of busy runs, each is judged less often rather than all of them taking a core.
_BUDGET_SECONDS = 1.0


@shared_task
def sweep() -> None:
    deadline = time.monotonic() + _BUDGET_SECONDS
    for run_id in review.due().values_list("pk", flat=True):
        try:
            review.review_run(run_id)
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            logger.exception("Cannot judge the evidence of run %s", run_id)
            review.send_to_the_back(run_id)
        if time.monotonic() > deadline:
            break
