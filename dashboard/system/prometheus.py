"""Tailboard's own state as Prometheus metrics. What is not known is left out, and never zero."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from django.db.models import Count, Min, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from configsync.pushes import queries as pushes
from dashboard.system import health, heartbeats, report
from runs.alerts import delivery
from runs.alerts.models import Incident, Kind
from runs.hosts.models import Host
from runs.models import Activity, Run

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Gauges = Iterator[GaugeMetricFamily]


def as_text() -> bytes:
    registry = CollectorRegistry()
    registry.register(_Instance())
    return generate_latest(registry)


class _Instance(Collector):
    def collect(self) -> Gauges:
        now = timezone.now()
        yield from _services(report.report(with_errors=False))
        yield from _reading(now)
        yield from _alerts(now)


def _services(state: report.Report) -> Gauges:
    yield _by("version", "info", "The version of Tailboard.", {state.version: 1})
    yield _one("healthy", "1 while /healthz answers 200.", not health.faults())
    yield _one("redis_up", "1 while Redis answers.", bool(state.queues))
    yield _one("database_bytes", "The size of the database.", state.database_bytes)
    if state.free_bytes is not None:
        yield _one("disk_free_bytes", "Free space for the data folder.", state.free_bytes)
    if not state.queues:
        return
    running = Counter(worker.service for worker in state.workers)
    workers = {service: running[service] for service in heartbeats.SERVICES}
    yield _by("service", "workers", "Workers and schedulers that are alive.", workers)
    for name, figure, meaning in [
        ("queue_waiting_tasks", "waiting", "Tasks that wait for a worker."),
        ("queue_running_tasks", "busy", "Tasks that are running."),
        ("queue_capacity_tasks", "capacity", "Tasks that the workers can run at once."),
    ]:
        yield _by("queue", name, meaning, {one.name: getattr(one, figure) for one in state.queues})


def _reading(now: datetime) -> Gauges:
    watched = Host.objects.filter(runs__archived=False).distinct().order_by("name")
    hosts = [host for host in watched if not host.is_paused]
    lags = {host.name: report.late_seconds(host, now) for host in hosts if host.polled_at}
    polled = {host.name: host.is_current for host in hosts}
    behind = report.logs_behind().aggregate(total=Sum("behind", default=0))["total"]
    runs = Run.objects.filter(archived=False).values_list("activity").annotate(Count("pk"))
    yield _by("host", "host_up", "1 while the host is polled on time.", polled)
    yield _by("host", "host_lag_seconds", "How long the host's next poll is overdue.", lags)
    yield _one("log_lag_bytes", "Bytes of logs that wait to be read.", behind)
    activities = dict.fromkeys(Activity.values, 0) | dict(runs)
    yield _by("activity", "runs", "Runs that are not archived.", activities)


def _alerts(now: datetime) -> Gauges:
    counts = Incident.objects.filter(resolved_at=None).values_list("kind").annotate(Count("pk"))
    incidents = dict.fromkeys(Kind.values, 0) | dict(counts)
    unsent = delivery.unsent().aggregate(count=Count("pk"), since=Min("created_at"))
    age_seconds = (now - (unsent["since"] or now)).total_seconds()
    yield _by("kind", "open_incidents", "Incidents that have not ended.", incidents)
    yield _one("undelivered_messages", "Messages that have not been sent.", unsent["count"])
    yield _one("undelivered_message_age_seconds", "The oldest one's age.", age_seconds)
    yield _one("waiting_pushes", "Pushes that wait for approval.", pushes.waiting_count())


def _one(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"tailboard_{name}", meaning, value=value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"tailboard_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
