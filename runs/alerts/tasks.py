import logging
from collections.abc import Iterator
from contextlib import contextmanager

from celery import shared_task

from runs.alerts import activity, delivery, dispatch, incidents, non_finite, outages, waking

logger = logging.getLogger(__name__)


@shared_task
def sweep(extra: bool = False) -> None:
    look_and_write()
    if not extra and (due_at := dispatch.due_before_next_sweep()):
        sweep.apply_async([True], eta=due_at, expires=30)
    if delivery.anything_due():
        # In a task of its own, so that a slow mail server delays no sweep.
        deliver.apply_async(expires=10)


@shared_task
def deliver() -> None:
    delivery.deliver()


def look_and_write() -> None:
    """Judge the runs and hosts, then write the messages that are due."""
    setup = waking.note_awake()
    runs = activity.runs_to_judge()
    with _apart("non-finite metrics"):
        non_finite.sweep(runs)
    with _apart("activity"):
        activity.sweep(runs)
    with _apart("outages"):
        outages.sweep(runs, not_before=waking.network_due_at(setup))
    incidents.close_those_of_frozen_runs()
    if not waking.is_catching_up(setup, runs):
        with _apart("notices"):
            dispatch.dispatch(setup)
            waking.note_summarised(setup)


@contextmanager
def _apart(what: str) -> Iterator[None]:
    """A fault in one part must not stop every other alert."""
    try:
        yield
    except Exception:
        logger.exception("The sweep of %s failed", what)
