import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from runs.alerts import channels, delivery
from runs.alerts.models import Channel, Kind
from runs.alerts.smtp import SendFailed
from runs.audit.models import AuditEvent
from runs.errors import TailboardError
from tests.alerting import drift, fix, post

SECRET = "hook-secret-1234"


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.posts.append(body)
            self.send_response(server.status)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_a_channel_gets_the_opening_and_the_recovery_without_any_mail_server(admin, run, webhook):
    channels.add("team", webhook.url, actor=admin)
    channels.add("stalls only", webhook.url, [Kind.STALLED], actor=admin)

    drift(run, lines=["<!channel> @everyone"])
    post()
    fix(run)
    post()

    opening, recovery = webhook.posts
    assert (opening["title"], opening["type"]) == ("run: Config drift: lr", "warning")
    assert "/runs/run/" in opening["message"]
    assert "@everyone" not in opening["message"]
    assert "<!channel>" not in opening["message"]
    assert recovery["type"] == "success"


def test_a_failing_channel_shows_its_error_and_is_tried_again(admin, run, webhook, mailbox):
    channel = channels.add("team", webhook.url, actor=admin)
    webhook.status = 503
    drift(run)
    post()

    assert len(mailbox) == 1
    assert "503" in Channel.objects.get().error
    with pytest.raises(SendFailed, match="503"):
        channels.send_test(channel)

    webhook.status = 200
    post()
    assert len(webhook.posts) == 1
    assert Channel.objects.get().error == ""
    assert not delivery.unsent().exists()


def test_a_channel_s_url_is_in_no_table_or_log(admin, webhook, caplog):
    channel = channels.add("team", webhook.url, actor=admin)
    webhook.status = 403
    with pytest.raises(SendFailed):
        channels.send_test(channel)

    stored = [*Channel.objects.values(), *AuditEvent.objects.values()]
    assert SECRET not in repr(stored) + caplog.text
    assert SECRET.encode() not in bytes(channel.sealed_url)


@pytest.mark.parametrize("url", ["", "not a url", "nosuch://127.0.0.1", "json://", "json://a\0"])
def test_a_url_that_apprise_cannot_use_is_refused(admin, url):
    with pytest.raises(TailboardError, match="Apprise does not take"):
        channels.add("team", url, actor=admin)
