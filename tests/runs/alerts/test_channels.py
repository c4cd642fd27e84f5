import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from apprise.plugins.discord import NotifyDiscord

from runs.alerts import delivery
from runs.alerts.backends import channels
from runs.alerts.backends.smtp import SendFailed
from runs.alerts.models import Channel, Kind
from runs.audit.models import AuditEvent
from runs.errors import TailboardError
from tests.support.alerting import drift, fix, later, post

SECRET = "hook-secret-1234"


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            # Discord refuses a `content` of more than 2,000 characters.
            too_long = len(body.get("content", "").encode("utf-16-le")) > 2 * 2000
            status = 400 if too_long or body.get("title") == server.refused_title else server.status
            if status == 200:
                server.posts.append(body)
            self.send_response(status)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.refused_title = [], 200, ""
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
    with pytest.raises(TailboardError, match="cannot send alerts to this URL"):
        channels.add("team", url, actor=admin)


@pytest.mark.parametrize("letter", ["x", "損", "🔥"])
def test_a_message_that_is_too_long_for_discord_is_cut_and_keeps_a_link(
    admin, run, webhook, monkeypatch, settings, letter
):
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://127.0.0.1:{webhook.server_port}")
    channels.add("team", f"discord://{'1' * 18}/{'t' * 68}", actor=admin)
    drift(run, lines=[f"key {number}: {letter * 200} @here" for number in range(40)])
    post()

    (sent,) = webhook.posts
    assert sent["content"].startswith("run: Config drift: lr")
    assert "key 2: " in sent["content"]
    assert sent["content"].endswith(f"{settings.PUBLIC_URL}/runs/run/")
    assert not delivery.unsent().exclude(channel=None).exists()


def test_a_long_message_is_split_where_the_url_asks_for_it(admin, run, webhook, monkeypatch):
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://127.0.0.1:{webhook.server_port}")
    channels.add("team", f"discord://{'1' * 18}/{'t' * 68}?overflow=split", actor=admin)
    drift(run, lines=[f"key_{number} {'x' * 200}" for number in range(15)])
    post()

    assert len(webhook.posts) == 2
    assert "key_14" in webhook.posts[1]["content"]


def test_a_message_that_a_channel_refuses_holds_up_no_other(admin, run, webhook):
    channels.add("team", webhook.url, actor=admin)
    webhook.refused_title = "run: Config drift: lr"
    drift(run)
    post()
    fix(run)
    later(seconds=30)
    delivery.deliver()

    assert [sent["title"] for sent in webhook.posts] == ["Resolved: run: Config drift: lr"]
