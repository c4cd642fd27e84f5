"""Whether Tailboard knows enough about a run, right now, to act on it by itself."""

from datetime import datetime, timedelta

from django.utils import timezone

from runs.models import Run

# Nothing acts on a row or an ending that Tailboard saw longer ago than this.
MAX_AGE = timedelta(minutes=5)


def why_not_now(run: Run) -> str:
    """Why no gate, trial or armed action may go by the run's rows now. Empty if they may."""
    if run.frozen:
        return "The run is finished or archived."
    if not run.host.is_current or run.host.watched_since is None:
        return f"{run.host.name} is not being read, so the run's latest rows are not known."
    if run.host.why_read_only:
        return run.host.why_read_only
    logs = run.logs.filter(closed=False)
    if any(log.backfill_path or (log.progress is not None and not log.error) for log in logs):
        return "The run's logs have not been read to their end yet."
    return ""


def is_fresh(run: Run, seen_at: datetime | None) -> bool:
    """Whether something was seen lately, as it happened, and with no gap in watching since.

    For a row, pass its `arrived_at`. That is None for a row that was read after a gap, or by a
    backfill.
    """
    since = run.host.watched_since
    return bool(seen_at and since and seen_at >= max(since, timezone.now() - MAX_AGE))
