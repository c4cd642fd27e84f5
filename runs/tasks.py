"""The Celery tasks for groups, hosts, logs and alerts. Their registered names must not change."""

from typing import Any

from celery import current_app, shared_task, signals

from runs.alerts import delivery, digests, downtime, incidents
from runs.alerts.detectors import non_finite, outages
from runs.errors import log_and_continue
from runs.groups import relative_paths, service
from runs.groups.matching import Found
from runs.hosts import follower, leases
from runs.hosts.leases import renewer
from runs.hosts.models import Host
from runs.providers import checks
from runs.series import store
from runs.status import activity, completion_messages, trainer_endings
from runs.tailing import backfill, step_keys
from runs.trainers import problems
from runs.vitals import history

_RUNS_AT_ONCE = 200


@shared_task(name="runs.tasks.sweep")
def queue_scans_and_checks() -> None:
    for group_id in service.claim_due():
        scan_group.delay(group_id)
    for account_id in checks.due_accounts():
        check_provider_account.apply_async([account_id], expires=5)
    step_keys.queue_waiting()


@shared_task(name="runs.tasks.change_step_key")
def change_step_key(log_id: int) -> None:
    step_keys.apply_waiting(log_id)


@shared_task(name="runs.tasks.check_provider_account")
def check_provider_account(account_id: int) -> None:
    checks.check(account_id)


@shared_task(name="runs.tasks.scan_group")
def scan_group(group_id: int) -> None:
    service.scan(group_id)


@shared_task(name="runs.tasks.add_matches")
def add_matches(group_id: int, found: dict[str, Any]) -> None:
    service.add_matches(group_id, Found.from_json(found))


@shared_task(name="runs.tasks.correct_group_paths")
def correct_group_paths() -> None:
    relative_paths.correct_all()


@shared_task(name="runs.hosts.tasks.follow", acks_late=True)
def follow_host(host_id: int, exclude_worker: str = "", retries: int = 0) -> None:
    follower.follow(host_id, exclude_worker, retries)


@shared_task(name="runs.hosts.tasks.sweep")
def start_followers() -> None:
    """Start a follower for each host that has none."""
    # The host `local` is created on first use. If that were left to the first person who lists
    # the hosts, they would always find it not polled yet.
    Host.objects.local()
    host_ids = list(leases.unfollowed().values_list("pk", flat=True))
    # While earlier requests wait, no thread is free, and more would only pile up.
    if host_ids and not waiting_requests():
        for host_id in host_ids:
            follower.start(host_id)


def waiting_requests() -> int:
    queue = current_app.conf.task_routes[follow_host.name]["queue"]
    with current_app.connection_or_acquire() as broker:
        return broker.default_channel.queue_declare(queue).message_count


@signals.worker_shutting_down.connect
def _stop_following(**_: Any) -> None:
    # A follower never ends by itself, and would keep the worker alive.
    renewer.stop()


@shared_task(name="runs.tailing.tasks.backfill_log")
def backfill_log(log_id: int) -> None:
    backfill.backfill(log_id)


@shared_task(name="runs.series.tasks.sweep")
def compact_idle_logs() -> None:
    store.compact_idle()


@shared_task(name="runs.tasks.expire_vitals")
def expire_vitals() -> None:
    history.expire()


@shared_task(name="runs.alerts.tasks.sweep")
def check_alerts(extra: bool = False) -> None:
    detect_and_enqueue()
    if not extra and (due_at := digests.due_before_next_check()):
        check_alerts.apply_async([True], eta=due_at, expires=30)
    if delivery.anything_due():
        # In a task of its own, so that a slow mail server does not delay the next check.
        deliver_messages.apply_async(expires=10)


@shared_task(name="runs.alerts.tasks.deliver")
def deliver_messages() -> None:
    delivery.deliver()


@shared_task(name="runs.tasks.check_runs")
def check_runs(after_id: int = 0) -> None:
    """Check some of the runs, and leave those after them to whichever worker is free."""
    runs = activity.runs_to_check(after_id=after_id, limit=_RUNS_AT_ONCE)
    with log_and_continue("Could not check the runs for a second or wrong trainer"):
        problems.check_runs(runs)
    with log_and_continue("Could not check the runs for NaN or infinite metrics"):
        non_finite.check_runs(runs)
    with log_and_continue("Could not update the activity of the runs"):
        activity.update_runs(runs)
    if len(runs) == _RUNS_AT_ONCE:
        check_runs.apply_async([runs[-1].pk], expires=60)


def detect_and_enqueue() -> None:
    """Check the runs and hosts for problems, then put the messages that are due in the outbox."""
    setup = downtime.record_awake()
    with log_and_continue("Could not decide how the trainers ended"):
        trainer_endings.conclude_gone(activity.reopen_if_finished)
    check_runs()
    with log_and_continue("Could not check the hosts for outages"):
        outages.check_hosts(not_before=downtime.network_due_at(setup))
    incidents.close_for_frozen_runs()
    if not downtime.is_catching_up(setup):
        with log_and_continue("Could not write the alert messages that are due"):
            digests.write_due_messages(setup)
            completion_messages.send_due()
            downtime.record_summary_sent(setup)
