import errno
import logging
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg
import pytest
import trustme

from dashboard import tasks
from dashboard.system import broker, errors, health, heartbeats
from tests.support.factories import make_user


@pytest.fixture
def workers(db, monkeypatch):
    """Every service reports, each from a machine named after it."""

    def report(service, **load):
        with monkeypatch.context() as patch:
            patch.setattr(heartbeats.socket, "gethostname", lambda: service)
            heartbeats.report(service, **{"capacity": 4, **load})

    broker.client().flushall()
    for service in heartbeats.SERVICES:
        report(service)
    yield report
    broker.client().flushall()


@pytest.fixture
def service_log(workers):
    logger = logging.Logger("service")
    logger.addHandler(errors.ServiceLog("follow"))
    return logger


def let_heartbeats_age(monkeypatch):
    later = heartbeats._now() + 60
    monkeypatch.setattr(heartbeats, "_now", lambda: later)


def test_healthz_is_open_and_fails_once_the_workers_fall_silent(workers, client, monkeypatch):
    assert client.get("/healthz").status_code == 200

    let_heartbeats_age(monkeypatch)

    assert client.get("/healthz").status_code == 503
    assert "polls hosts (follow) is not running" in health.problems()[0]
    assert "The scheduler (beat) is not running" in health.problems()[1]


def test_a_follow_worker_with_no_free_thread_is_reported(workers):
    assert health.problems() == []

    workers("follow", busy=4)

    assert "Start another worker" in health.problems()[0]


def test_a_low_disk_warns_and_a_full_one_is_a_fault(workers, monkeypatch):
    monkeypatch.setattr(health, "free_bytes", lambda: 200 * 2**20)
    assert "only 200 MiB left" in health.problems()[0]
    assert health.faults() == []

    monkeypatch.setattr(health, "free_bytes", lambda: 4096)
    assert health.problems() == health.faults() == [errors.DISK_FULL]


@pytest.mark.parametrize(
    ("error", "outage"),
    [
        (psycopg.errors.DiskFull(), errors.DISK_FULL),
        (OSError(errno.ENOSPC, "No space left on device"), errors.DISK_FULL),
        (psycopg.errors.AdminShutdown(), errors.POSTGRES_DOWN),
        (psycopg.OperationalError("connection refused"), errors.POSTGRES_DOWN),
        (psycopg.errors.DeadlockDetected(), None),
        (ValueError(), None),
    ],
)
def test_an_outage_is_told_from_other_errors(error, outage):
    wrapper = RuntimeError()
    wrapper.__cause__ = error

    assert errors.outage_behind(wrapper) == outage


def test_an_error_that_is_its_own_cause_is_no_outage():
    error = RuntimeError()
    error.__cause__ = error

    assert errors.outage_behind(error) is None


def test_an_outage_is_one_plain_line_however_many_tasks_it_fails(service_log, capsys):
    service_log.handlers = [errors.ServiceLog("follow")]

    for _ in range(5):
        service_log.error("Task failed", exc_info=psycopg.OperationalError())

    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"follow: {errors.POSTGRES_DOWN}")


def test_the_system_page_shows_workers_to_all_and_errors_to_admins(service_log, client):
    service_log.error("It broke on <b>this</b>")

    client.force_login(make_user("viewer"))
    as_viewer = client.get("/system/").text
    client.force_login(make_user("admin"))
    as_admin = client.get("/system/").text

    assert "0 of at most 4" in as_viewer
    assert "It broke" not in as_viewer
    assert "It broke on &lt;b&gt;" in as_admin


def test_the_api_counts_the_tasks_that_wait(workers, client):
    tasks.ping.delay()
    client.force_login(make_user("viewer"))

    queues = client.get("/api/v1/system").json()["queues"]

    assert {queue["name"]: queue["waiting"] for queue in queues} == {
        "follow": 0,
        "backfill": 0,
        "default": 1,
    }


def test_the_monitor_is_pinged_only_while_all_is_well(workers, settings, monkeypatch):
    pings = []

    class Monitor(BaseHTTPRequestHandler):
        def do_GET(self):
            pings.append(self.path)
            self.send_response(200)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Monitor) as monitor:
        threading.Thread(target=monitor.serve_forever, daemon=True).start()
        settings.PING_URL = f"http://127.0.0.1:{monitor.server_port}/ping"
        tasks.ping()
        let_heartbeats_age(monkeypatch)
        tasks.ping()
        monitor.shutdown()

    assert pings == ["/ping"]


@pytest.mark.parametrize("signer", ["public", "private"])
def test_a_private_authority_adds_to_those_that_the_ping_trusts(
    workers, settings, monkeypatch, tmp_path, signer
):
    authorities = {"public": trustme.CA(), "private": trustme.CA()}
    for name, authority in authorities.items():
        authority.cert_pem.write_to_path(tmp_path / name)
    monkeypatch.setattr("certifi.where", lambda: str(tmp_path / "public"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "private"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    context, pings = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authorities[signer].issue_cert("127.0.0.1").configure_cert(context)

    class Monitor(BaseHTTPRequestHandler):
        def do_GET(self):
            pings.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Monitor) as monitor:
        monitor.socket = context.wrap_socket(monitor.socket, server_side=True)
        threading.Thread(target=monitor.serve_forever, daemon=True).start()
        settings.PING_URL = f"https://127.0.0.1:{monitor.server_port}/ping"
        tasks.ping()
        monitor.shutdown()

    assert pings == ["/ping"]
