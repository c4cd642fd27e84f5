import re
from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

from dashboard.system import broker, heartbeats
from runs.accounts import tokens
from runs.alerts import outbox
from runs.hosts.models import Host
from runs.tailing.models import Log
from tests.conftest import CHECKOUT
from tests.support import alerting
from tests.support.factories import make_run, make_user


@pytest.fixture
def scrape(db, client):
    broker.client().flushall()
    token = tokens.create(make_user("viewer"), "Prometheus", scope="read_only")

    def get():
        reply = client.get("/metrics", headers={"Authorization": f"Bearer {token}"})
        return {
            (sample.name.removeprefix("tailboard_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(reply.text)
            for sample in family.samples
        }

    yield get
    broker.client().flushall()


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer tb_wrong"}])
def test_the_metrics_need_a_token(db, client, headers):
    response = client.get("/metrics", headers=headers)

    assert response.status_code == 401
    assert "expired or revoked" in response.json()["detail"]


def test_lag_queues_incidents_and_messages_are_measured(scrape):
    run = make_run(logs=["/a.jsonl", "/b.jsonl"])
    Log.objects.update(size_bytes=1000, read_bytes=400, caught_up=False)
    outbox.notify([make_user("admin")], subject="Hello", lines=[], link="/")
    alerting.sleep(hours=1)
    alerting.drift(run)
    Host.objects.update(polled_at=timezone.now() - timedelta(minutes=5), connection="connected")
    make_run("new", host=Host.objects.create(name='never "polled"'))
    broker.client().lpush("backfill", "a task", "another")
    heartbeats.report("follow", busy=3, capacity=8)

    found = scrape()

    assert found["host_lag_seconds", "local"] == pytest.approx(330, abs=32)
    assert found["host_up", "local"] == found["host_up", 'never "polled"'] == 0
    assert ("host_lag_seconds", 'never "polled"') not in found
    assert found["log_lag_bytes",] == 1200
    assert found["queue_waiting_tasks", "backfill"] == 2
    assert (found["queue_running_tasks", "follow"], found["workers", "beat"]) == (3, 0)
    assert (found["open_incidents", "drift"], found["open_incidents", "disk"]) == (1, 0)
    assert (found["undelivered_messages",], found["healthy",]) == (1, 0)
    assert found["undelivered_message_age_seconds",] >= 3600
    manual = (CHECKOUT / "docs" / "operating.md").read_text()
    assert {name for name, *_ in found} == set(re.findall(r"`tailboard_(\w+)`", manual))


def test_without_redis_the_queues_are_left_out(scrape, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(broker, "client", lambda: Redis.from_url(f"unix://{tmp_path}/gone"))
        found = scrape()

    assert (found["redis_up",], found["undelivered_messages",]) == (0, 0)
    assert not any(name.startswith(("queue", "workers")) for name, *_ in found)
