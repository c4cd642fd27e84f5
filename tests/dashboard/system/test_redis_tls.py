"""One `rediss://` URL serves Celery and Tailboard's own client, against a real server."""

import runpy
import socket

import pytest
import trustme
from celery import Celery
from kombu.exceptions import OperationalError

from dashboard import environment
from dashboard.local import binaries, ports
from dashboard.local.supervisor import Program
from dashboard.system import broker
from runs.errors import TailboardError
from tests.conftest import CHECKOUT


@pytest.fixture(scope="module")
def server(children, tmp_path_factory):
    """The port of a server whose certificate is for 127.0.0.1, and its authority's file."""
    folder, authority, port = tmp_path_factory.mktemp("redis"), trustme.CA(), ports.free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own")
    settings = {
        "bind": "127.0.0.1",
        "port": "0",
        "tls-port": str(port),
        "tls-cert-file": folder / "own",
        "tls-key-file": folder / "own",
        "tls-auth-clients": "no",
        "save": "",
    }
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    program = Program(
        "Redis",
        [binaries.redis_server(), *flags],
        log=folder / "log",
        is_ready=listens,
        popen_options={"env": {"LC_ALL": "C"}},
    )
    child = children.start(program)
    child.wait_until_ready()
    yield port, folder / "ca.pem"
    child.stop()


@pytest.fixture
def outcomes(server, monkeypatch):
    """What Celery and Tailboard's own client each make of a URL."""
    port, ca_file = server
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)

    def send_a_task():
        url = runpy.run_path(CHECKOUT / "dashboard" / "settings.py")["CELERY_BROKER_URL"]
        with Celery(broker=url, set_as_current=False) as app, app.connection_for_write() as link:
            link.ensure_connection(max_retries=0)
            app.send_task("nothing", connection=link)

    def outcome(connect):
        try:
            connect()
        except (OperationalError, TailboardError) as error:
            return "not trusted" if "certificate verify failed" in str(error) else str(error)
        return "works"

    def connect_both(host, query=""):
        url = f"rediss://{host}:{port}/0{query.format(ca=ca_file)}"
        monkeypatch.setenv("TAILBOARD_REDIS_URL", url)
        broker.client.cache_clear()
        return [outcome(send_a_task), outcome(broker.require)]

    yield connect_both
    broker.client.cache_clear()


@pytest.mark.parametrize(
    ("host", "query", "expected"),
    [
        ("127.0.0.1", "", "not trusted"),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_REQUIRED", "not trusted"),
        ("127.0.0.1", "?ssl_ca_certs={ca}", "works"),
        ("127.0.0.1", "?ssl_ca_certs={ca}&ssl_cert_reqs=CERT_REQUIRED", "works"),
        ("127.0.0.1", "?ssl_ca_certs={ca}&ssl_cert_reqs=required", "works"),
        ("localhost", "?ssl_ca_certs={ca}", "not trusted"),
        ("localhost", "?ssl_ca_certs={ca}&ssl_check_hostname=no", "works"),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_NONE", "works"),
    ],
)
def test_both_clients_check_the_certificate_alike(outcomes, host, query, expected):
    assert outcomes(host, query) == [expected, expected]


def test_both_clients_trust_the_authority_in_ssl_cert_file(server, outcomes, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server[1]))

    assert outcomes("127.0.0.1") == ["works", "works"]
    assert outcomes("localhost") == ["not trusted", "not trusted"]


def test_a_mistyped_option_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("TAILBOARD_REDIS_URL", "rediss://:hidden@127.0.0.1?ssl_cert_reqs=requird")

    with pytest.raises(TailboardError, match="ssl_cert_reqs") as caught:
        environment.read().check()
    assert "hidden" not in str(caught.value)
