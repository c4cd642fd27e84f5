"""Limits on guessing. Counts are in Postgres, so that every web process shares them."""

import math
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from runs import crypto
from runs.accounts.models import Attempts
from runs.errors import TailboardError

WINDOW = timedelta(minutes=10)


class Throttled(TailboardError):
    pass


@transaction.atomic
def attempt(what: str, *, limit: int) -> None:
    """Count an attempt before it is made, so that parallel ones cannot pass the limit."""
    now = timezone.now()
    Attempts.objects.filter(started_at__lt=now - WINDOW).delete()
    attempts, _ = Attempts.objects.select_for_update().get_or_create(
        digest=_digest(what), defaults={"started_at": now}
    )
    if attempts.count >= limit:
        minutes = max(1, math.ceil((attempts.started_at + WINDOW - now) / timedelta(minutes=1)))
        raise Throttled(f"There have been too many attempts. Try again in {minutes} min.")
    attempts.count += 1
    attempts.save()


def forget(what: str) -> None:
    Attempts.objects.filter(digest=_digest(what)).delete()


def _digest(what: str) -> str:
    # People type passwords into the name field.
    return crypto.digest(what.encode(errors="replace"))
